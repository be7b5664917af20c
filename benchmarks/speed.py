"""Time the commands and the Python API, beside the plain PyTorch baseline in the same run.

    python benchmarks/speed.py [--work runs/bench] [--only GROUP ...] [--write docs/speed.md]

Needs an idle machine, and 25 to 45 minutes on two cores. Each group's rows are kept in
WORK/speed.json, so groups can run one at a time; later groups use the models of earlier ones.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import acnn_ray
from acnn_ray.store.shards import nominal_shards, open_events

HEADER = "| Work | Time | Peak memory | Against | Target |\n|---|---|---|---|---|\n"
PAPER_EVENTS = 60_000 * 20


class Cost(NamedTuple):
    seconds: float
    gigabytes: float | None = None


def command(*arguments, status=0):
    """Wall time, and the peak of the proportional memory of the command and all that it starts."""
    start, peak = time.perf_counter(), 0
    line = [str(Path(sys.executable).with_name("acnn-ray")), *map(str, arguments)]
    process = psutil.Popen(line, stdout=subprocess.DEVNULL)
    ended = ThreadPoolExecutor(1).submit(lambda: (process.wait(), time.perf_counter()))
    while not wait([ended], max(1, (time.perf_counter() - start) / 15)).done:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
    code, end = ended.result()
    assert code == status, arguments
    return Cost(end - start, peak / 1e9 or None)


def fresh(*arguments):
    """A command whose last argument is its --out, which must not hold the result already."""
    shutil.rmtree(arguments[-1], ignore_errors=True)
    return command(*arguments[:-1], "--out", arguments[-1], "--overwrite")


def call(function):
    start = time.perf_counter()
    function()
    return Cost(time.perf_counter() - start)


def baseline():
    script = Path(__file__).with_name("baselines") / "plain_acnn.py"
    return json.loads(subprocess.check_output([sys.executable, script, "--events", "12000"]))


def row(work, cost, against="", target=""):
    memory = f"{cost.gigabytes:.1f} GB" if cost.gigabytes else ""
    seconds = f"{cost.seconds:.0f}" if cost.seconds >= 20 else f"{cost.seconds:.2g}"
    return f"| {work} | {seconds} s | {memory} | {against} | {target} |\n"


def faster(cost, events, rate):
    return f"{events / rate / cost.seconds:.2f} × the baseline's {rate:,.0f} events/s"


def scaled(large, small):
    memory = f", {large.gigabytes / small.gigabytes:.2f} × the memory" if small.gigabytes else ""
    return f"{large.seconds / small.seconds:.1f} × the time{memory}", "11 ×, 1.5 ×"


def start_up(work):
    for name, arguments, status in (
        ("`--help`", ["--help"], 0),
        ("`config xenonnt`", ["config", "xenonnt"], 0),
        ("A refused study", ["run", "xenonnt", "--set", "train.epoch=1", "--out", work / "no"], 2),
    ):
        yield row(
            name, sorted(command(*arguments, status=status) for _ in range(5))[2], "", "0.5 s"
        )


def simulation(work):
    def simulate(n):
        return fresh("simulate", "quick", "--source", "gamma", "--events", n, work / "gammas")

    simulate(100)  # compiles the kernels
    small, medium, largest, large = map(simulate, (100_000, 200_000, 2_000_000, 1_000_000))
    yield row("`simulate`, 100,000 gammas, without Ray", small)
    yield row("`simulate`, a million", large, scaled(large, small)[0], "120 s; 11 ×, 1.5 ×")
    yield row("`simulate`, 200,000, on Ray", medium)
    yield row("`simulate`, two million", largest, *scaled(largest, medium))


def runs(work):
    for preset, target in (("quick", "120 s"), ("xenonnt", "600 s")):
        yield row(f"`run {preset}`", fresh("run", preset, work / f"{preset}-0"), "", target)


def search(work):
    cost = fresh("tune", "xenonnt", work / "xenonnt-0/events/simulated", work / "search")
    yield row("`tune xenonnt`, 16 trials", cost, "", "600 s")


def training(work):
    events = work / "paper-0/events/simulated"
    command("simulate", "paper", "--out", events)
    runs = [baseline()]
    paper = fresh("train", "paper", events, work / "paper-0/model")
    runs.append(baseline())
    quick = fresh("train", "quick", events, work / "paper-0/quick")
    rate = np.mean([run["train_events_per_s"] for run in (*runs, baseline())])
    yield row("`train paper`", paper, faster(paper, PAPER_EVENTS, rate), "1.4 × (2 × with bf16)")
    yield row("`train quick` on the same events", quick, faster(quick, PAPER_EVENTS, rate), "10 ×")


def straxen_file(work, rows):
    """The million gammas as a joined array."""
    detector, file = acnn_ray.load_study("quick").detector, work / f"straxen-{rows}.npy"
    array, filled = None, 0
    for shard in nominal_shards(open_events([work / "gammas"], detector)):
        events = shard.read(detector.columns) | {"time": filled + np.arange(shard.rows)}
        if array is None:
            dtype = [(name, column.dtype, column.shape[1:]) for name, column in events.items()]
            array = np.lib.format.open_memmap(file, "w+", np.dtype(dtype), (rows,))
        for name, column in events.items():
            array[name][filled : filled + shard.rows] = column[: rows - filled]
        if (filled := filled + shard.rows) >= rows:
            break
    array.flush()
    return file


def scoring(work):
    files = {rows: straxen_file(work, rows) for rows in (200, 100_000, 1_000_000)}
    rate, out = baseline()["score_events_per_s"], work / "scores.parquet"
    yield row(
        "`score`, 200 events", fresh("score", work / "xenonnt-0/model", files[200], out), "", "5 s"
    )
    model, events = acnn_ray.load_model(work / "xenonnt-0/model"), np.load(files[100_000])
    model.score(events[:10])
    for rows in (200, 100_000):
        cost = call(lambda rows=rows: model.score(events[:rows]))
        yield row(f"`model.score`, {rows:,} events, `xenonnt`", cost, faster(cost, rows, rate))
    for preset, target in (("xenonnt", "6 ×"), ("paper", "1.4 × (2 × with bf16)")):
        cost = fresh("score", work / f"{preset}-0/model", files[1_000_000], out)
        yield row(f"`score`, a million events, `{preset}`", cost, faster(cost, 1e6, rate), target)
    small = fresh("score", work / "paper-0/model", files[100_000], out)
    yield row("A tenth of them; the million takes", small, *scaled(cost, small))
    for rows, file in files.items():
        if rows != 100_000:
            cost = fresh("import", "straxen", file, "--study", "quick", work / "imported")
            yield row(f"`import straxen`, {rows:,} events", cost)


def toys(work):
    def sensitivity(preset, toys, *more):
        return fresh(
            "sensitivity", preset, "--set", f"sensitivity.toys={toys}", *more, work / "toys"
        )

    sensitivity("paper", 100)  # compiles the kernels
    small, large = sensitivity("paper", 8000), sensitivity("paper", 80_000)
    yield row("`sensitivity paper`, 8000 toys", small, "", "10 s")
    yield row("The same, 80,000 toys", large, *scaled(large, small))
    yield row("The same, a million toys", sensitivity("paper", 10**6), "", "60 s")
    yield row(
        "The same with `cls`",
        sensitivity("paper", 10**6, "--set", "sensitivity.method=cls"),
        "",
        "240 s",
    )
    cost = sensitivity("xenonnt", 8000, "--evaluation", work / "xenonnt-0/evaluation")
    yield row("`sensitivity xenonnt`, 8000 toys", cost, "", "30 s")


def others(work):
    run, model = work / "quick-0", work / "quick-0/model"
    sides = [
        f"--{side}={run}/events/{name}-0" for side, name in (("mc", "mc"), ("data", "stand-in"))
    ]
    yield row(
        "`evaluate`, the events of `quick`",
        fresh("evaluate", model, run / "events/simulated", work / "evaluation"),
    )
    large = work / "xenonnt-0"
    cost = fresh("evaluate", large / "model", large / "events/simulated", work / "evaluation")
    yield row("`evaluate`, those of `xenonnt`", cost)
    yield row("`validate`, 3000 events", fresh("validate", model, *sides, work / "validation"))
    given = (f"--model={model}", f"--evaluation={run}/evaluation")
    tl208 = f"--data={run}/events/stand-in-1"
    yield row("`limit`, blind", fresh("limit", "quick", *given, tl208, work / "limit"))
    workspace = large / "sensitivity/workspace.json"
    yield row("`limit`, the workspace of `xenonnt`", command("limit", workspace))
    likelihood = acnn_ray.read_workspace(workspace)
    toys = np.random.default_rng(0).poisson(likelihood.observed, (10_000, len(likelihood.observed)))
    likelihood.upper_limits(toys[:1])
    yield row("`upper_limits`, 10,000 of its toys", call(lambda: likelihood.upper_limits(toys)))
    yield row("`export`", fresh("export", model, work / "model.onnx"))
    yield row("`report`", command("report", run))


GROUPS = {
    f.__name__: f for f in (start_up, simulation, runs, search, training, scoring, toys, others)
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("runs/bench"))
    parser.add_argument("--only", nargs="*", choices=GROUPS, default=GROUPS)
    parser.add_argument("--write", type=Path, help="a page whose table is replaced")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    store = options.work / "speed.json"
    rows = json.loads(store.read_text()) if store.exists() else {}
    for name in options.only:
        rows[name] = "".join(GROUPS[name](options.work.resolve()))
        store.write_text(json.dumps(rows))
    table = HEADER + "".join(rows.get(name, "") for name in GROUPS)
    print(table)
    if options.write:
        page = re.sub(r"^\| Work .*\n(\|.*\n)*", table, options.write.read_text(), flags=re.M)
        options.write.write_text(page)


if __name__ == "__main__":
    main()
