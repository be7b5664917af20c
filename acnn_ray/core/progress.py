"""Progress of long work: a bar on a terminal, and plain lines in a log."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

log = logging.getLogger("acnn_ray")

_SECONDS_BETWEEN_LINES = 10


@contextmanager
def progress(label: str, total: int, lines: bool = True) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with each amount of finished work.

    Work that logs each step by itself needs no `lines`.
    """
    if sys.stderr.isatty() and log.isEnabledFor(logging.INFO):
        with tqdm(total=total, desc=label, leave=False) as bar:
            yield bar.update
        return
    done, last = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last
        done += amount
        if lines and time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            log.info("%s: %d of %d", label, done, total)
            last = time.monotonic()

    yield advance
