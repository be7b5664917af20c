"""A stage's folder: continued if it holds the same work, and never silently replaced."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from importlib.metadata import version
from typing import Any

import acnn_ray
from acnn_ray.core.errors import InputError
from acnn_ray.core.location import PARTIAL, Location, Where
from acnn_ray.core.progress import log
from acnn_ray.store.lock import locked

FORMAT_VERSION = 1
MANIFEST, STARTED, SUMMARY = "manifest.json", "started.json", "summary.json"
_PACKAGES = ("numpy", "numba", "scipy", "pyarrow", "torch", "ray")


@dataclass(frozen=True)
class StageFolder:
    location: Location
    record: dict[str, Any]
    done: bool
    """Whether an earlier run finished this very work."""

    def __truediv__(self, name: str) -> Location:
        return self.location / name

    @property
    def marker(self) -> Location:
        """A file that exists while the stage runs. A node that sees it shares the folder."""
        return self / STARTED

    def summary(self) -> dict[str, Any]:
        return dict((self / SUMMARY).read_json())

    def finish(self, summary: dict[str, Any], **details: Any) -> dict[str, Any]:
        """Write the summary, and then the manifest with any details."""
        versions = {"acnn-ray": acnn_ray.__version__} | {name: version(name) for name in _PACKAGES}
        _remove_partial(self.location, self.record["writes"])  # of workers that were lost
        (self / SUMMARY).write_json(summary)
        (self / MANIFEST).write_json(self.record | details | {"versions": versions})
        (self / STARTED).remove()
        return self.summary()


@contextmanager
def stage_folder(
    out: Where,
    stage: str,
    *,
    settings: dict[str, Any],
    inputs: dict[str, Any],
    writes: Sequence[str],
    overwrite: bool = False,
) -> Iterator[StageFolder]:
    """Claim `out` for work that depends on `settings` and `inputs` alone.

    `writes` holds patterns for the stage's files. Nothing else is ever removed.
    """
    location = Location.of(out)
    if location.exists() and not location.is_dir():
        raise InputError(f"{location} is a file. --out must name a folder.")
    work = json.loads(json.dumps({"stage": stage, "settings": settings, "inputs": inputs}))
    record = {"format_version": FORMAT_VERSION, "hash": digest(work), **work}
    record["writes"] = [*writes, SUMMARY]
    with locked(location):
        earlier = _earlier_record(location)
        same_work = earlier is not None and earlier["hash"] == record["hash"]
        if earlier and not same_work and not overwrite:
            raise InputError(
                f"{location} holds other work: {_difference(earlier, work)}. "
                "Choose another --out, or pass --overwrite to replace it."
            )
        if not same_work:
            _make_room(location, earlier, record["writes"])
        done = (location / MANIFEST).exists()
        if done:
            log.info("%s: already finished in %s", stage, location)
        else:
            _remove_partial(location, record["writes"])
            (location / STARTED).write_json(record)
        yield StageFolder(location, record, done)


def read_manifest(folder: Where, *stages: str) -> dict[str, Any]:
    """The manifest of a finished folder, which one of `stages` must have written."""
    location = Location.of(folder)
    wanted = " or ".join(f"`{stage}`" for stage in stages)
    if not (location / MANIFEST).exists():
        if (location / STARTED).exists():
            raise InputError(f"{location} is unfinished. Run the command that began it again.")
        problem = f"has no {MANIFEST}" if location.exists() else "does not exist"
        raise InputError(f"{location} {problem}. Give a folder that {wanted} wrote.")
    manifest = _read_record(location / MANIFEST)
    if manifest["stage"] not in stages:
        raise InputError(
            f"{location} was written by `{manifest['stage']}`. Give one from {wanted}."
        )
    return manifest


def discard(folder: Location) -> None:
    """Remove what a stage wrote here, if any did."""
    if earlier := _earlier_record(folder):
        _make_room(folder, earlier, ())
        (folder / STARTED).remove()


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def _read_record(file: Location) -> dict[str, Any]:
    record = file.read_json()
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise InputError(f"{file} was not written by acnn-ray. Choose another folder.")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(
            f"{file} has format version {record['format_version']}, and this acnn-ray reads up "
            f"to {FORMAT_VERSION}. Upgrade acnn-ray."
        )
    return record


def _earlier_record(location: Location) -> dict[str, Any] | None:
    files = (location / name for name in (MANIFEST, STARTED))
    return next((_read_record(file) for file in files if file.exists()), None)


def _make_room(location: Location, earlier: dict[str, Any] | None, writes: Sequence[str]) -> None:
    ours = _matching(location, earlier["writes"]) if earlier else []
    if foreign := sorted(set(_matching(location, writes)) - set(ours)):
        raise InputError(
            f"{foreign[0]} was not written by acnn-ray and is in the way. "
            "Move it, or choose another --out."
        )
    if earlier:
        # Until the last old file is gone, the folder counts as unfinished work of no known kind.
        (location / STARTED).write_json(earlier | {"hash": "being replaced"})
        _remove([location / MANIFEST, *ours])


def _matching(location: Location, patterns: Sequence[str]) -> list[Location]:
    """Matches, looked for only under the patterns' own folders: `location` may be huge."""
    tops = {pattern.partition("/")[0] for pattern in patterns if "/" in pattern}
    found = location.children()
    found += [file for top in found if top.name in tops for file in top.children(recursive=True)]
    start = len((location / "").path)
    return [file for file in found if any(fnmatchcase(file.path[start:], p) for p in patterns)]


def _remove(files: Sequence[Location]) -> None:
    for file in files:
        file.remove()


def _remove_partial(location: Location, writes: Sequence[str]) -> None:
    _remove(_matching(location, [f"{name}{PARTIAL}*" for name in writes]))


def _difference(earlier: dict[str, Any], work: dict[str, Any]) -> str:
    if earlier["stage"] != work["stage"]:
        return f"it was written by `{earlier['stage']}`"
    for part, prefix in (("settings", ""), ("inputs", "the input ")):
        old, new = _flat(earlier[part]), _flat(work[part])
        for name in {**new, **old}:
            if old.get(name) != new.get(name):
                return f"{prefix}{name} was {old.get(name)!r} and is now {new.get(name)!r}"
    return "an --overwrite was interrupted"


def _flat(value: Any, path: str = "") -> dict[str, Any]:
    if not isinstance(value, dict | list) or not value:
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    parts = (_flat(item, f"{path}.{name}" if path else str(name)) for name, item in items)
    return {name: item for part in parts for name, item in part.items()}
