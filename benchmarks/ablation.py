"""What each augmentation buys, and what a search's winner does, on the test events of a run.

    python benchmarks/ablation.py RUN WORK [--search DIR]

RUN is the --out of `acnn-ray run xenonnt`, and DIR that of `acnn-ray tune` on its events.
"""

import argparse
from pathlib import Path

import acnn_ray
from acnn_ray.distributed import cluster


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--search", type=Path)
    options = parser.parse_args()
    events, study = (
        options.run / "events/simulated",
        acnn_ray.load_model(options.run / "model").study,
    )
    removed = {
        "neither": {"stretch": 0, "noise": 0},
        "noise": {"stretch": 0},
        "stretch": {"noise": 0},
    }
    studies = {
        name: study.changed({"train": {"augmentation": zeros}}) for name, zeros in removed.items()
    }
    if options.search:
        studies["winner"] = options.search / "best.yaml"
    print("| Augmentation | ROI rejection at 90% | Shifts of the acceptance, points |")
    for name, own in studies.items():
        model = options.work / name / "model"
        acnn_ray.train(own, events, model)
        summary = acnn_ray.evaluate(model, events, options.work / name / "evaluation")
        shifts = {key: round(100 * shift, 2) for key, shift in summary["acceptance_shifts"].items()}
        print(f"| {name} | {summary['roi_rejection_at_90']:.1%} | {shifts} |", flush=True)


if __name__ == "__main__":
    with cluster.session():
        main()
