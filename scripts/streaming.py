"""Train on five times the size of Ray's object store, and watch the memory.

    sudo .venv/bin/python scripts/streaming.py

The events are pulses of 40 kB, which preprocessing shrinks to a tenth before they pass through
the store. It needs what lab.py needs.
"""

import time
from contextlib import suppress

import psutil
from lab import Machine, check, finish, new_lab, read

STORE_BYTES, PULSE_BYTES = 200_000_000, 40_000
STUDY = """
extends: cuore
samples: [{source: clean, events: 14000}, {source: pileup, events: 14000}]
train: {epochs: 2, workers: 1, width: 4, split: {train: 0.9, validation: 0.05}}
"""


def memory(machine: Machine) -> int:
    """Of all processes, with shared pages, the object store's too, counted once."""
    total = 0
    for process in machine.processes():
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def main() -> None:
    with new_lab() as lab:
        study, events, model = (lab.shared / name for name in ("study.yaml", "events", "model"))
        study.write_text(STUDY)
        options = ("--num-cpus=2", "--include-dashboard=false")
        head = lab.ray_node("head", *options, f"--object-store-memory={STORE_BYTES}")
        head.run("acnn-ray", "simulate", study, "--out", events)
        training = head.start("acnn-ray", "train", study, events, "--out", model)
        samples: list[list[int]] = [[], [], []]
        while training.poll() is None:
            history = model / "history.json"
            samples[len(read(history)) if history.exists() else 0].append(memory(head))
            time.sleep(1)
        finish(training)

        trained = sum(row["train"] for row in read(model / "summary.json")["events"])
        epoch_bytes = trained * PULSE_BYTES
        ratio = epoch_bytes / STORE_BYTES
        check(ratio >= 5, f"an epoch reads {epoch_bytes / 1e6:.0f} MB, {ratio:.1f} times the store")
        spilled = [file for file in head.disk.rglob("ray_spilled_objects*/*") if file.is_file()]
        said = any(
            "Spilled " in log.read_text() for log in head.disk.glob("*/ray/*/logs/raylet.out")
        )
        check(not spilled and not said, "nothing was spilled to disk")
        for number, epoch in enumerate(samples[:2], 1):
            print(f"MB in epoch {number}:", *(round(sample / 1e6) for sample in epoch))
        growth = max(samples[1]) - max(samples[0])
        check(growth < 0.1 * epoch_bytes, f"the peak grew by {growth / 1e6:.0f} MB in epoch 2")
        late = samples[1][len(samples[1]) // 4 :]
        check(max(late) - late[0] < 0.2 * epoch_bytes, "and memory does not rise within it")


if __name__ == "__main__":
    main()
