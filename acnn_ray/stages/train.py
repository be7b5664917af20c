"""`train`: the best epoch of a network, calibrated, with its threshold and categories."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from acnn_ray.core.efficiencies import MIN_ROI_EVENTS
from acnn_ray.core.errors import StageError
from acnn_ray.core.events import BACKGROUND, SIGNAL, Events, concatenate, of_sources, take, usable
from acnn_ray.core.location import Where, Wheres
from acnn_ray.core.progress import log, progress
from acnn_ray.distributed import cluster
from acnn_ray.distributed.plan import Plan
from acnn_ray.distributed.resources import training_workers
from acnn_ray.evaluation import working_point
from acnn_ray.evaluation.roc import auc, classes, scores_of
from acnn_ray.learning.splits import Groups, among
from acnn_ray.stages import scoring, training_data
from acnn_ray.stages.events import as_paths
from acnn_ray.stages.model import Model
from acnn_ray.store.checkpoint import CHECKPOINT, HISTORY, Checkpoint
from acnn_ray.store.folder import StageFolder, stage_folder
from acnn_ray.store.model import MODEL_FILES, StoredModel, write_model
from acnn_ray.store.shards import EventFolder, Shard, files_of, nominal_shards, open_events
from acnn_ray.study import Study, StudyArgument, load_study


def train(
    study: StudyArgument,
    events: Wheres,
    out: Where,
    *,
    overrides: Sequence[str] = (),
    overwrite: bool = False,
) -> dict[str, Any]:
    """Train on the labelled events of one or several event folders."""
    study = load_study(study, overrides)
    folders = open_events(as_paths(events), study.detector)
    settings = training_settings(study) | study.part("cut")
    settings |= {"roi_kev": study.roi_kev, "roi_signal": study.evaluation.roi_signal}
    with cluster.session():
        # Faults of the events come to light before an old model is replaced.
        data = training_data.prepare(study, folders)
        inputs = {"events": [folder.manifest["hash"] for folder in folders]}
        with stage_folder(
            out, "train", settings=settings, inputs=inputs, writes=MODEL_FILES, overwrite=overwrite
        ) as folder:
            if folder.done:
                return folder.summary()
            checkpoint = _fit(data.plan, folder, folders)
            raw = Model(study, checkpoint.best_weights, 0.5, (), "")
            model, chosen_on = _finished(raw, nominal_shards(folders), data.seen.validation)
            card = {"threshold": model.threshold, "edges": model.edges}
            layout = study.detector.layout(study.train.view)._asdict()
            whole = card | {"inputs": layout, "study": study.model_dump(mode="json")}
            stored = StoredModel(whole, model.weights)
            write_model(folder.location, stored, data.seen)
            (folder / HISTORY).write_json(checkpoint.history)
            summary = {
                "network": study.train.network,
                "best_epoch": checkpoint.best["epoch"],
                "validation_loss": checkpoint.best["validation_loss"],
                "validation_auc": checkpoint.best["auc"],
                **card,
                "threshold_chosen_on": chosen_on,
                "events": data.counts,
            }
            summary = folder.finish(summary, model=stored.hash)
            (folder / CHECKPOINT).remove()
            return summary


def training_settings(study: Study) -> dict[str, Any]:
    """What training depends on. A run may continue on other hardware."""
    settings = study.part("seed", "detector", "train")
    del settings["train"]["workers"], settings["train"]["device"]
    return settings


def _fit(plan: Plan, folder: StageFolder, events: Sequence[EventFolder]) -> Checkpoint:
    if len(Checkpoint.read(folder.location).history) < plan.settings.epochs:
        cluster.connect()
        workers = training_workers(plan.settings, cluster.size())
        cluster.require_visible([folder.marker, *files_of(nominal_shards(events))])
        log.info("Training on %d %s workers", workers.count, "GPU" if workers.gpu else "CPU")
        from acnn_ray.distributed.train import train_on_ray

        epochs = plan.settings.epochs
        with progress("Epochs", epochs, lines=False) as advance:
            for record in train_on_ray(plan, folder.location, workers, cluster.private_folder()):
                advance(1)
                figures = (record[name] for name in ("train_loss", "validation_loss", "auc"))
                line = "Epoch %d of %d: loss %.4f, validation loss %.4f, AUC %.4f"
                log.info(line, record["epoch"], epochs, *figures)
    return Checkpoint.read(folder.location)


def _finished(raw: Model, shards: Sequence[Shard], validation: Groups) -> tuple[Model, str]:
    """The calibrated model with its cut, and the events on which that was chosen."""
    study = raw.study
    events = concatenate(list(scoring.over_shards(_validation_scores, raw, shards, validation)))
    trained = take(events, of_sources(events, study.train.sources))
    area, error = auc(*classes(trained, "logit"))
    if area - 0.5 <= error:
        raise StageError(
            f"Training learnt nothing: the validation AUC is {area:.3f} ± {error:.3f}. "
            "Check the labels, or lower train.learning_rate."
        )
    slope, offset = working_point.calibration(trained)
    head = {
        "head.weight": slope * raw.weights["head.weight"],
        "head.bias": slope * raw.weights["head.bias"] + offset,
    }
    events["score"] = working_point.probability(slope * events["logit"] + offset)
    threshold, edges, chosen_on = _cut(events, study)
    return replace(raw, weights=raw.weights | head, threshold=threshold, edges=edges), chosen_on


def _cut(events: Events, study: Study) -> tuple[float, tuple[float, ...], str]:
    roi = take(events, events["in_roi"])
    roi = take(roi, of_sources(roi, [study.evaluation.roi_signal]))
    is_signal, is_background = (roi["is_signal"] == label for label in (SIGNAL, BACKGROUND))
    if is_signal.sum() < MIN_ROI_EVENTS and study.roi_kev:
        passing = (events["is_signal"] == SIGNAL) & events["passes_traditional"]
        rows = passing if passing.any() else events["is_signal"] == SIGNAL
        threshold = working_point.choose_threshold(scores_of(events, rows), None, study.cut)
        return (
            threshold,
            (threshold,),
            f"{rows.sum()} signal events of any energy: the ROI has too few",
        )
    signal = scores_of(roi, is_signal)
    background = scores_of(roi, is_background) if is_background.sum() >= MIN_ROI_EVENTS else None
    threshold = working_point.choose_threshold(signal, background, study.cut)
    edges = working_point.choose_edges(signal, background, study.cut) if background else []
    sources = ", ".join(np.unique(roi["source"][is_signal]))
    return threshold, tuple(edges or [threshold]), f"{is_signal.sum()} ROI events of {sources}"


def _validation_scores(shard: Shard, model: Model, groups: Groups) -> Events:
    events = shard.read()
    events = take(events, usable(events) & among(events["group"], groups))
    return scoring.with_scores(model, events) | {"in_roi": scoring.in_roi(events, model.study)}
