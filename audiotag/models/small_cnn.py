"""A small residual CNN for a spectrogram of any size."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from audiotag.features.front_end import Stream
from audiotag.models.network import Network, Patching


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(*(_convolution(channels, channels) for _ in range(2)))

    def forward(self, maps: Tensor) -> Tensor:
        return maps + self.layers(maps)


class SmallCNN(Network):
    """Hears a whole clip at once, so a brief sound anywhere in it can decide the score."""

    def __init__(
        self,
        classes: int,
        streams: Sequence[Stream],
        clip_frames: int,
        channels: PositiveInt,
        dropout: Annotated[float, Field(ge=0, lt=1)],
    ) -> None:
        super().__init__(Patching.side_by_side(clip_frames, clip_frames))
        self.normalise = nn.BatchNorm1d(sum(stream.bins for stream in streams))
        self.layers = nn.Sequential(
            _convolution(2, channels, stride=2),
            _convolution(channels, 2 * channels, stride=2),
            _convolution(2 * channels, 2 * channels),
            _convolution(2 * channels, 4 * channels, stride=2),
            _Residual(4 * channels),
            _convolution(4 * channels, 8 * channels, stride=2),
            _Residual(8 * channels),
        ).to(memory_format=torch.channels_last)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(16 * channels, classes))

    def forward(self, patches: Tensor) -> Tensor:
        levels = self.normalise(patches.mT)  # (batch, bins, frames)
        # A convolution cannot otherwise tell a high sound from a low one.
        heights = torch.linspace(-1, 1, levels.shape[1], device=levels.device)[:, None]
        planes = torch.stack([levels, heights.expand_as(levels)], dim=3).permute(0, 3, 1, 2)
        maps = self.layers(planes).mean(2)  # (batch, channels, frames)
        return self.head(torch.cat([maps.mean(2), maps.amax(2)], dim=1))
