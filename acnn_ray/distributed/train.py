"""Ray Train: DDP workers that continue from the last checkpoint when one of them is lost."""

import tempfile
import threading
import uuid
from collections.abc import Generator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
import torch
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer, get_device

from acnn_ray.core.errors import StageError
from acnn_ray.core.location import Location
from acnn_ray.core.progress import log
from acnn_ray.distributed import cluster
from acnn_ray.distributed.epochs import Record, run_epochs
from acnn_ray.distributed.plan import Plan
from acnn_ray.distributed.resources import Workers
from acnn_ray.store.checkpoint import read_history

_ATTEMPTS_WITHOUT_PROGRESS = 3
_POLL_S = 0.3


def train_on_ray(
    plan: Plan, folder: Location, workers: Workers, scratch: str | None
) -> Generator[Record, None, None]:
    """Yields the record of every epoch, those of earlier runs first.

    `scratch` is a folder that all workers see, where Ray is private.
    """
    reported, failures = 0, 0
    while reported < plan.settings.epochs:
        fit = _start(plan, folder, workers, scratch)
        finished = False
        while not finished:
            finished = bool(wait([fit], _POLL_S).done)
            for record in read_history(folder)[reported:]:
                reported, failures = reported + 1, 0
                yield record
        if (error := fit.exception()) is None:
            return
        failures += 1
        _raise_unless_lost(error, failures)


def _raise_unless_lost(error: BaseException, failures: int) -> None:
    if not isinstance(error, TrainingFailedError | ray.exceptions.RayError):
        raise error
    for failure in getattr(error, "worker_failures", {}).values():
        if own := cluster.own_error(failure):
            raise own from None
    if failures >= _ATTEMPTS_WITHOUT_PROGRESS:
        raise StageError(f"Training failed {failures} times in one epoch: {error}") from None
    log.warning("A training worker was lost. Continuing from the last finished epoch.")
    log.debug("%s", error)


def _start(plan: Plan, folder: Location, workers: Workers, scratch: str | None) -> Future[None]:
    name = f"train-{uuid.uuid4().hex}"  # Ray would silently resume a name that it has seen

    backend = "nccl" if workers.gpu else "gloo"
    # The TCP rendezvous listens on every interface, which a private Ray must not.
    rendezvous = _FileConfig(backend, file=f"{scratch}/{name}") if scratch else TorchConfig(backend)
    future: Future[None] = Future()

    def fit() -> None:
        # Checkpoints go to `folder`, without pickles. Ray's storage gets nothing that is needed.
        with tempfile.TemporaryDirectory(prefix="acnn-ray-", ignore_cleanup_errors=True) as storage:
            try:
                TorchTrainer(
                    _work,
                    train_loop_config={"job": ray.put((plan, folder, workers))},
                    torch_config=rendezvous,
                    scaling_config=scaling(workers),
                    run_config=RunConfig(name=name, storage_path=storage),
                ).fit()
            except BaseException as error:
                future.set_exception(error)
            else:
                future.set_result(None)

    # In the main thread, Ray Train would turn an interrupt into exit status 0.
    threading.Thread(target=fit, daemon=True).start()
    return future


def scaling(workers: Workers) -> ScalingConfig:
    return ScalingConfig(
        num_workers=workers.count,
        use_gpu=workers.gpu,
        resources_per_worker={"CPU": workers.cpus} | ({"GPU": 1} if workers.gpu else {}),
        placement_strategy="PACK" if workers.gpu else "SPREAD",
    )


def _work(config: dict[str, Any]) -> None:
    plan, folder, workers = ray.get(config["job"])
    torch.set_num_threads(workers.threads)
    device = get_device()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    for record in run_epochs(plan, folder, device, workers.feeders):
        ray.train.report(record)


@dataclass
class _FileConfig(TorchConfig):
    file: str = ""

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    """Ranks on one machine meet through a file."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        worker_group.execute(_join, backend_config)


def _join(config: _FileConfig) -> None:
    context = ray.train.get_context()
    torch.distributed.init_process_group(
        config.backend,
        init_method=f"file://{config.file}",
        rank=context.get_world_rank(),
        world_size=context.get_world_size(),
        timeout=timedelta(seconds=config.timeout_s),
    )
