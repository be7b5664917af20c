"""The report's section on an observed limit."""

from functools import partial

from acnn_ray.core.location import Location
from acnn_ray.reporting import sensitivity_figures as draw
from acnn_ray.reporting.parts import Plot, Section, Table
from acnn_ray.reporting.sensitivity import (
    WIDE,
    background_table,
    band_span,
    mass_range,
    method,
    toy_statuses,
    years,
)
from acnn_ray.reporting.sensitivity_figures import Json


def section(folder: Location) -> Section:
    summary, figures = ((folder / name).read_json() for name in ("summary.json", "figures.json"))
    observed = years(summary["half_life_yr"]) if summary["unblind"] else "blinded"
    return Section(
        "Observed limit",
        _paragraphs(summary),
        _plots(summary, figures),
        [_results(summary), background_table(summary["backgrounds"])],
        [
            (observed, f"observed half-life limit ({method(summary)})"),
            (years(summary["expected_half_life_yr"]), "median expected limit"),
        ],
    )


def _paragraphs(summary: Json) -> list[str]:
    low, high = summary["blind_window_kev"]
    blinding = (
        "The data are unblinded."
        if summary["unblind"]
        else f"Nothing here depends on events from {low:.0f} to {high:.0f} keV: the sidebands "
        "were fitted with no signal."
    )
    return [
        f"A fit of {summary['events']:,} events from {summary['exposure_kg_yr']:g} kg yr. "
        f"{blinding} The method is {method(summary)}: {summary['convention']}. Expected limits "
        f"come from {summary['toys']:,} toys of the fitted background. {toy_statuses(summary)}",
        *(f"Warning: {warning}" for warning in summary["warnings"]),
    ]


def _results(summary: Json) -> Table:
    expected, fit = summary["expected"], summary["goodness_of_fit"]
    median = years(summary["expected_half_life_yr"], summary["expected_half_life_yr_error"])
    rows = [
        ["Median expected limit", median],
        ["1 sigma band", band_span(expected, 1)],
        ["2 sigma band", band_span(expected, 2)],
        ["Goodness of fit", f"deviance {fit['deviance']:.1f}, p = {fit['p_value']:.2g} from toys"],
    ]
    if summary["unblind"]:
        error, significance = summary["signal_events_error"], summary["significance"]
        spread = "" if error is None else f" ± {error:.1f}"
        rows += [
            ["Observed limit", years(summary["half_life_yr"])],
            ["Effective Majorana mass", mass_range(summary["m_bb_mev"])],
            ["Fitted signal", f"{summary['signal_events']:.1f}{spread} events"],
            [
                "Significance (asymptotic)",
                "none" if significance is None else f"{significance:.1f} sigma",
            ],
        ]
    return Table(f"Half-life of {summary['isotope']} ({method(summary)}).", ["", "Result"], rows)


def _plots(summary: Json, figures: Json) -> list[Plot]:
    lines = {"expected": summary["expected"][2]["mu"], "observed": summary["upper_limit"]}
    reference = summary["reference_half_life_yr"]
    plots = [
        Plot(
            "fitted-spectrum",
            "The data and the fit, summed over any categories.",
            partial(draw.fitted_spectrum, figures=figures),
            (WIDE[0], 5.0),
        ),
        Plot(
            "expected-limits",
            "Limits on the decay rate that the background leads one to expect, and their median.",
            partial(draw.toy_limits, limits=figures["limits"], lines=lines, reference_yr=reference),
        ),
    ]
    if counts := figures.get("categories"):
        by_category = partial(draw.categories, counts=counts, mu=1, signal_label="Fitted signal")
        plots.append(Plot("fitted-categories", "The data and the fit by category.", by_category))
    if rows := summary["nuisances"]:
        caption = "The nuisances after the fit."
        plots.append(Plot("fitted-pulls", caption, partial(draw.pulls, nuisances=rows)))
    return plots
