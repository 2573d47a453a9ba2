"""One epoch's batches, in an order that depends only on the seed and the epoch."""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor
from torch.utils.data import Dataset

from audiotag.training.patches import Excerpts


class Examples(Protocol):
    def __len__(self) -> int: ...

    def take(self, numbers: Tensor) -> tuple[Tensor | Excerpts, Tensor]: ...


class Batch(NamedTuple):
    inputs: Tensor | Excerpts
    targets: Tensor  # (examples, classes)
    weight: float  # makes unequal pieces of an accumulated batch add up to its mean loss


class Epoch(Dataset[Batch]):
    """Draws every example once. Each batch comes in `pieces` parts, for gradient accumulation."""

    def __init__(self, examples: Examples, batch_size: int, pieces: int, seed: int) -> None:
        self.examples = examples
        order = torch.randperm(len(examples), generator=torch.Generator().manual_seed(seed))
        self.pieces = [
            (piece, pieces * len(piece) / len(batch))
            for batch in order.split(batch_size)
            for piece in batch.tensor_split(pieces)
            if len(piece)
        ]

    def __len__(self) -> int:
        return len(self.pieces)

    def __getitem__(self, index: int) -> Batch:
        numbers, weight = self.pieces[index]
        return Batch(*self.examples.take(numbers), weight)
