"""One epoch's batches, in an order that depends only on the seed and the epoch."""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.utils.data import Dataset

from audiotag.training.patches import Excerpts
from audiotag.training.settings import Recipe


class Examples(Protocol):
    def __len__(self) -> int: ...

    def take(self, numbers: Tensor) -> tuple[Tensor | Excerpts, Tensor]: ...


class Batch(NamedTuple):
    inputs: Tensor | Excerpts
    targets: Tensor  # (examples, classes)
    weight: float  # makes unequal pieces of an accumulated batch add up to its mean loss


class Epoch(Dataset[Batch]):
    """Draws every example once.

    Each batch is shared among `processes`, and each share comes in `pieces` parts, for gradient
    accumulation. So the batch size is the recipe's, however the work is divided.
    """

    def __init__(
        self,
        examples: Examples,
        recipe: Recipe,
        pieces: int,
        seed: int,
        rank: int = 0,
        processes: int = 1,
    ) -> None:
        pieces *= processes
        self.examples = examples
        order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(seed))
        # Mixup doubles a batch, and needs its pairs to stay in one piece.
        unit = 2 if recipe.mixup else 1
        self.pieces: list[tuple[Tensor, float]] = []
        for batch in order.split(recipe.batch_size // unit):
            units = math.ceil(len(batch) / unit)
            cuts = [unit * math.ceil(units * index / pieces) for index in range(1, pieces)]
            parts = [part for part in batch.tensor_split(cuts) if len(part)]
            sizes = [len(part) + (len(part) // 2 * 2 if recipe.mixup else 0) for part in parts]
            weights = [pieces * size / sum(sizes) for size in sizes]
            self.pieces += zip(parts, weights, strict=True)
        # Every process must take part in the last step, if only with a piece that counts nothing.
        self.pieces += [(self.pieces[-1][0], 0.0)] * (-len(self.pieces) % processes)
        self.pieces = self.pieces[rank::processes]

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: int) -> Batch:
        numbers, weight = self.pieces[index]
        return Batch(*self.examples.take(numbers), weight)
