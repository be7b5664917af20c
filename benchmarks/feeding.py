"""What feeding a GPU costs, and what the driver holds: the inputs of docs/clusters.md's estimate.

Everything runs in this process, without Ray, and times are CPU times.
"""

import json
import pickle
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import acnn_ray
from acnn_ray.core.events import OK
from acnn_ray.core.location import Location
from acnn_ray.core.tables import write_parquet
from acnn_ray.distributed.plan import TRAIN, Feeder
from acnn_ray.stages import scoring, training_data
from acnn_ray.stages.model import Model
from acnn_ray.store.shards import EventFolder, nominal_shards, open_events

SAMPLES = "samples=[{source: electron, events: 18000}, {source: gamma, events: 18000}]"
INDEXED_EVENTS = 3_000_000


def cpu_s(function: Callable[[], Any]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def feeder(preset: str, folders: list[EventFolder]) -> dict[str, float]:
    """Reading, preprocessing and augmenting one epoch."""
    plan = training_data.prepare(acnn_ray.load_study(preset), folders).plan
    blocks = [block for block in plan.schedule(0, 1, 0) if block.stream == TRAIN]
    feed = Feeder(plan, 1)
    inputs = feed.block(blocks[0])["inputs"]  # also loads the kernels
    seconds = min(cpu_s(lambda: [feed.block(block) for block in blocks]) for _ in range(3))
    return {
        "us_per_event": 1e6 * seconds / plan.streams[TRAIN].rows,
        "bytes_per_event": inputs[0].nbytes,
    }


def without_waveforms(like: EventFolder, folder: Location) -> EventFolder:
    """Millions of events in shards of the real size, with the columns that a split reads."""
    real, rng, shards = like.manifest["shards"][0], np.random.default_rng(0), []
    rows = real["rows"]
    for number in range(INDEXED_EVENTS // rows):
        events = {
            "group": rng.integers(0, 2**63, rows, np.uint64),
            "is_signal": np.full(rows, number % 2, np.int8),
            "source": np.full(rows, ("gamma", "electron")[number % 2]),
            "status": np.full(rows, OK),
            "weight": np.ones(rows),
        }
        write_parquet(folder / f"{number}.parquet", events, real["rows_per_group"])
        shards.append(real | {"file": f"{number}.parquet"})
    return EventFolder(folder, {"shards": shards})


def driver(folder: EventFolder) -> dict[str, float]:
    """For each event of the data set, half of which train."""
    study, events = acnn_ray.load_study("paper"), sum(shard.rows for shard in folder.shards)
    seconds = cpu_s(lambda: training_data.prepare(study, [folder]))
    tracemalloc.start()
    plan = training_data.prepare(study, [folder]).plan
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    stream, rng = plan.streams[TRAIN], np.random.default_rng(0)
    return {
        "split_us": 1e6 * seconds / events,
        "split_peak_bytes": peak / events,
        "plan_bytes": len(pickle.dumps(plan)) / events,
        "deal_us": 1e6 * cpu_s(lambda: stream.dealt(plan.blocks(TRAIN, 8), rng)) / events,
    }


def scored_bytes(folders: list[EventFolder]) -> int:
    """Of one scored event as `evaluate` gathers it, before the baselines' scores."""
    study = acnn_ray.load_study("quick")
    events = nominal_shards(folders)[0].read()
    # The sizes of the columns do not depend on the scores, so no event is scored.
    unusable = events | {"status": np.full_like(events["status"], "")}
    scored = scoring.with_scores(Model(study, {}, 0.5, (), ""), unusable, study.detector.profiles)
    return sum(column[:1].nbytes for column in scored.values())


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        events = acnn_ray.simulate("quick", f"{top}/events", overrides=[SAMPLES])["events"]
        folders = open_events([f"{top}/events"], acnn_ray.load_study("quick").detector)
        stored = sum(file.stat().st_size for file in Path(top).rglob("*.parquet"))
        figures = {
            "stored_bytes_per_event": stored / events,
            "feeder_paper": feeder("paper", folders),
            "feeder_compact": feeder("quick", folders),
            "per_event_of_the_data_set": driver(without_waveforms(folders[0], Location.of(top))),
            "bytes_per_scored_event": scored_bytes(folders),
        }
    print(json.dumps(figures, indent=1))


if __name__ == "__main__":
    main()
