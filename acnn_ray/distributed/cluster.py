"""Joining a cluster, or starting a private Ray that contacts nothing and ends with the command."""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

from acnn_ray.core.errors import InputError, StageError
from acnn_ray.core.location import Location
from acnn_ray.core.progress import log

_PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, and no route lookup
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "RAY_worker_niceness": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_enable_metrics_collection": "0",
}
_EVERYWHERE = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "900",  # a new cloud machine takes minutes
    "TUNE_GLOBAL_CHECKPOINT_S": "2",
}


@dataclass
class _Session:
    exits: ExitStack
    dashboard: bool
    private_folder: str | None = None


_session: _Session | None = None


@dataclass(frozen=True)
class Size:
    """What the cluster has or can scale to."""

    cpus: int
    gpus: int
    node_cpus: int
    """Of the largest node."""


@contextmanager
def session(dashboard: bool = False) -> Iterator[None]:
    """Work that shares one Ray. It starts when first needed, and ends with the outermost session.

    Ray Train needs the dashboard to free the workers of a trial that is stopped early.
    """
    global _session
    if _session is not None:
        yield
        return
    try:
        with ExitStack() as exits:
            _session = _Session(exits, dashboard)
            yield
    finally:
        _session = None


def running() -> bool:
    ray = sys.modules.get("ray")
    return ray is not None and bool(ray.is_initialized())


def at_hand() -> bool:
    """Whether Ray is running or a cluster is named."""
    return running() or _address() is not None


def private_folder() -> str | None:
    """A scratch folder that all workers see, if this Ray is private."""
    return _session.private_folder if _session else None


def connect() -> None:
    if running():
        return
    assert _session is not None, "connect() belongs inside session()"
    address, exits = _address(), _session.exits
    defaults = {name: value for name, value in _EVERYWHERE.items() if name not in os.environ}
    exits.enter_context(mock.patch.dict(os.environ, defaults | ({} if address else _PRIVATE)))
    import ray

    verbose = log.isEnabledFor(logging.DEBUG)
    options = {
        "log_to_driver": verbose,
        "logging_level": logging.INFO if verbose else logging.ERROR,
    }
    exits.callback(_shutdown)
    if address is None:
        _start_private(_session, options)
        return
    try:
        ray.init(address=address, **options)
    except (ConnectionError, ValueError, ray.exceptions.AuthenticationError) as error:
        raise InputError(
            f"No Ray cluster could be joined at {address}: {error} "
            "Check --address or RAY_ADDRESS, or leave both out for a private Ray."
        ) from None


def _shutdown() -> None:
    import ray

    ray.shutdown()


def _start_private(current: _Session, options: dict[str, object]) -> None:
    import ray
    from ray._private import ray_constants

    log.info("Starting a private Ray")
    home = Path(current.exits.enter_context(tempfile.TemporaryDirectory(prefix="acnn-ray-")))
    current.private_folder = str(home)
    # Without this file in their home, Ray's daemons ask the cloud metadata addresses who they are.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    # Ray reads its variable on import, which the user's script may have done already.
    current.exits.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=_TOKEN)
    # Workers inherit the daemons' home, and still need the user's packages and credentials.
    real = Path.home()
    for name in (".aws", ".config", ".cache", ".local"):
        if (real / name).exists():
            (home / name).symlink_to(real / name)
    with mock.patch.dict(os.environ, HOME=str(home)):
        ray.init(address="local", include_dashboard=current.dashboard, **options)


# Ray caches the first token that a process sees.
_TOKEN = secrets.token_hex(32)


def _address() -> str | None:
    address = os.environ.get("RAY_ADDRESS")
    return None if address in (None, "", "local") else address


def size() -> Size:
    import ray
    from ray._private.state import state

    nodes = [(node["Resources"], 1) for node in ray.nodes() if node["Alive"]]
    scalable = state.get_cluster_config()
    groups = scalable.node_group_configs if scalable else []
    # A negative count stands for no limit.
    planned = [(g.resources, g.max_count if g.max_count >= 0 else 1) for g in groups if g.max_count]

    def total(name: str) -> int:
        counts = (sum(n * dict(has).get(name, 0) for has, n in kind) for kind in (nodes, planned))
        return int(max(counts))

    if not total("CPU"):
        raise InputError("The cluster has no CPUs for tasks. Add a worker node.")
    largest = max(dict(has).get("CPU", 0) for has, _ in nodes + planned)
    return Size(total("CPU"), total("GPU"), int(largest))


def own_error(error: BaseException | None) -> BaseException | None:
    """The error that a worker raised on purpose, without Ray's wrapping, if there is one."""
    while error is not None:
        inner = getattr(error, "cause", None) or getattr(error, "_base_exc", None)
        if inner is None and type(error) in (InputError, StageError, OSError, PermissionError):
            return error
        error = inner
    return None


@contextmanager
def own_errors() -> Iterator[None]:
    import ray

    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if own := own_error(error):
            raise own from None
        raise
    except ray.exceptions.RayError as error:
        raise StageError(
            f"Ray lost work and could not redo it: {error} Run the command again to continue."
        ) from None


def require_visible(locations: Sequence[Location]) -> None:
    """Refuse, before any work, paths that a node of the cluster cannot see."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    here = ray.get_runtime_context().get_node_id()
    others = [node for node in ray.nodes() if node["Alive"] and node["NodeID"] != here]
    look = ray.remote(num_cpus=0, max_retries=0)(_unseen)
    answers = [
        look.options(
            scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True)
        ).remote(locations)
        for node in others
    ]
    for node, answer in zip(others, answers, strict=True):
        with own_errors():
            unseen = ray.get(answer)
        if unseen:
            raise InputError(
                f"The node {node['NodeManagerAddress']} cannot see {unseen[0]}. Keep inputs and "
                "outputs on a file system that every node mounts, or in an object store (s3://...)."
            )


def _unseen(locations: Sequence[Location]) -> list[Location]:
    return [location for location in locations if not location.exists()]
