"""The report: one HTML file that needs nothing else, and its figures as PDF."""

import base64
from importlib import import_module
from io import BytesIO
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

import acnn_ray
from acnn_ray.core.location import Location
from acnn_ray.reporting import overview
from acnn_ray.reporting.parts import Plot, Section

_MODULES = {
    "train": "training",
    "tune": "search",
    "evaluate": "evaluation",
    "validate": "validation",
}
_STYLE: dict[Any, Any] = {
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": 9.5,
    "pdf.fonttype": 42,
}


def write(
    folder: Location, title: str, stages: dict[str, Location], run: dict[str, Any] | None
) -> None:
    """`stages` holds finished folders by the stage that wrote them; `run` is a run's summary."""
    sections: list[Section] = [
        import_module(f"acnn_ray.reporting.{_MODULES.get(stage, stage)}").section(location)
        for stage, location in stages.items()
    ]
    with matplotlib.rc_context(_STYLE):
        images = {plot.name: _drawn(plot, folder) for s in sections for plot in s.plots}
    environment = Environment(
        loader=PackageLoader("acnn_ray.reporting", ""), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("page.html").render(
        title=title,
        caveats=overview.caveats(run) if run else [],
        sections=sections,
        images=images,
        version=acnn_ray.__version__,
    )
    (folder / "report.html").write_bytes(page.encode())


def _drawn(plot: Plot, folder: Location) -> str:
    """Save the plot as PDF. Returns it as PNG in base64."""
    figure = Figure(figsize=plot.size_inches, layout="constrained")
    plot.draw(figure)
    png, pdf = BytesIO(), BytesIO()
    figure.savefig(png, format="png", dpi=150)
    figure.set_layout_engine("none")  # it is laid out already
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    (folder / f"figures/acnn-{plot.name}.pdf").write_bytes(pdf.getvalue())
    return base64.b64encode(png.getvalue()).decode()
