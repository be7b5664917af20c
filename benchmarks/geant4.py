"""Train on the built-in simulator and on Geant4's deposits, and test both on Geant4's.

    python benchmarks/geant4.py WORK

Takes the samples from $ACNN_RAY_REFERENCE. The Geant4 model also goes on to a sensitivity.
"""

import json
import os
import sys
from pathlib import Path

import pyarrow.parquet as pq

import acnn_ray
from acnn_ray.distributed import cluster
from acnn_ray.evaluation import roc

SAMPLES = {
    "electron_flat": ("electron", "signal"),
    "gamma_flat": ("gamma", "background"),
    "bb0n": ("0vbb", "signal"),
    "gamma_2448": ("gamma:2447.7", "background"),
}


def imported(work, study="quick"):
    samples = Path(os.environ["ACNN_RAY_REFERENCE"]) / "geant4/samples"
    for name, (source, label) in SAMPLES.items():
        file = samples / f"{name}.deposits.parquet"
        acnn_ray.import_events(
            "geant4", file, study, work / name, label=label, source=source, z_offset_mm=-743
        )
    return {source: work / name for name, (source, _) in SAMPLES.items()}


def main(work):
    geant4, built_in = imported(work), []
    for source in ("electron", "gamma"):
        events = json.loads((geant4[source] / "summary.json").read_text())["events"]
        built_in.append(work / f"built-in-{source}")
        acnn_ray.simulate("quick", built_in[-1], source=source, events=events)
    results, test = {}, None
    for name, events in (("geant4", list(geant4.values())), ("built-in", built_in)):
        acnn_ray.train("quick", events, work / name / "model")
        acnn_ray.evaluate(work / name / "model", list(geant4.values()), work / name / "evaluation")
        scores = pq.read_table(work / name / "evaluation/scores.parquet").to_pandas()
        # The flat events that the Geant4 model, which comes first, has not seen.
        test = scores.group[scores.source.isin(["electron", "gamma"])] if test is None else test
        both = roc.classes({c: v.to_numpy() for c, v in scores[scores.group.isin(test)].items()})
        results[name] = {"auc": roc.auc(*both), "rejection_at_90": roc.rejection(*both)}
    limits = acnn_ray.sensitivity(
        "quick", work / "sensitivity", evaluation=work / "geant4/evaluation"
    )
    print(json.dumps(results | {"gain": [limits["gain"], limits["gain_error"]]}, indent=1))


if __name__ == "__main__":
    with cluster.session():
        main(Path(sys.argv[1]))
