"""Pooling layers."""

from typing import Any

import torch
from torch import Tensor, nn


class PairwiseMax(nn.Module):
    """`nn.MaxPool2d(size, ceil_mode=True)` for sizes of 1 or 2, in far less memory.

    PyTorch keeps the input and an eight-byte index per output for the backward pass; this keeps
    one byte per pair.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        super().__init__()
        self.axes = [axis for axis, length in enumerate(size, 1) if length == 2]

    def forward(self, maps: Tensor) -> Tensor:
        """(batch, channels, frequency, time), channels-last"""
        maps = maps.permute(0, 2, 3, 1)
        for axis in self.axes:
            if maps.shape[axis] % 2:
                maps = torch.cat([maps, maps.narrow(axis, -1, 1)], axis)
            maps = _LargerOfPair.apply(maps.unflatten(axis, (-1, 2)), axis + 1)
        return maps.permute(0, 3, 1, 2)


class _LargerOfPair(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pairs: Tensor, axis: int) -> Tensor:
        first, second = pairs.unbind(axis)
        if ctx.needs_input_grad[0]:
            ctx.axis = axis
            ctx.save_for_backward(first >= second)
        return torch.maximum(first, second)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (first_won,) = ctx.saved_tensors
        to_first = grad * first_won
        return torch.stack([to_first, grad - to_first], ctx.axis), None


class MeanPooling(nn.Module):
    """(batch, positions, channels) -> (batch, channels)"""

    def __init__(self, channels: int) -> None:
        super().__init__()

    def forward(self, values: Tensor) -> Tensor:
        return values.mean(1)


class AttentionPooling(nn.Module):
    """A mean whose weights each position earns by its own values. It starts as the plain mean."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.relevance = nn.Linear(channels, 1, bias=False)
        nn.init.zeros_(self.relevance.weight)

    def forward(self, values: Tensor) -> Tensor:
        return (self.relevance(values).softmax(1) * values).sum(1)


POOLINGS = {"mean": MeanPooling, "attention": AttentionPooling}
