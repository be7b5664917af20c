"""Events in memory: a dictionary of equally long arrays, one for each column.

Every event has these columns, beside its detector's and its source's own:

event_id            int64    unique within one folder or one `score` call, rising in input order
group               uint64   the physical event, the same in any folder; no split divides a group
source              str      the sample that the event belongs to, such as "0vbb"
is_signal           int8     SIGNAL, BACKGROUND or UNLABELLED; a nullable boolean on disk
weight              float64
energy_kev          float32  reconstructed; NaN where unknown
status              str      OK, or why the event cannot be scored
passes_traditional  bool     false unless the status is OK
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Events = dict[str, NDArray[Any]]

SIGNAL, BACKGROUND, UNLABELLED = 1, 0, -1
OK = "ok"


def count(events: Events) -> int:
    return len(next(iter(events.values())))


def take(events: Events, rows: NDArray[Any] | slice) -> Events:
    return {name: column[rows] for name, column in events.items()}


def concatenate(parts: Sequence[Events]) -> Events:
    """Join parts row after row, keeping the columns that all of them have."""
    shared = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}


def of_sources(events: Events, wanted: Sequence[str]) -> NDArray[np.bool_]:
    """Labelled events of the wanted sources; in a class that has none of them, all its events."""
    listed, chosen = np.isin(events["source"], wanted), np.zeros(count(events), bool)
    for label in (SIGNAL, BACKGROUND):
        members = events["is_signal"] == label
        chosen |= members & listed if (members & listed).any() else members
    return chosen


def usable(events: Events) -> NDArray[np.bool_]:
    """Events that are labelled and can be scored."""
    return np.asarray((events["status"] == OK) & (events["is_signal"] != UNLABELLED))


def tally(column: NDArray[Any]) -> dict[str, int]:
    names, counts = np.unique(column, return_counts=True)
    return dict(zip(names.tolist(), counts.tolist(), strict=True))
