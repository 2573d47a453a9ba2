"""A small residual CNN for a spectrogram of any size."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from audiotag.features.front_end import Stream
from audiotag.models.network import Network, Patching

Share = Annotated[float, Field(ge=0, lt=1)]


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
    """Scores a whole window at once, so a brief sound anywhere in it can decide.

    The arguments' defaults are what model files that lack them were trained with.
    """

    takes_any_length = True
    ignores_filter_length = True

    def __init__(
        self,
        classes: int,
        streams: Sequence[Stream],
        clip_frames: int,
        channels: PositiveInt,
        dropout: Share,
        contrast: bool = False,
        attention: bool = False,
        stack_streams: bool = False,
        mono_share: Share = 0,
    ) -> None:
        super().__init__(Patching.side_by_side(clip_frames, clip_frames))
        sizes = [stream.bins for stream in streams]
        # Streams with the same bins are planes of one image. Others lie one above the other.
        self.planes = len(sizes) if stack_streams and len(set(sizes)) == 1 else 1
        self.mono_bins = sum(stream.bins for stream in streams if stream.key == "features")
        self.contrast, self.mono_share = contrast, mono_share
        self.knows_mono = mono_share > 0
        self.normalise = nn.BatchNorm1d(sum(sizes))
        self.layers = nn.Sequential(
            _convolution(self.planes + (2 if contrast else 1), channels, stride=2),
            _convolution(channels, 2 * channels, stride=2),
            _convolution(2 * channels, 2 * channels),
            _convolution(2 * channels, 4 * channels, stride=2),
            _Residual(4 * channels),
            _convolution(4 * channels, 8 * channels, stride=2),
            _Residual(8 * channels),
        ).to(memory_format=torch.channels_last)
        self.relevance = nn.Linear(8 * channels, 8 * channels) if attention else None
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(16 * channels, classes))

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings)

    def embed(self, patches: Tensor) -> Tensor:
        maps = self.layers(self._image(patches)).mean(2).mT  # (batch, frames, channels)
        if self.relevance:
            salient = (self.relevance(maps).softmax(1) * maps).sum(1)
        else:
            salient = maps.amax(1)
        return torch.cat([maps.mean(1), salient], dim=1)

    def _image(self, patches: Tensor) -> Tensor:
        """(batch, frames, bins) -> (batch, planes, bins of a plane, frames), channels-last"""
        count, _, bins = patches.shape
        if self.training and self.mono_share and bins > self.mono_bins:
            # Spatial features are 0 for mono. This also keeps a place from standing for a class.
            is_stereo = torch.rand(count, 1, 1, device=patches.device) >= self.mono_share
            is_basic = torch.arange(bins, device=patches.device) < self.mono_bins
            patches = patches * (is_stereo | is_basic)
        levels, *cues = self.normalise(patches.mT).chunk(self.planes, dim=1)
        # A convolution cannot otherwise tell a high sound from a low one.
        heights = torch.linspace(-1, 1, levels.shape[1], device=levels.device)[:, None]
        planes = [levels, heights.expand_as(levels), *cues]
        if self.contrast:  # what changes, apart from the microphone and a steady background
            planes.append(2 * (levels - levels.mean(2, keepdim=True)))
        return torch.stack(planes, dim=3).permute(0, 3, 1, 2)
