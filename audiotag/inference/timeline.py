"""A recording's scores over time."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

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
    starts: np.ndarray  # (clips,), in seconds
    ends: np.ndarray
    scores: np.ndarray  # (clips, classes)
    embeddings: np.ndarray  # (clips, values); without values unless they were asked for

    @property
    def overall(self) -> dict[str, float]:
        """Each class's score for the whole recording."""
        pooled = self.task.pool_clips(torch.from_numpy(self.scores))
        return dict(zip(self.task.classes, pooled.tolist(), strict=True))

    @property
    def labels(self) -> list[str]:
        """The tags that reach their thresholds, the surest first; or the one scene."""
        scores = self.overall
        ranked = sorted(scores, key=lambda name: -scores[name])
        if self.task.kind == "scenes":
            return ranked[:1]
        return [name for name in ranked if scores[name] >= self.thresholds[name]]

    @property
    def events(self) -> list[Event]:
        """Neighbouring clips with the same label make one event."""
        active = self.scores >= np.array(list(self.thresholds.values()))
        if self.task.kind == "scenes":
            active = self.scores.argmax(1)[:, None] == np.arange(len(self.task.classes))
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
