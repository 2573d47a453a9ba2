"""Our EER as a torchmetrics metric, for users' own LightningModules."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from audiotag.metrics import METRICS, Judged


class EqualErrorRate(Metric):
    """Per tag. torchmetrics' own EER does not interpolate, so its values differ from DCASE's."""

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
        scores = dim_zero_cat(self.scores)
        truth = dim_zero_cat(self.targets).bool().numpy(force=True)
        judged = Judged(truth, scores.double().numpy(force=True), detected=truth)  # not used
        return torch.tensor(METRICS["eer"].per_class(judged)).float().to(scores.device)
