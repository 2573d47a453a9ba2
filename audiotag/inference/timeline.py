"""A recording's scores over time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from audiotag.detection.thresholds import stretches
from audiotag.task import Task


class Event(NamedTuple):
    start: float  # seconds
    end: float
    label: str
    score: float  # its highest


@dataclass(frozen=True)
class Timeline:
    file: str
    task: Task
    thresholds: dict[str, float]
    notes: tuple[str, ...]  # what was unusual about reading the file
    starts: np.ndarray  # (windows,), in seconds
    ends: np.ndarray
    scores: np.ndarray  # (windows, classes)
    embeddings: np.ndarray  # (windows, values); without values unless they were asked for
    is_silent: np.ndarray  # (windows,); such a window gets no label, whatever its scores are
    # (classes,) each. An ensemble's are the means of its members', so `scores` cannot give them.
    pooled: np.ndarray
    pooled_without_silence: np.ndarray

    @property
    def overall(self) -> dict[str, float]:
        """Each class's score for the whole recording."""
        return dict(zip(self.task.classes, self.pooled.tolist(), strict=True))

    @property
    def labels(self) -> list[str]:
        """The tags that reach their thresholds, the surest first; or the one scene."""
        if self.is_silent.all():
            return []
        scores = self.pooled_without_silence
        detected, ranked = self._decide(scores), np.argsort(-scores, kind="stable")
        return [self.task.classes[column] for column in ranked if detected[column]]

    @property
    def is_unsure(self) -> bool:
        return not self.is_silent.all() and self.task.is_unsure(self.pooled_without_silence)

    @property
    def active(self) -> np.ndarray:
        """(windows, classes): what is detected in each window"""
        return self._decide(self.scores) & ~self.is_silent[:, None]

    @property
    def events(self) -> list[Event]:
        """Neighbouring windows with the same label make one event."""
        return sorted(
            Event(
                float(self.starts[first]),
                float(self.ends[last]),
                self.task.classes[column],
                float(self.scores[first : last + 1, column].max()),
            )
            for column, first, last in zip(*stretches(self.active), strict=True)
        )

    def _decide(self, scores: np.ndarray) -> np.ndarray:
        return self.task.decide(scores, np.array([self.thresholds[n] for n in self.task.classes]))
