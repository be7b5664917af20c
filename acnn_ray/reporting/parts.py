"""What a section of the report is made of. All text is plain, and the page escapes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
SKY, PURPLE, GREY = "#56B4E9", "#CC79A7", "#555555"


@dataclass(frozen=True)
class Plot:
    name: str
    """The stem of its PDF file."""
    caption: str
    draw: Callable[[Figure], object]
    """Fills an empty figure, which has a constrained layout."""
    size_inches: tuple[float, float] = (5.6, 3.9)


@dataclass(frozen=True)
class Table:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    headlines: Sequence[tuple[str, str]] = ()
    """(value, what it is), shown at the top of the page."""


def literal(text: str) -> str:
    """A user's text, safe from matplotlib's mathtext and from its rule of hiding `_names`."""
    return text.replace("$", r"\$").replace("_", "\N{ZERO WIDTH SPACE}_", text.startswith("_"))


def percent(value: float | None, error: float | None = None, digits: int = 1) -> str:
    if value is None:
        return "none"
    spread = "" if error is None else f" ± {100 * error:.{digits}f}"
    return f"{100 * value:.{digits}f}{spread}%"
