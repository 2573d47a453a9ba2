"""The loss that training lowers."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from audiotag.augment.specaugment import with_mixtures
from audiotag.task import Task
from audiotag.training.data.batches import Batch
from audiotag.training.settings import Recipe


@dataclass(frozen=True)
class Objective:
    task: Task
    recipe: Recipe
    class_shares: Tensor  # (classes,): of the training clips

    def __call__(self, network: Callable[[Tensor], Tensor], batch: Batch) -> tuple[Tensor, int]:
        """The mean loss, and the number of patches behind it."""
        assert isinstance(batch.inputs, Tensor)
        sizes = [len(batch.inputs) - sum(batch.bags), sum(batch.bags)]
        singles, bagged = batch.inputs.split(sizes)
        targets, bag_targets = batch.targets.split(sizes)
        if self.recipe.mixup:
            singles, targets = with_mixtures(singles, targets)
        logits = network(torch.cat([singles, bagged]) if batch.bags else singles).float()
        count = len(singles)
        if not batch.bags:
            return self._of_patches(logits, targets), count
        loss = self._of_bags(logits[count:], bag_targets, batch)
        if count:  # a bag counts for as much as a recording of one clip
            share = count / (count + len(batch.bags) * batch.per_window)
            loss = loss.lerp(self._of_patches(logits[:count], targets), share)
        return loss, len(logits)

    def _of_patches(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.task.kind == "scenes":
            shares = self.class_shares
            # Spread evenly, smoothing would outweigh the true label once a rare scene is balanced.
            targets = targets.lerp(shares, self.recipe.label_smoothing)
            if self.recipe.balance:
                # Told how common each scene is, the network does not learn it (Menon et al. 2021).
                # It must learn that one without clips is unlikely.
                logits = logits + shares.masked_fill(shares == 0, 1).log()
        return self.task.loss(logits, targets)

    def _of_bags(self, logits: Tensor, targets: Tensor, batch: Batch) -> Tensor:
        by_clip = self.task.pool_patches(logits.unflatten(0, (-1, batch.per_window)))
        scores = self.task.pool_recordings(
            by_clip.split([n // batch.per_window for n in batch.bags])
        )
        truth = torch.stack([rows[0] for rows in targets.split(batch.bags)])
        return self.task.loss_of_scores(scores, truth)
