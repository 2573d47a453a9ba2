"""The loss that training lowers."""

import torch
from torch import Tensor, nn

from audiotag.augment.batch import Batch
from audiotag.task import Task
from audiotag.training.settings import Recipe


class Objective(nn.Module):
    """Takes the loss patch by patch, and for a bag of its highest scores."""

    class_shares: Tensor  # (classes,): of the training windows

    def __init__(self, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.smoothing, self.balance = task, recipe.label_smoothing, recipe.balance
        self.loss = task.loss
        self.register_buffer("class_shares", torch.ones(len(task.classes)) / len(task.classes))

    def set_class_shares(self, shares: Tensor) -> None:
        self.class_shares.copy_(shares)

    def forward(self, logits: Tensor, batch: Batch) -> Tensor:
        logits, singles = logits.float(), batch.singles
        if not batch.bags:
            return self._of_patches(logits, batch.targets)
        loss = self._of_bags(logits[singles:], batch.targets[singles:], batch)
        if singles:  # a bag counts for as much as a clip of one window
            share = singles / (singles + len(batch.bags) * batch.patches_per_window)
            loss = loss.lerp(self._of_patches(logits[:singles], batch.targets[:singles]), share)
        return loss

    def _of_patches(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits, targets = self.task.adjusted_for_rare_classes(
            logits, targets, self.class_shares, self.smoothing, self.balance
        )
        return self.loss(logits, targets).mean()

    def _of_bags(self, logits: Tensor, targets: Tensor, batch: Batch) -> Tensor:
        per_window = batch.patches_per_window
        windows = self.task.pool_patches(logits.unflatten(0, (-1, per_window)))
        bags = windows.split([patches // per_window for patches in batch.bags])
        scores = torch.stack([bag.amax(0) for bag in bags])
        truth = torch.stack([rows[0] for rows in targets.split(list(batch.bags))])
        return self.loss(self.task.logits(scores), truth).mean()
