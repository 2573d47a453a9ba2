"""Work on a CPU goes faster in pieces that stay in its cache."""

import torch
from torch import Tensor

CACHE_VALUES = 1_500_000


def cache_sized(tensor: Tensor, values_per_item: int, dim: int = 0) -> tuple[Tensor, ...]:
    """Splits a CPU tensor along `dim` into pieces whose work fits the cache. Others stay whole."""
    if tensor.is_cpu and not torch.compiler.is_exporting():
        return tensor.split(1 + CACHE_VALUES // values_per_item, dim)
    return (tensor,)
