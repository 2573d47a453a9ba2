"""YAMNet (Plakal and Ellis): a MobileNet v1 on log-mel bands, trained on AudioSet."""

from collections.abc import Iterator
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from audiotag.features.framing import frames, magnitudes
from audiotag.models.network import Network, Patching

RATE, FRAME, HOP, FFT, BANDS = 16_000, 400, 160, 512, 64
PATCH_FRAMES = 96
# After the first convolution, each block is a depthwise and a pointwise one: (stride, channels).
BLOCKS = (
    (1, 64),
    (2, 128),
    (1, 128),
    (2, 256),
    (1, 256),
    (2, 512),
    *[(1, 512)] * 5,
    (2, 1024),
    (1, 1024),
)


class YamnetBands(nn.Module):
    """(batch, samples) -> (batch, 64, frames). Its constants come from the weights file."""

    window: Tensor
    filterbank: Tensor
    offset: Tensor

    def __init__(self, sr: Literal[16_000] = 16_000) -> None:
        super().__init__()
        self.register_buffer("window", torch.zeros(FRAME))
        self.register_buffer("filterbank", torch.zeros(BANDS, FFT // 2 + 1))
        self.register_buffer("offset", torch.ones(BANDS))

    def forward(self, waveforms: Tensor) -> Tensor:
        framed = F.pad(frames(waveforms, FRAME, HOP, center=False) * self.window, (0, FFT - FRAME))
        spectra = magnitudes(torch.fft.rfft(framed))
        return F.linear(spectra, self.filterbank, self.offset).log().mT


class YamnetBody(nn.ModuleList):
    """The 27 convolutions, with batch norm folded in.

    TensorFlow pads a strided convolution only at the end, and torch's own padding acts as if only
    at the start. So maps and kernels are mirrored in time and frequency, which saves copies.
    """

    def __init__(self) -> None:
        super().__init__([nn.Conv2d(1, 32, 3, stride=2, padding=1)])
        inputs = 32
        for stride, outputs in BLOCKS:
            self.append(nn.Conv2d(inputs, inputs, 3, stride, padding=1, groups=inputs))
            self.append(nn.Conv2d(inputs, outputs, 1))
            inputs = outputs
        self.to(memory_format=torch.channels_last)

    @property
    def blocks(self) -> list[list[nn.Module]]:
        """For fine-tuning, from the input to the output."""
        return [[self[0]], *([self[n], self[n + 1]] for n in range(1, len(self), 2))]

    def maps(self, levels: Tensor) -> Iterator[Tensor]:
        """(batch, frames, bands) -> each convolution's (batch, channels, time, frequency)"""
        maps = levels.flip(1, 2)[..., None].permute(0, 3, 1, 2)
        for convolution in self:
            maps = F.relu6(convolution(maps), inplace=True)
            yield maps


class Yamnet(Network):
    """As its makers trained it. Each patch is padded by itself, so patches share no convolution."""

    ignores_filter_length = True

    def __init__(self, classes: int, clip_frames: int) -> None:
        super().__init__(Patching.side_by_side(PATCH_FRAMES, max(clip_frames, PATCH_FRAMES)))
        self.body, self.output = YamnetBody(), nn.Linear(BLOCKS[-1][1], classes)

    def embed(self, patches: Tensor) -> Tensor:
        for maps in self.body.maps(patches):  # noqa: B007
            pass
        return maps.mean((2, 3))

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.output(embeddings)
