"""Mixup (Zhang et al. 2018): examples are blended, and so are their labels."""

import torch
from torch import Tensor

from audiotag.augment.batch import Augmentation, Batch


def blend(first: Tensor, second: Tensor, shares: Tensor) -> Tensor:
    """Row by row. `shares`, (rows,), is how much of `second` each result has."""
    return first.lerp(second, shares.view(-1, *[1] * (first.ndim - 1)))


class Mixup(Augmentation):
    """As in Pham et al.: keeps the single patches, and adds both mixtures of each pair of them."""

    def forward(self, batch: Batch) -> Batch:
        singles, pairs = batch.singles, batch.singles // 2
        shares = torch.rand(pairs, device=batch.inputs.device)

        def extended(values: Tensor) -> Tensor:
            first, second = values[0 : 2 * pairs : 2], values[1 : 2 * pairs : 2]
            mixtures = blend(second, first, shares), blend(first, second, shares)
            return torch.cat([values[:singles], *mixtures, values[singles:]])

        return batch.replace(extended(batch.inputs), extended(batch.targets))
