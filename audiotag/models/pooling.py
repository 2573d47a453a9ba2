"""Pooling over positions: (batch, positions, channels) -> (batch, channels)"""

from torch import Tensor, nn


class MeanPooling(nn.Module):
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
