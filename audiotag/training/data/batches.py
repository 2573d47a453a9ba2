"""One epoch's batches, in an order that depends only on the seed and the epoch."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.utils.data import Dataset

from audiotag.training.data.patches import Excerpts
from audiotag.training.settings import Recipe


class Patches(Protocol):
    per_window: int
    targets: Tensor  # on the device where batches are put together

    def take(self, numbers: Tensor) -> tuple[Tensor | Excerpts, Tensor]: ...


class Batch(NamedTuple):
    inputs: Tensor | Excerpts  # single patches, then those of each bag
    targets: Tensor  # (patches, classes)
    weight: float  # makes unequal pieces of an accumulated batch add up to its mean loss
    bags: list[int]  # the patches in each
    per_window: int


class Epoch(Dataset[Batch]):
    """Draws each example, a single patch or a bag, once; or as often as `recipe.min_steps` needs.

    Each batch is shared among `processes`, and each share comes in `pieces` parts, for gradient
    accumulation. So the batch size is the recipe's, however the work is divided.
    """

    def __init__(
        self,
        patches: Patches,
        singles: Tensor,
        bags: Sequence[Tensor],
        recipe: Recipe,
        pieces: int,
        seed: int,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        self.patches, self.singles, self.bags = patches, singles, bags
        # Mixup doubles the single patches, and needs their pairs to stay in one piece.
        self.unit = 2 if recipe.mixup else 1
        sizes = torch.tensor([self.unit] * len(singles) + [len(bag) for bag in bags])
        total = int(sizes.sum())
        rounds = max(1, math.ceil(recipe.least_examples(total, patches.targets.shape[1]) / total))
        generator = torch.Generator().manual_seed(seed)
        order = torch.cat([torch.randperm(len(sizes), generator=generator) for _ in range(rounds)])
        steps = (sizes[order].cumsum(0) - sizes[order]) // recipe.batch_size
        self.pieces: list[tuple[Tensor, float]] = []
        for batch in order.split(steps.unique_consecutive(return_counts=True)[1].tolist()):
            self.pieces += self._cut(batch, pieces * processes)[rank::processes]

    def _cut(self, batch: Tensor, pieces: int) -> list[tuple[Tensor, float]]:
        if pieces == 1:
            return [(batch, 1.0)]
        units = math.ceil(len(batch) / self.unit)
        parts = batch.tensor_split([self.unit * -(-units * n // pieces) for n in range(1, pieces)])
        shares = []
        for part in parts:
            singles = int((part < len(self.singles)).sum())
            mixtures = singles // 2 * 2 * (self.unit - 1)
            shares.append(singles + mixtures + (len(part) - singles) * self.patches.per_window)
        # Every process takes every step, if only with a piece that counts for nothing.
        return [
            (part if share else batch[:1], pieces * share / sum(shares))
            for part, share in zip(parts, shares, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: int) -> Batch:
        examples, weight = self.pieces[index]
        is_single = examples < len(self.singles)
        bags = [self.bags[n - len(self.singles)] for n in examples[~is_single].tolist()]
        numbers = torch.cat([self.singles[examples[is_single]], *bags])
        return Batch(
            *self.patches.take(numbers), weight, [*map(len, bags)], self.patches.per_window
        )
