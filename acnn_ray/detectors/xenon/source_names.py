"""The built-in sources, by name."""

from contextlib import suppress
from typing import NamedTuple

from acnn_ray.core.errors import InputError
from acnn_ray.core.events import BACKGROUND, SIGNAL

Q_KEV = 2457.83
HIGHEST_KEV = 4000.0
"""Where the flat spectra and the interaction tables end."""


class Source(NamedTuple):
    kind: str
    energy_kev: float | None
    """The line or the end point; None for a flat spectrum."""
    label: int
    from_walls: bool = False


_SOURCES = {
    "electron": Source("electron", None, SIGNAL),
    "gamma": Source("gamma", None, BACKGROUND),
    "0vbb": Source("0vbb", Q_KEV, SIGNAL),
    "2vbb": Source("2vbb", Q_KEV, SIGNAL),
    "bi214": Source("gamma", 2447.7, BACKGROUND, from_walls=True),
    "tl208": Source("gamma", 2614.5, BACKGROUND, from_walls=True),
    "pb212": Source("pb212", 331.3, BACKGROUND),
}


def parse_source(name: str) -> Source:
    if name in _SOURCES:
        return _SOURCES[name]
    particle, _, energy = name.partition(":")
    if particle not in ("electron", "gamma"):
        known = ", ".join([*_SOURCES, "electron:KEV", "gamma:KEV"])
        raise InputError(f"source: a xenon TPC has no source {name!r}. Use one of {known}.")
    with suppress(ValueError):
        if 1 <= float(energy) <= HIGHEST_KEV:
            return _SOURCES[particle]._replace(energy_kev=float(energy))
    raise InputError(
        f"source: {name!r} needs an energy from 1 to {HIGHEST_KEV:.0f} keV, as in {particle}:2458."
    )
