"""Event folders: Parquet shards, listed by a manifest."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from acnn_ray.core.detector import Detector
from acnn_ray.core.errors import InputError
from acnn_ray.core.events import UNLABELLED, Events, count, tally
from acnn_ray.core.location import Location, Where
from acnn_ray.core.tables import read_parquet, write_parquet
from acnn_ray.store.folder import read_manifest

NOMINAL = "nominal"
EVENT_STAGES = ("simulate", "import")
SHARD_FILES = ("shards/part-*.parquet", "varied/*/part-*.parquet", "receipts/*.json")
_ROW_GROUP_BYTES = 1 << 20


@dataclass(frozen=True)
class Shard:
    file: Location
    rows: int
    rows_per_group: int
    sources: tuple[str, ...]
    variation: str
    """NOMINAL, or the change of the response under which the same primaries were simulated."""
    distortion: Callable[[Events], Events] | None = None
    """Makes the variation from nominal events, where it could not be simulated."""

    def read(self, columns: Sequence[str] | None = None, row_group: int | None = None) -> Events:
        events = read_parquet(self.file, columns, row_group)
        return events | self.distortion(events) if self.distortion else events


@dataclass(frozen=True)
class EventFolder:
    location: Location
    manifest: dict[str, Any]

    @property
    def shards(self) -> list[Shard]:
        """Nominal and varied shards alike."""
        return [
            Shard(
                self.location / s["file"],
                s["rows"],
                s["rows_per_group"],
                tuple(s["sources"]),
                s["variation"],
            )
            for s in self.manifest["shards"]
            if s["rows"]
        ]


def open_events(folders: Iterable[Where], detector: Detector) -> list[EventFolder]:
    """Finished event folders of this kind of detector, each once."""
    opened: dict[str, EventFolder] = {}
    for location in map(Location.of, folders):
        manifest = read_manifest(location, *EVENT_STAGES)
        if (kind := manifest["settings"]["detector"]["kind"]) != detector.kind:
            raise InputError(
                f"{location} holds events of a {kind} detector, and the study or model is for a "
                f"{detector.kind} detector. Use a study and a model of the events' detector."
            )
        if manifest["hash"] in opened:
            twin = opened[manifest["hash"]].location
            raise InputError(f"{location} holds the same events as {twin}. Give them once.")
        opened[manifest["hash"]] = EventFolder(location, manifest)
    return list(opened.values())


def nominal_shards(folders: Iterable[EventFolder]) -> list[Shard]:
    return [shard for folder in folders for shard in folder.shards if shard.variation == NOMINAL]


def varied_shards(
    folders: Iterable[EventFolder], detector: Detector, variations: dict[str, dict[str, Any]]
) -> list[Shard]:
    """Each source under each named change of the detector: simulated so, or else distorted."""
    shards = []
    for folder in folders:
        for name, changes in variations.items():
            same_change = folder.manifest["settings"]["variations"].get(name) == changes
            simulated = [s for s in folder.shards if s.variation == name and same_change]
            distortion = partial(detector.distort, like=detector.changed(changes))
            covered = {source for shard in simulated for source in shard.sources}
            others = [s for s in nominal_shards([folder]) if not covered.issuperset(s.sources)]
            shards += simulated + [
                replace(s, variation=name, distortion=distortion) for s in others
            ]
    return shards


def files_of(shards: Iterable[Shard]) -> list[Location]:
    """One file from each folder."""
    return list({shard.file.parent: shard.file for shard in shards}.values())


def receipt_file(folder: Location, variation: str, index: int) -> Location:
    """It is written after its shard, and tells a later run that the shard is finished."""
    return folder / f"receipts/{variation}-{index:06d}.json"


def write_shard(
    folder: Location, variation: str, index: int, events: Events, counts: dict[str, int]
) -> dict[str, Any]:
    """Returns the shard's entry in the manifest. `counts` is what its reader left out or noted."""
    subfolder = "shards" if variation == NOMINAL else f"varied/{variation}"
    name = f"{subfolder}/part-{index:06d}.parquet"
    event_bytes = sum(column[:1].nbytes for column in events.values() if column.ndim == 2)
    rows_per_group = max(1, _ROW_GROUP_BYTES // max(event_bytes, 1))
    write_parquet(folder / name, events, rows_per_group)
    receipt = {
        "file": name,
        "rows": count(events),
        "labelled": int((events["is_signal"] != UNLABELLED).sum()),
        "rows_per_group": rows_per_group,
        "variation": variation,
        "sources": tally(events["source"]),
        "statuses": tally(events["status"]),
        "counts": counts,
    }
    receipt_file(folder, variation, index).write_json(receipt)
    return receipt


def summarise(receipts: Sequence[dict[str, Any]]) -> dict[str, Any]:
    nominal = [receipt for receipt in receipts if receipt["variation"] == NOMINAL]
    totals: dict[str, Counter[str]] = {key: Counter() for key in ("sources", "statuses", "counts")}
    for receipt in nominal:
        for key, total in totals.items():
            total.update(receipt[key])
    events, labelled = (sum(receipt[key] for receipt in nominal) for key in ("rows", "labelled"))
    return {"events": events, "labelled": labelled, **totals}
