"""The problem, stated once: output size, loss, activation and metric follow from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F


@dataclass(frozen=True)
class Task:
    classes: tuple[str, ...]
    kind: Literal["tags", "scenes"]  # any number of labels a clip, or exactly one
    clip_seconds: float

    @property
    def metric(self) -> str:
        return "eer" if self.kind == "tags" else "accuracy"

    def error(self, score: float) -> float:
        """The metric turned so that lower is better."""
        return score if self.kind == "tags" else 1 - score

    def targets(
        self, labels: Iterable[Iterable[str]], dtype: torch.dtype = torch.float32
    ) -> Tensor:
        """Each clip's labels -> (clips, classes) of 0 and 1"""
        labels = list(labels)
        columns = {name: column for column, name in enumerate(self.classes)}
        targets = np.zeros((len(labels), len(columns)), bool)
        for row, names in enumerate(labels):
            targets[row, [columns[name] for name in names]] = 1
        return torch.from_numpy(targets).to(dtype)

    def loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        """Both (examples, classes); targets may be soft."""
        if self.kind == "tags":
            return F.binary_cross_entropy_with_logits(logits.float(), targets)
        return F.cross_entropy(logits.float(), targets)

    def loss_of_scores(self, scores: Tensor, targets: Tensor) -> Tensor:
        """The same loss for probabilities, such as a clip's mean over its patches."""
        scores = scores.clamp(1e-7, 1 - 1e-7)
        return self.loss(scores.logit() if self.kind == "tags" else scores.log(), targets)

    def pool_patches(self, logits: Tensor) -> Tensor:
        """(clips, patches, classes) -> the mean of each clip's probabilities, (clips, classes)"""
        return (logits.sigmoid() if self.kind == "tags" else logits.softmax(2)).mean(1)

    def pool_windows(self, scores: Tensor) -> Tensor:
        """(clips, classes) -> (classes,). A tag may sound anywhere; a scene lasts throughout."""
        return scores.amax(0) if self.kind == "tags" else scores.mean(0)

    def pool_recordings(self, recordings: Iterable[Tensor]) -> Tensor:
        """(clips, classes) for each recording -> (recordings, classes)"""
        rows = list(map(self.pool_windows, recordings))
        return torch.stack(rows) if rows else torch.empty(0, len(self.classes))
