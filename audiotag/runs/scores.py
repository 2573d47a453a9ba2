"""Metrics of a set of clips, in the form that `metrics.json` holds."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from audiotag.data.clips import Clip
from audiotag.detection.thresholds import measure_detection
from audiotag.detection.uncertainty import scenes_beat_chance, tags_beat_chance
from audiotag.metrics import all_metrics, confusion
from audiotag.task import Task


def defined(value: Tensor | float) -> float | None:
    """JSON has no NaN."""
    return None if math.isnan(value) else float(value)


def measure(task: Task, clips: Sequence[Clip], scores: Tensor) -> dict[str, Any]:
    """The metrics of all the clips, and under `subsets` those of each subset."""
    subsets = {}
    for subset in sorted({clip.subset for clip in clips} - {""}):
        rows = [row for row, clip in enumerate(clips) if clip.subset == subset]
        subsets[subset] = _measure(task, [clips[row] for row in rows], scores[rows])
    return _measure(task, clips, scores) | {"subsets": subsets}


def _measure(task: Task, clips: Sequence[Clip], scores: Tensor) -> dict[str, Any]:
    """`score` and `per_class` of the task's metric, then the same for `ap` and `auc`."""
    labelled = [row for row, clip in enumerate(clips) if clip.labels is not None]
    targets = task.targets(clips[row].labels or () for row in labelled)
    results = {
        name: {
            "score": defined(values.nanmean()),
            "per_class": dict(zip(task.classes, map(defined, values), strict=True)),
        }
        for name, values in all_metrics(task, scores[labelled], targets).items()
    }
    positives = dict(zip(task.classes, targets.sum(0).long().tolist(), strict=True))
    return {**results.pop(task.metric), **results, "clips": len(clips), "positives": positives}


def detection(
    task: Task,
    thresholds: dict[str, float],
    clips: Sequence[Clip],
    clip_scores: Sequence[Tensor],
    seconds: Sequence[float],
) -> dict[str, Any]:
    """What the thresholds make of labelled recordings. Scenes use none."""
    if task.kind == "scenes" or not clips or clips[0].labels is None:
        return {}
    truth = task.targets(clip.labels or () for clip in clips).numpy()
    thresholds = {name: thresholds[name] for name in task.classes}
    found = measure_detection(thresholds, [s.numpy() for s in clip_scores], truth, seconds)
    return {"detection": {"threshold": thresholds, **found}}


def chance_notes(
    task: Task, measured: dict[str, Any], scores: Tensor, targets: Tensor, part: str
) -> list[str]:
    """Says so if the clips give no reason to trust the model. `measured` is from `measure`."""
    where = f"On the {len(scores)} {part} clips,"
    if task.kind == "scenes":
        counts = confusion(scores, targets).numpy()
        if np.count_nonzero(counts.sum(1)) < 2:
            return []
        if np.count_nonzero(counts.sum(0)) == 1:
            always = task.classes[counts.sum(0).argmax()]
            return [f"{where} the model always picks {always}, so it is no better than chance."]
        is_better = scenes_beat_chance(counts)
    else:
        judged = {
            name: auc for name, auc in measured["auc"]["per_class"].items() if auc is not None
        }
        positives = np.array([measured["positives"][name] for name in judged])
        is_better = not judged or tags_beat_chance(
            np.array([*judged.values()]), positives, len(scores)
        )
    return [] if is_better else [f"{where} the model is not clearly better than chance."]
