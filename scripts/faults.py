"""Kill a worker, a node and the driver in simulation, training and toys, and compare the results.

    sudo .venv/bin/python scripts/faults.py [simulation] [training] [toys]

Each stage first runs undisturbed. It needs what lab.py needs.
"""

import hashlib
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from lab import Lab, Machine, check, finish, new_lab, read, wait_for

STUDY = """
extends: quick
samples: [{source: electron, events: 30000}, {source: gamma, events: 30000}]
train: {epochs: 4, workers: 2}
sensitivity: {toys: 30000}
"""
FAULTS = ("worker", "node", "driver")


@dataclass(frozen=True)
class Stage:
    command: str
    worker: str
    """How the title of a process at this work begins."""
    finished: str
    """The files that mark finished work."""


STAGES = {
    "simulation": Stage("simulate", "ray::_write_chunk", "receipts/*.json"),
    "training": Stage("train", "ray::RayTrainWorker", "history.json"),
    "toys": Stage("sensitivity", "ray::_run_part", "toys/*.parquet"),
}


class Cluster:
    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.head = lab.ray_node("head", "--num-cpus=1", "--include-dashboard=false")
        self.worker = self.new_worker()
        (lab.shared / "study.yaml").write_text(STUDY)

    def new_worker(self) -> Machine:
        return self.lab.ray_node(f"worker{len(self.lab.machines)}", "--num-cpus=1", head=self.head)

    def start(self, stage: Stage, out: Path) -> subprocess.Popen[str]:
        events = [self.lab.shared / "simulation"] if stage.command == "train" else []
        study = self.lab.shared / "study.yaml"
        return self.head.start("acnn-ray", stage.command, study, *events, "--out", out)

    def disturbed(self, stage: Stage, fault: str, out: Path) -> dict[Any, Any]:
        """Run to the end despite the fault. Returns what was finished when it struck."""
        driver = self.start(stage, out)

        def victims() -> list[psutil.Process]:
            assert driver.poll() is None, f"The stage ended before the fault:\n{finish(driver)}"
            return self.worker.processes(stage.worker) if any(out.glob(stage.finished)) else []

        victim = wait_for(victims, "finished work")[0]
        before = finished_work(stage, out)
        if fault == "worker":
            victim.kill()
        elif fault == "node":
            self.worker.power_off()
        else:
            psutil.Process(driver.pid).children()[0].kill()
            finish(driver, -signal.SIGKILL)
            driver = self.start(stage, out)
        assert not (out / "manifest.json").exists(), "The fault came too late"
        finish(driver)
        if fault == "node":
            self.worker = self.new_worker()
        return before


def finished_work(stage: Stage, out: Path) -> dict[Any, Any]:
    """A mark of each finished shard, epoch or part, which doing it again would change."""
    if stage.command == "train":
        return {epoch["epoch"]: epoch["seconds"] for epoch in read(out / "history.json")}
    files = list(out.glob(stage.finished))
    if stage.command == "simulate":
        receipts = [read(file) for file in files] or read(out / "manifest.json")["shards"]
        files = [out / receipt["file"] for receipt in receipts]
    return {file.name: file.stat().st_mtime_ns for file in files}


def contents(out: Path) -> dict[str, str]:
    return {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in out.glob("*/*.parquet")}


def compare(name: str, out: Path, reference: Path) -> None:
    if name == "training":
        auc, expected = (read(f / "summary.json")["validation_auc"] for f in (out, reference))
        check(abs(auc - expected) < 0.005, f"AUC {auc:.6f}, undisturbed {expected:.6f}")
    else:
        same = contents(out) == contents(reference) and len(contents(out)) > 1
        check(same, f"{len(contents(out))} files are the same, bit for bit")
    check(not list(out.rglob("*.partial-*")), "no partial file is left")


def main(names: list[str]) -> None:
    with new_lab() as lab:
        cluster = Cluster(lab)
        for name, stage in STAGES.items():
            if name in names or (name == "simulation" and "training" in names):
                finish(cluster.start(stage, lab.shared / name))
            for fault in FAULTS if name in names else ():
                print(f"{name}: killing the {fault}", flush=True)
                out = lab.shared / f"{name}-{fault}"
                before = cluster.disturbed(stage, fault, out)
                after = finished_work(stage, out)
                kept = before.items() <= after.items() and len(before) < len(after)
                check(kept, f"{len(before)} of {len(after)} were finished, and none was redone")
                compare(name, out, lab.shared / name)


if __name__ == "__main__":
    main(sys.argv[1:] or list(STAGES))
