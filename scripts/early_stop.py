"""A search whose trials have two workers each: one that ASHA stops must free its CPUs.

    sudo .venv/bin/python scripts/early_stop.py

The node has room for the workers of one trial, so any that stayed would block the next trial for
good. It needs what lab.py needs.
"""

from lab import check, new_lab, read

STUDY = """
extends: quick
samples: [{source: electron, events: 3000}, {source: gamma, events: 3000}]
tune: {trials: 3, workers: 2, epochs: 3, grace_epochs: 1}
"""


def main() -> None:
    with new_lab() as lab:
        study, events, search = (lab.shared / name for name in ("study.yaml", "events", "search"))
        study.write_text(STUDY)
        head = lab.ray_node("head", "--num-cpus=2", "--include-dashboard=false")
        head.run("acnn-ray", "simulate", study, "--out", events)
        print(head.run("acnn-ray", "tune", study, events, "--out", search))
        statuses = [trial["status"] for trial in read(search / "summary.json")["trials"]]
        check("failed" not in statuses, f"the trials ended as {statuses}")
        check("stopped" in statuses[:-1], "a trial ran after one that was stopped")


if __name__ == "__main__":
    main()
