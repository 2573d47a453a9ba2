"""A recording's scores over time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from audiotag.detection.thresholds import stretches
from audiotag.task import Task

# The likeliest scene is unsure unless it gets a third of the way from chance to certainty.
SURE_SHARE = 1 / 3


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
    starts: np.ndarray  # (clips,), in seconds
    ends: np.ndarray
    scores: np.ndarray  # (clips, classes)
    embeddings: np.ndarray  # (clips, values); without values unless they were asked for
    is_silent: np.ndarray  # (clips,); such a clip gets no label, whatever its scores are
    notes: tuple[str, ...] = ()  # what was unusual about reading the file

    @property
    def overall(self) -> dict[str, float]:
        """Each class's score for the whole recording."""
        return self._pooled(self.scores)

    def _pooled(self, scores: np.ndarray) -> dict[str, float]:
        pooled = self.task.pool_windows(torch.from_numpy(scores))
        return dict(zip(self.task.classes, pooled.tolist(), strict=True))

    @property
    def labels(self) -> list[str]:
        """The tags that reach their thresholds, the surest first; or the one scene."""
        if self.is_silent.all():
            return []
        scores = self._pooled(self.scores[~self.is_silent])
        ranked = sorted(scores, key=lambda name: -scores[name])
        if self.task.kind == "scenes":
            return ranked[:1]
        return [name for name in ranked if scores[name] >= self.thresholds[name]]

    @property
    def is_unsure(self) -> bool:
        """A scene is always chosen, also for a sound that is like none of them."""
        if self.task.kind == "tags" or self.is_silent.all():
            return False
        chance, best = 1 / len(self.task.classes), self.scores[~self.is_silent].mean(0).max()
        return bool(best < chance + SURE_SHARE * (1 - chance))

    @property
    def events(self) -> list[Event]:
        """Neighbouring clips with the same label make one event."""
        active = self.scores >= np.array([self.thresholds[name] for name in self.task.classes])
        if self.task.kind == "scenes":
            active = self.scores.argmax(1)[:, None] == np.arange(len(self.task.classes))
        active &= ~self.is_silent[:, None]
        return sorted(
            Event(
                float(self.starts[first]),
                float(self.ends[last]),
                name,
                float(self.scores[first : last + 1, column].max()),
            )
            for column, name in enumerate(self.task.classes)
            for first, last in stretches(active[:, column])
        )
