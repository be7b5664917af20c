"""One run at a time in a folder. The lock ends with its process, however that ends."""

import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from acnn_ray.core.errors import InputError
from acnn_ray.core.location import Location

LOCK = ".lock"
_HEARTBEAT_S = 2.0
# Long enough that a busy holder or a slow store is not taken for dead.
_STALE_AFTER_BEATS = 10


def locked(folder: Location) -> AbstractContextManager[None]:
    folder.require_lasting()
    return _lease(folder) if folder.scheme else _file_lock(folder)


def _busy(folder: Location) -> InputError:
    return InputError(f"Another run is writing to {folder}. Wait for it, or choose another --out.")


@contextmanager
def _file_lock(folder: Location) -> Iterator[None]:
    Path(folder.path).mkdir(parents=True, exist_ok=True)
    lock = FileLock((folder / LOCK).path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise _busy(folder) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def _lease(folder: Location) -> Iterator[None]:
    """Object stores have no locks. The holder keeps rewriting a file; one that rests is stale."""
    lease, stop = folder / LOCK, threading.Event()

    def holder() -> bytes | None:
        return lease.read_bytes() if lease.exists() else None

    def renew() -> None:
        while not stop.wait(_HEARTBEAT_S):
            with suppress(OSError):  # one failed request must not end the heartbeat
                lease.write_bytes(uuid.uuid4().bytes)

    seen = holder()
    for _ in range(_STALE_AFTER_BEATS if seen else 0):
        time.sleep(_HEARTBEAT_S)
        if holder() not in (seen, None):
            raise _busy(folder)
    # Of two runs that start together, the later write wins.
    mine = uuid.uuid4().bytes
    lease.write_bytes(mine)
    time.sleep(_HEARTBEAT_S / 4)
    if holder() != mine:
        raise _busy(folder)
    heartbeat = threading.Thread(target=renew, daemon=True)
    heartbeat.start()
    try:
        yield
    finally:
        stop.set()
        heartbeat.join()
        lease.remove()
