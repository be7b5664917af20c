"""Two raylets on machines of their own, which share one folder and a network."""

import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

DETACHED_NODES = """
import json, ray
from ray.util.state import list_actors
ray.init(logging_level="ERROR")
address = {node["NodeID"]: node["NodeManagerAddress"] for node in ray.nodes()}
lasting = list_actors(detail=True, filters=[("state", "=", "ALIVE")])
print(json.dumps([address[actor.node_id] for actor in lasting if actor.is_detached]))
"""
SLOW_WRITER = """
import sys, time
from acnn_ray.core.location import Location
from acnn_ray.distributed import farm
out = Location.of(sys.argv[1])
def write(number):
    (out / f"part-{number}").write_bytes(b"")
    time.sleep(0.1)  # or all would be done before the new node has a worker
for _ in farm.results(write, range(2000), label="Parts", cpu_s=1, uses=[out / "marker"]):
    while not (out / "joined").exists():
        time.sleep(0.1)
"""


@pytest.fixture(scope="module")
def head(lab):
    return lab.ray_node("head", "--num-cpus=1")


@pytest.fixture(scope="module", autouse=True)
def worker(lab, head):
    return lab.ray_node("worker", "--num-cpus=1", head=head)


@pytest.fixture(scope="module")
def study(lab, small):
    (lab.shared / "study.yaml").write_text(small)
    return lab.shared / "study.yaml"


@pytest.fixture(scope="module")
def events(lab, head, study):
    head.run("acnn-ray", "simulate", study, "--out", lab.shared / "events")
    return lab.shared / "events"


@pytest.fixture(scope="module")
def submit(tools, head, root):
    def run(*entrypoint, folder=root, status=0):
        command = ("ray", "job", "submit", f"--address={tools.DASHBOARD}", "--working-dir", ".")
        return head.run(*command, "--", *entrypoint, cwd=folder, status=status, RAY_ADDRESS="")

    return run


def test_events_are_those_of_one_process(lab, head, study, events):
    head.run("acnn-ray", "simulate", study, "--out", lab.shared / "alone", RAY_ADDRESS="")
    shards = sorted((events / "shards").iterdir())
    assert len(shards) == 2
    for shard in shards:
        assert shard.read_bytes() == (lab.shared / "alone/shards" / shard.name).read_bytes()


def test_ranks_on_both_nodes_go_on_after_one_is_killed(tools, lab, head, worker, study, events):
    history = lab.shared / "model/history.json"
    arguments = (study, events, "--set=train.epochs=12", "--out", history.parent)
    training = head.start("acnn-ray", "train", *arguments)
    tools.wait_for(lambda: history.exists() or training.poll() is not None, "an epoch")
    before = tools.read(history)
    worker.processes("ray::RayTrainWorker")[0].kill()

    assert "A training worker was lost" in tools.finish(training)
    epochs = tools.read(history)
    assert len(epochs) == 12
    assert epochs[: len(before)] == before  # with their seconds, so they were not redone
    first, second = epochs[-1]["workers"]
    assert first["node"] != second["node"]
    assert first["weights"] == second["weights"]
    # A lasting actor would keep the autoscaler from ever ending the worker's machine.
    assert set(json.loads(head.run("python", "-c", DETACHED_NODES).splitlines()[-1])) == {head.ip}


def test_a_folder_that_a_node_cannot_see_is_refused_before_any_work(lab, head, worker, study):
    said = head.run("acnn-ray", "simulate", study, "--out", lab.local / "out", status=2)
    assert f"The node {worker.ip} cannot see {lab.local}/out" in said
    assert not (head.disk / "out/shards").exists()
    assert not (worker.disk / "out").exists()


def test_a_job_leaves_its_results(lab, submit):
    out = lab.shared / "job"
    submit("python", "jobs/simulate.py", "cuore", "--source=clean", "--events=20", "--out", out)
    assert pq.read_table(out / "shards").num_rows == 20
    uploaded = "*/*/ray/session_2*/runtime_resources/working_dir_files/*/acnn_ray"
    assert any(lab.folder.glob(f"{uploaded}/**/*.nbi")), "kernels are cached in the job's folder"


def test_a_job_fails_at_once_if_its_results_would_be_lost(submit):
    said = submit("python", "jobs/run.py", "quick", "--out", "results", status=1)
    assert "temporary working folder" in said
    assert "Traceback" not in said


def test_every_node_reads_its_own_copy_of_a_jobs_files(lab, submit):
    folder, out = lab.shared / "upload", lab.shared / "imported"
    folder.mkdir()
    for number in range(4):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file["pulses"] = np.random.default_rng(number).normal(size=(3, 10_000))
    options = ("--study=cuore", "--set=formats.hdf5.waveform=pulses", "--label=signal")
    submit("acnn-ray", "import", "hdf5", ".", *options, "--out", out, folder=folder)
    assert pq.read_table(out / "shards").num_rows == 12


def test_a_node_that_joins_later_does_not_write_to_its_own_disk(tools, lab, head):
    out = lab.shared / "late"
    out.mkdir()
    (out / "marker").touch()
    driver = head.start("python", "-c", SLOW_WRITER, out)
    tools.wait_for((out / "part-0").exists, "the first part")
    late = lab.ray_node("late", "--num-cpus=1", head=head)
    late.run("mount", "-t", "tmpfs", "none", out)
    (out / "joined").touch()
    assert f"The node {late.ip} cannot see {out}/marker" in tools.finish(driver, status=1)
    assert late.run("ls", out) == ""
