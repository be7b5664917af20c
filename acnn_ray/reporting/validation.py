"""The report's section on data against simulation."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from acnn_ray.core.location import Location
from acnn_ray.reporting.parts import BLUE, GREY, Plot, Section, Table, literal, percent
from acnn_ray.store.folder import SUMMARY


def section(folder: Location) -> Section:
    summary, spectra = (folder / SUMMARY).read_json(), (folder / "spectra.json").read_json()
    data = "mismatched simulation" if summary["data_is_simulated"] else "data"
    lines = []
    if summary["data_is_simulated"]:
        lines.append(
            "These are not data. A second simulation stands in for them, which shows the method "
            "and the model's robustness, and says nothing of a real detector."
        )
    if summary["efficiency_systematic"] is not None:
        lines.append(
            "The signal-like acceptance difference and its error, in quadrature, are "
            f"{percent(summary['efficiency_systematic'])} of the signal efficiency."
        )
    draw = partial(_spectra, spectra=spectra, data=data)
    caption = (
        "Score spectra of unit area after the traditional cuts. The dashed line is the "
        "model's threshold or, in a signal-like selection, the one with the same acceptance."
    )
    header = ["Selection", "Data", "MC", "MC acceptance", "Difference", "χ² / ndf", "p"]
    rows = [_row(name, result) for name, result in summary["selections"].items()]
    table = Table("Events, acceptance (data minus MC) and goodness of fit.", header, rows)
    return Section(
        "Data against simulation", lines, [Plot("validation", caption, draw, (11, 4.4))], [table]
    )


def _row(name: str, result: dict[str, Any]) -> list[str]:
    counts = [name, f"{result['data_events']:,}", f"{result['mc_events']:,}"]
    if "chi2" not in result:
        return [*counts, "too few events", "", "", ""]
    return [
        *counts,
        percent(result["mc_acceptance"]),
        percent(result["acceptance_difference"], result["acceptance_difference_error"]),
        f"{result['chi2']:.1f} / {result['degrees_of_freedom']}",
        "none" if result["p_value"] is None else f"{result['p_value']:.2g}",
    ]


def _spectra(figure: Figure, spectra: dict[str, Any], data: str) -> None:
    grid = figure.subplots(2, len(spectra), sharex=True, height_ratios=(3, 1), squeeze=False)
    for (top, ratio), (name, own) in zip(grid.T, spectra.items(), strict=True):
        edges = np.array(own["edges"])
        centres = (edges[1:] + edges[:-1]) / 2
        seen, seen_error, mc, mc_error = (
            np.array(own[side][key]) for side in ("data", "mc") for key in ("shares", "errors")
        )
        top.stairs(mc, edges, color=BLUE, label="simulation", linewidth=1.8)
        top.errorbar(centres, seen, seen_error, fmt="ko", markersize=3.5, label=data)
        top.axvline(own["threshold"], color=GREY, linestyle="--")
        top.set(title=literal(name), yscale="log")
        mc = np.where(mc > 0, mc, np.nan)
        ratio.bar(
            centres, 2 * mc_error / mc, np.diff(edges), 1 - mc_error / mc, color=BLUE, alpha=0.25
        )
        ratio.errorbar(centres, seen / mc, seen_error / mc, fmt="ko", markersize=3.5)
        ratio.set(xlabel="Score", xlim=(0, 1), ylim=(0.3, 1.7))
    grid[0, 0].set_ylabel("Share of events")
    grid[1, 0].set_ylabel("Ratio")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
