"""Mixed precision for layers with their own backward pass, which autocast cannot see into."""

import torch
from torch import Tensor


def compute_dtype(inputs: Tensor) -> torch.dtype:
    """The type in which autocast would multiply matrices here."""
    device = inputs.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else inputs.dtype
