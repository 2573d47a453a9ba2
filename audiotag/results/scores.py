"""Metrics of a set of clips, in the form that `metrics.json` holds."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from audiotag.data.clips import Clip
from audiotag.detection.thresholds import measure_detection
from audiotag.metrics import all_metrics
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
    found = measure_detection(thresholds, [s.numpy() for s in clip_scores], truth, seconds)
    return {"detection": {"threshold": thresholds, **found}}
