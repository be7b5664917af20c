"""What an evaluation hands to the likelihood: how ROI events fall into the score's categories."""

from pydantic import Field, PositiveFloat

from acnn_ray.core.settings import Settings

MIN_ROI_EVENTS = 100
"""With fewer ROI events of a class, no efficiency is given."""


class Shares(Settings):
    """The weighted share of one sample in each category, from the lowest scores up. Sums to 1."""

    nominal: tuple[float, ...]
    effective_events: PositiveFloat
    """(sum of weights)^2 / sum of squared weights."""
    made_of: tuple[str, ...]
    """The sources of the events."""
    varied: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = Field(default_factory=dict)
    """For each systematic, the shares at -1 sigma and at +1 sigma."""


class Efficiencies(Settings):
    """Measured on test events in the ROI that pass the traditional cuts."""

    edges: tuple[float, ...]
    """Rising scores. A score equal to an edge belongs to the category above it."""
    as_categories: bool
    """Whether every category enters the fit. If not, there is one edge, and it is a cut."""
    signal: Shares
    """0vbb if there is any, and otherwise every event labelled as signal."""
    background: Shares
    """Every event labelled as background."""
    sources: dict[str, Shares]
    """Each source with enough events of its own."""
    scan: tuple[tuple[float, float], ...] = ()
    """(signal acceptance, background acceptance) of other cuts."""
    roi_kev: tuple[float, float] | None = None
    model: str = ""
    """The hash of the model that gave the scores."""
