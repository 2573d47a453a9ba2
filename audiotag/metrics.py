"""Metrics per class. A class that a split cannot judge is NaN, and is left out of the mean."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.functional.classification import (
    binary_auroc,
    binary_average_precision,
    binary_roc,
)
from torchmetrics.utilities import dim_zero_cat

from audiotag.task import Task


class EqualErrorRate(Metric):
    """Per tag, where the ROC curve crosses FPR = FNR, interpolated as in DCASE 2016 Task 4.

    torchmetrics' own EER takes the nearest point of the curve, so its values differ.
    """

    higher_is_better = False
    full_state_update = False
    scores: list[Tensor]
    targets: list[Tensor]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("scores", default=[], dist_reduce_fx="cat")
        self.add_state("targets", default=[], dist_reduce_fx="cat")

    def update(self, scores: Tensor, targets: Tensor) -> None:
        """Both (clips, tags). Scores may be on any scale."""
        self.scores.append(scores)
        self.targets.append(targets)

    def compute(self) -> Tensor:
        """(tags,)"""
        return _per_class(_binary_eer, dim_zero_cat(self.scores), dim_zero_cat(self.targets))


def _binary_eer(scores: Tensor, targets: Tensor) -> Tensor:
    false_positives, true_positives, _ = binary_roc(scores, targets)
    gap = false_positives + true_positives - 1  # FPR - FNR, which rises from -1 to 1
    after = int((gap < 0).sum())
    before = after - 1
    weight = gap[before] / (gap[before] - gap[after])
    return torch.lerp(false_positives[before], false_positives[after], weight)


def _per_class(
    metric: Callable[[Tensor, Tensor], Tensor], scores: Tensor, targets: Tensor
) -> Tensor:
    values = torch.full((scores.shape[1],), torch.nan, device=scores.device)
    for index, (column, truth) in enumerate(zip(scores.T, targets.T, strict=True)):
        if truth.any() and not truth.all():
            # torchmetrics takes scores outside [0, 1] for logits, and its sigmoid would tie them.
            ranks = column.unique(return_inverse=True)[1]
            values[index] = metric(ranks / len(column), truth.long())
    return values


def task_metric(task: Task, scores: Tensor, targets: Tensor) -> Tensor:
    """EER for tags, accuracy for scenes: (clips, classes) -> (classes,)"""
    if task.kind == "tags":
        metric = EqualErrorRate()
        metric.update(scores, targets)
        return metric.compute().reshape(-1)  # torchmetrics squeezes a single tag
    return confusion(scores, targets).diagonal() / targets.sum(0)


def confusion(scores: Tensor, targets: Tensor) -> Tensor:
    """Counts of single-label clips, shaped (true class, chosen class)."""
    classes = scores.shape[1]
    pairs = targets.argmax(1) * classes + scores.argmax(1)
    return pairs.bincount(minlength=classes**2).view(classes, classes)


def all_metrics(task: Task, scores: Tensor, targets: Tensor) -> dict[str, Tensor]:
    """The task's own metric, then average precision and the area under the ROC curve."""
    return {
        task.metric: task_metric(task, scores, targets),
        "ap": _per_class(binary_average_precision, scores, targets),
        "auc": _per_class(binary_auroc, scores, targets),
    }
