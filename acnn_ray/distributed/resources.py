"""How many training workers to start, and with what."""

from dataclasses import dataclass

from acnn_ray.core.errors import InputError
from acnn_ray.distributed.cluster import Size
from acnn_ray.learning.settings import Training

# The networks are small: more threads than this only wait for each other.
_MAX_THREADS = 8
_MAX_FEEDERS = 8


@dataclass(frozen=True)
class Workers:
    count: int
    gpu: bool
    threads: int
    cpus: float
    """Reserved by each. Less than a whole share, or Ray Data would find no room to run."""
    feeders: int
    """Input actors of each."""


def training_workers(settings: Training, size: Size) -> Workers:
    if settings.device == "gpu" and not size.gpus:
        raise InputError("train.device is gpu, and Ray has no GPU. Set it to auto or cpu.")
    gpu = size.gpus > 0 and settings.device != "cpu"
    count = settings.workers or (size.gpus if gpu else min(2, size.cpus))
    most, units = (size.gpus, "GPUs") if gpu else (2 * size.cpus, "CPUs")
    if count > most:
        raise InputError(
            f"{count} training workers were asked for, and {size.gpus if gpu else size.cpus} "
            f"{units} can hold at most {most}. Lower train.workers or tune.workers."
        )
    share = min(size.cpus // count, size.node_cpus)
    if gpu:
        return Workers(count, True, 1, 0.25, max(1, min(share - 1, _MAX_FEEDERS)))
    threads = max(1, min(share, _MAX_THREADS))
    return Workers(count, False, threads, threads - 0.5 if share else 0.25, -(-threads // 4))
