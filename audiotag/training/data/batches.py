"""Each epoch's batches, in an order that depends only on the seed and the epoch."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from pytorch_lightning import LightningModule, Trainer
from torch import Tensor
from torch.utils.data import Dataset, DistributedSampler

from audiotag.augment.batch import Batch
from audiotag.training.data.weak_labels import Bags
from audiotag.training.distributed import Processes
from audiotag.training.settings import Recipe


def epoch_seed(seed: int, epoch: int) -> int:
    """Each epoch starts its own random numbers, so a resumed run repeats an uninterrupted one."""
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])


class Piece(NamedTuple):
    """The part of a batch that one process works on at once."""

    patches: np.ndarray  # their numbers: single ones, then those of each bag
    bags: tuple[int, ...]
    weight: float


class Patches(Protocol):
    per_window: int
    targets: Tensor  # on the device where batches are put together

    def take(self, numbers: Tensor) -> Batch: ...


class Batches(Dataset[Batch]):
    def __init__(self, patches: Patches) -> None:
        self.patches = patches

    def __getitem__(self, piece: Piece) -> Batch:
        batch = self.patches.take(torch.from_numpy(piece.patches))
        per_window = self.patches.per_window
        return batch._replace(bags=piece.bags, patches_per_window=per_window, weight=piece.weight)


class EpochSampler(DistributedSampler[Piece]):
    """Draws each example, a single patch or a bag, once; or as often as `recipe.min_steps` needs.

    Each batch is shared among the trainer's processes, and each share is cut into pieces for
    gradient accumulation. So the batch size is the recipe's, however the work is divided.
    Being a DistributedSampler, it is not replaced by Lightning.
    """

    def __init__(
        self,
        bags: Bags,
        draw_bags: Callable[[int], Sequence[Tensor]],
        recipe: Recipe,
        seed: int,
        trainer: Trainer | None,
        module: LightningModule | None = None,
        pieces: int = 1,
    ) -> None:
        self.module = module
        processes = Processes.of(trainer)
        super().__init__(range(1), processes.size, processes.rank, seed=seed)  # type: ignore[arg-type]
        self.bags, self.draw_bags, self.trainer = bags, draw_bags, trainer
        self.pieces = pieces
        self.batch_size = recipe.batch_size
        # Mixup doubles the single patches, and needs each pair to stay in one piece.
        self.unit = 2 if recipe.mixup else 1
        self.sizes = torch.tensor([self.unit] * len(bags.singles) + bags.largest_sizes)
        total = int(self.sizes.sum())
        wanted = recipe.least_examples(total, len(bags.task.classes))
        self.rounds = max(1, math.ceil(wanted / total))
        # The same in every epoch, which Lightning and its schedulers rely on.
        steps = math.ceil(self.rounds * total / self.batch_size)
        self.steps = min(steps, self.rounds * len(self.sizes))

    def attach(self, trainer: Trainer) -> bool:
        """Gives whether it was made for this trainer's module and processes."""
        self.trainer = trainer
        return trainer.lightning_module is self.module and trainer.world_size == self.num_replicas

    def __len__(self) -> int:
        return self.steps * self.pieces

    def __iter__(self) -> Iterator[Piece]:
        # Lightning may start a loader's workers before it calls `set_epoch`.
        epoch = self.trainer.current_epoch if self.trainer else self.epoch
        singles, bags = self.bags.singles, self.draw_bags(epoch)
        for batch in self._batches(epoch):
            for examples, weight in self._cut(batch)[self.rank :: self.num_replicas]:
                is_single = examples < len(singles)
                chosen = [bags[number - len(singles)] for number in examples[~is_single].tolist()]
                numbers = torch.cat([singles[examples[is_single]], *chosen])
                yield Piece(numbers.numpy(), tuple(map(len, chosen)), weight)

    def _batches(self, epoch: int) -> Sequence[Tensor]:
        generator = torch.Generator().manual_seed(epoch_seed(self.seed, epoch))
        rounds = [torch.randperm(len(self.sizes), generator=generator) for _ in range(self.rounds)]
        order = torch.cat(rounds)
        starts = self.sizes[order].cumsum(0) - self.sizes[order]
        steps = torch.arange(1, self.steps)
        firsts = torch.searchsorted(starts, steps * self.batch_size)
        # A large bag could leave a step without an example, so the bounds move to prevent that.
        spare = (firsts - steps).cummax(0).values.clamp(0, len(order) - self.steps)
        return order.tensor_split(steps + spare)

    def _cut(self, batch: Tensor) -> list[tuple[Tensor, float]]:
        """A piece for each process and each step of accumulation, with its weight in the loss."""
        count = self.pieces * self.num_replicas
        if count == 1:
            return [(batch, 1.0)]
        units = math.ceil(len(batch) / self.unit)
        bounds = [self.unit * math.ceil(units * number / count) for number in range(1, count)]
        pieces = batch.tensor_split(bounds)
        shares = []
        for piece in pieces:
            singles = int((piece < len(self.bags.singles)).sum())
            mixtures = singles // 2 * 2 * (self.unit - 1)
            shares.append(singles + mixtures + (len(piece) - singles) * self.bags.per_window)
        # Every process must take every step, so an empty piece gets an example with no weight.
        return [
            (piece if share else batch[:1], count * share / sum(shares))
            for piece, share in zip(pieces, shares, strict=True)
        ]


def with_workers(count: int) -> dict[str, Any]:
    """A loader's arguments. Python's default way to start them would import torch each epoch."""
    forks = count > 0 and sys.platform == "linux"
    return {"num_workers": count, "multiprocessing_context": "fork" if forks else None}
