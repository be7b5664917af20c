"""The gain of `xenonnt` against the paper recipe and the baselines, and how robust each is.

    python benchmarks/gain.py WORK [--seeds 0 1 2] [--geant4]

Both models of a seed meet the same new test events, cuts, method and nuisances. With --geant4 these
are the samples under $ACNN_RAY_REFERENCE. Models that stand in WORK/paper-SEED/model and
WORK/xenonnt-SEED/model are used; others are trained. Prints JSON.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from geant4 import imported

import acnn_ray
from acnn_ray.core.events import of_sources, take
from acnn_ray.core.location import Location
from acnn_ray.distributed import cluster
from acnn_ray.evaluation import figures, roc, working_point
from acnn_ray.evaluation.mismatch import acceptance_shifts
from acnn_ray.inference.analysis import likelihoods
from acnn_ray.inference.asimov import asimov_limit
from acnn_ray.inference.coverage import coverage
from acnn_ray.learning.splits import Seen, among
from acnn_ray.stages.baselines import Baselines, fit_baselines
from acnn_ray.stages.evaluate import score_unseen
from acnn_ray.store.model import read_seen
from acnn_ray.store.shards import NOMINAL, nominal_shards, open_events, varied_shards

# Mismatches that the likelihood is not told of.
UNMODELLED = {"tilt": {"up": {"width_tilt": 0.05}}, "wider": {"up": {"width_scale": 1.025}}}
TEST_EVENTS = {"0vbb": 30_000, "bi214": 30_000, "tl208": 4000, "electron:2457.83": 4000}
NONE = Seen(np.zeros(0, np.uint64), np.zeros(0, np.uint64))


def trained(preset, seed, work):
    folder, overrides = work / f"{preset}-{seed}", [f"seed={seed}"]
    if not (folder / "model/manifest.json").exists():
        acnn_ray.simulate(preset, folder / "events/simulated", overrides=overrides)
        acnn_ray.train(preset, folder / "events/simulated", folder / "model", overrides=overrides)
    return folder


def test_events(study, work, geant4):
    if not geant4:
        template = study.samples[0].model_dump() | {"varied": True}
        samples = [template | {"source": s, "events": n} for s, n in TEST_EVENTS.items()]
        acnn_ray.simulate(study.changed({"samples": samples, "seed": 1000}), work / "test")
        return [work / "test"]
    folders = imported(work / "geant4", study)
    return [folders["0vbb"], folders["gamma:2447.7"]]


def baseline_cuts(model, folder, study):
    """The baselines, fitted to the model's training events and cut on its validation events."""
    shards = nominal_shards(open_events([folder / "events/simulated"], study.detector))
    seen = read_seen(Location.of(folder / "model"))
    baselines = fit_baselines(model, shards, seen.train)
    events = score_unseen(model, study, shards, NONE._replace(train=seen.train), baselines)[0][
        NOMINAL
    ]
    events = take(events, among(events["group"], seen.validation) & events["in_roi"])
    events = take(events, of_sources(events, ["0vbb"]))
    cuts = {}
    for name in baselines.names:
        signal, background = roc.classes(events, name)
        cuts[name] = (
            float(signal.threshold(0.9)),
            working_point.choose_edges(signal, background, study.cut),
        )
    return baselines, cuts


def as_truth(efficiencies, mismatch=None, signal_only=False):
    """Without the unmodelled systematics; with `mismatch`, shifted by that one."""

    def changed(shares, moves):
        nominal = shares["varied"][mismatch][1] if mismatch and moves else shares["nominal"]
        varied = {name: sides for name, sides in shares["varied"].items() if name not in UNMODELLED}
        return shares | {"nominal": nominal, "varied": varied}

    values = efficiencies.model_dump()
    values["sources"] = {n: changed(s, not signal_only) for n, s in values["sources"].items()}
    values["background"] = changed(values["background"], not signal_only)
    return efficiencies.model_validate(values | {"signal": changed(values["signal"], True)})


def judged(study, tables, column, threshold, edges, toys):
    roi = take(tables[NOMINAL], tables[NOMINAL]["in_roi"])
    varied = {name: table for name, table in tables.items() if name != NOMINAL}
    measured = figures.efficiencies(
        roi, varied, edges, as_categories=len(edges) > 1, signal_source="0vbb", column=column
    )

    def models(*mismatch):
        return likelihoods(
            study.sensitivity, study.detector.resolution, as_truth(measured, *mismatch)
        )

    without, fitted = models()
    limit, main = asimov_limit(fitted), take(roi, of_sources(roi, ["0vbb"]))
    shifts = acceptance_shifts(main, varied, threshold, column)
    result = {
        "gain": asimov_limit(without) / limit - 1,
        "roi_rejection_at_90": roc.rejection(*roc.classes(main, column))[0],
        "worst_shift": max(
            abs(s) for n, s in shifts.items() if n.removesuffix("_up") not in UNMODELLED
        ),
    }
    for name, signal_only in (("tilt", False), ("wider", True)) if toys else ():
        rows = coverage(
            fitted, limit * np.array([1, 2, 4]), toys, truth=models(name, signal_only)[1]
        )
        result[f"coverage_{name}"] = min(row["coverage"] for row in rows)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--geant4", action="store_true")
    parser.add_argument("--toys", type=int, default=4000, help="for each coverage point")
    options = parser.parse_args()
    study = acnn_ray.load_study("xenonnt").changed({"systematics": UNMODELLED})
    if options.geant4:  # its vertices fill the TPC, and few would lie in the central 1088 kg
        study = study.changed({"detector": {"fiducial": {"mass_kg": 5000}}})
    results = {}
    folders = open_events(test_events(study, options.work, options.geant4), study.detector)
    shards = nominal_shards(folders) + varied_shards(folders, study.detector, study.variations)
    for seed in options.seeds:
        for preset in ("paper", "xenonnt"):
            folder = trained(preset, seed, options.work)
            model = acnn_ray.load_model(folder / "model")
            baselines, cuts = (
                (Baselines([]), {}) if preset == "paper" else baseline_cuts(model, folder, study)
            )
            tables = score_unseen(model, study, shards, NONE, baselines)[0]
            for column, cut in ({"score": (model.threshold, model.edges)} | cuts).items():
                name = preset if column == "score" else column
                results.setdefault(name, []).append(
                    judged(study, tables, column, *cut, options.toys)
                )
    means = {
        name: {key: float(np.mean([r[key] for r in own])) for key in own[0]}
        for name, own in results.items()
    }
    ratio = means["xenonnt"]["gain"] / means["paper"]["gain"]
    print(json.dumps({"ratio": ratio, "means": means, "seeds": results}, indent=1))


if __name__ == "__main__":
    with cluster.session():
        main()
