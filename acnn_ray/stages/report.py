"""`report`: one offline page from a finished folder."""

from typing import Any

from acnn_ray.core.location import Location, Where
from acnn_ray.store.folder import SUMMARY, read_manifest

REPORT = "report.html"
REPORT_FILES = (REPORT, "figures/acnn-*.pdf")
_STAGES = ("run", "train", "tune", "evaluate", "validate", "sensitivity", "limit")
# In a run's folder, the result first.
_PARTS = {
    "sensitivity": "sensitivity",
    "model": "train",
    "evaluation": "evaluate",
    "validation": "validate",
    "tune": "tune",
}


def report(folder: Where) -> dict[str, Any]:
    """Write `report.html`, and its figures as PDF, into the folder of a run or of one stage."""
    from acnn_ray.reporting import page

    location = Location.of(folder)
    manifest = read_manifest(location, *_STAGES)
    if manifest["stage"] == "run":
        write_report(location, (location / SUMMARY).read_json())
    else:
        page.write(location, location.name, {manifest["stage"]: location}, None)
    return {"file": str(location / REPORT)}


def write_report(folder: Location, summary: dict[str, Any]) -> None:
    from acnn_ray.reporting import page

    stages = {stage: folder / name for name, stage in _PARTS.items() if summary[name]}
    page.write(folder, summary["name"], stages, summary)
