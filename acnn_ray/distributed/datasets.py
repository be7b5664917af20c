"""The Ray Data stream that feeds one training worker through all of its epochs."""

import logging
import time
from collections.abc import Iterator, Sequence

import ray.data
from ray.data._internal.execution.execution_callback import ExecutionCallback
from ray.data._internal.execution.node_trackers.actor_location import (
    get_or_create_actor_location_tracker,
)
from ray.data._internal.stats import get_or_create_stats_actor

from acnn_ray.core.events import Events
from acnn_ray.distributed.plan import Block, Feeder, Plan

_BUFFER_BYTES_PER_ACTOR = 100 << 20


class _Pause(ExecutionCallback):
    """While its buffer is full, Ray Data's scheduler spins: it would take a core and the GIL."""

    def on_execution_step(self, executor: object) -> None:
        time.sleep(0.1)


def anchor_services() -> None:
    """Start Ray Data's lasting actors beside the driver.

    They stay on the node that first needs them, which must remain free to be lost or shut down.
    """
    get_or_create_stats_actor()
    get_or_create_actor_location_tracker()


def stream(plan: Plan, blocks: Sequence[Block], workers: int, actors: int) -> Iterator[Events]:
    """The blocks in order. One stream spans the epochs, because actors take seconds to start."""
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.enable_operator_progress_bars = False
    context.custom_execution_callback_classes = [_Pause]
    context.execution_options = ray.data.ExecutionOptions(
        preserve_order=True,
        # Left alone, the actors would run ahead until the object store is full.
        resource_limits=ray.data.ExecutionResources.for_limits(
            object_store_memory=actors * _BUFFER_BYTES_PER_ACTOR
        ),
    )
    dataset = ray.data.from_items([b._asdict() for b in blocks], override_num_blocks=len(blocks))
    fed = dataset.map_batches(
        Feeder,
        fn_constructor_args=(plan, workers),
        compute=ray.data.ActorPoolStrategy(size=actors, max_tasks_in_flight_per_actor=2),
        batch_size=None,
        # The training workers reserve the cores; actors that asked for more would never start.
        num_cpus=0,
        # Beside their worker, blocks cross no network and another node's loss takes none.
        label_selector={"ray.io/node-id": ray.get_runtime_context().get_node_id()},
    )
    yield from fed.iter_batches(batch_size=None, prefetch_batches=1)
