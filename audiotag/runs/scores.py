"""Measures a model's scores on labelled clips, for training, testing and `evaluate`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from audiotag.data.clips import Clip
from audiotag.detection.thresholds import false_alarms
from audiotag.detection.uncertainty import scenes_beat_chance, tags_beat_chance
from audiotag.metrics import METRICS, Judged, confusion, mean_of_defined
from audiotag.runs.record import ByClass, Detection, Measured, Scores
from audiotag.task import Task


def defined(value: Any) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if math.isfinite(value) else None


@dataclass(frozen=True)
class ScoredClips:
    task: Task
    thresholds: np.ndarray  # (classes,)
    clips: Sequence[Clip]
    scores: np.ndarray  # (clips, classes)
    window_scores: Sequence[np.ndarray]  # (windows, classes) for each clip
    seconds: Sequence[float]

    @cached_property
    def judged(self) -> Judged:
        truth = self.task.targets(clip.labels for clip in self.clips)
        return Judged(truth, self.scores, self.task.decide(self.scores, self.thresholds))

    @cached_property
    def measured(self) -> Scores:
        measured = self._measure(range(len(self.clips)))
        measured.subsets = {
            name: self._measure([row for row, c in enumerate(self.clips) if c.subset == name])
            for name in sorted({clip.subset for clip in self.clips} - {""})
        }
        if not self.task.one_label and self.clips and self.clips[0].labels is not None:
            measured.detection = self._detection()
        return measured

    def _measure(self, rows: Sequence[int]) -> Scores:
        labelled = [row for row in rows if self.clips[row].labels is not None]
        judged = Judged(*(array[labelled] for array in self.judged))
        by_metric: dict[str, Any] = {}
        for name in self.task.metrics:
            values = METRICS[name].per_class(judged)
            mean = defined(mean_of_defined(values))
            by_metric[name] = Measured(score=mean, per_class=self._by_class(values))
        own = dict(by_metric.pop(self.task.metric))
        positives = self._named(judged.truth.sum(0))
        return Scores(**own, **by_metric, clips=len(rows), positives=positives)

    def _detection(self) -> Detection:
        truth = self.judged.truth
        active = [self.task.decide(scores, self.thresholds) for scores in self.window_scores]
        hours = np.array(self.seconds) @ ~truth / 3600
        detected = self.judged.detected
        precision = (truth & detected).sum(0) / np.where(detected.any(0), detected.sum(0), np.nan)
        return Detection(
            threshold=self._named(self.thresholds),
            precision=self._by_class(precision),
            recall=self._by_class(METRICS["recall"].per_class(self.judged)),
            false_alarms_per_hour=self._by_class(
                false_alarms(active, truth) / np.where(hours > 0, hours, np.nan)
            ),
            detected=self._named(detected.sum(0)),
            hours_without=self._named(hours),
        )

    def _named(self, values: np.ndarray) -> dict[str, Any]:
        return dict(zip(self.task.classes, values.tolist(), strict=True))

    def _by_class(self, values: np.ndarray) -> ByClass:
        return {name: defined(value) for name, value in self._named(values).items()}

    def confusion(self) -> list[list[int]]:
        """A row for each true class. Empty unless each clip has one known label."""
        has_one_label = self.task.one_label and self.judged.truth.any()
        return confusion(self.judged).tolist() if has_one_label else []

    def chance_notes(self, part: str) -> list[str]:
        """Says so if the clips give no reason to trust the model."""
        where = f"On the {len(self.clips)} {part} clips,"
        if self.task.one_label:
            counts = confusion(self.judged)
            if np.count_nonzero(counts.sum(1)) < 2:
                return []
            if np.count_nonzero(counts.sum(0)) == 1:
                name = self.task.classes[counts.sum(0).argmax()]
                return [f"{where} the model always picks {name}, so it is no better than chance."]
            is_better = scenes_beat_chance(counts)
        else:
            auc = METRICS["auc"].per_class(self.judged)
            known, positives = np.isfinite(auc), self.judged.truth.sum(0)
            clips = len(self.clips)
            is_better = not known.any() or tags_beat_chance(auc[known], positives[known], clips)
        return [] if is_better else [f"{where} the model is not clearly better than chance."]
