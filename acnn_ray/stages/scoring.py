"""Scoring shards on the farm, for every stage that needs scores."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from acnn_ray.core.errors import InputError
from acnn_ray.core.events import Events
from acnn_ray.distributed import farm
from acnn_ray.evaluation.working_point import probability
from acnn_ray.stages.model import Model
from acnn_ray.store.shards import Shard, files_of
from acnn_ray.study import Study, StudyArgument, load_study

COMMON = (
    "event_id",
    "group",
    "source",
    "is_signal",
    "weight",
    "energy_kev",
    "status",
    "passes_traditional",
)


def study_for(model: Model, study: StudyArgument | None, overrides: Sequence[str]) -> Study:
    """The given study, or else the model's own."""
    loaded = load_study(model.study if study is None else study, overrides, check_files=False)
    if loaded.detector.kind != model.detector.kind:
        raise InputError(
            f"The study is for a {loaded.detector.kind} detector, and the model for a "
            f"{model.detector.kind} detector. Leave out --study to use the model's own."
        )
    return loaded


def in_roi(events: Events, study: Study) -> NDArray[np.bool_]:
    """In the ROI and through the traditional cuts."""
    if study.roi_kev is None:
        return events["passes_traditional"]
    low, high = study.roi_kev
    inside = (events["energy_kev"] >= low) & (events["energy_kev"] <= high)
    return np.asarray(inside & study.detector.in_fiducial(events) & events["passes_traditional"])


def with_scores(model: Model, events: Events, columns: Sequence[str] = ()) -> Events:
    """The common columns and any of `columns`, with `logit`, `score` and `passes`."""
    logit = model.logits(events)
    score = probability(logit)
    return {name: events[name] for name in (*COMMON, *columns) if name in events} | {
        "logit": logit,
        "score": score,
        "passes": events["passes_traditional"] & (score >= model.threshold),
    }


def scored(model: Model, shards: Sequence[Shard], study: Study) -> Iterator[Events]:
    """`with_scores` of each shard, and whether each event lies in the study's `fiducial` volume."""
    return over_shards(_scored, model, shards, study)


def over_shards(
    function: Callable[..., farm.Result], model: Model, shards: Sequence[Shard], *shared: object
) -> Iterator[farm.Result]:
    """`function(shard, model, *shared)` for each shard, on GPUs where there are any."""
    return farm.results(
        function,
        shards,
        model,
        *shared,
        label="Scoring",
        cpu_s=model.cpu_s_per_event * sum(shard.rows for shard in shards),
        gpu=True,
        uses=files_of(shards),
    )


def _scored(shard: Shard, model: Model, study: Study) -> Events:
    events = shard.read()
    return with_scores(model, events) | {"fiducial": study.detector.in_fiducial(events)}
