"""CNN10 of Kong et al. 2020 (PANNs), plugged into audiotag as a user would do it."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from audiotag.models.layers.maps import Dropout
from audiotag.models.network import Network, Patching

CHANNELS = (1, 64, 128, 256, 512)


class CNN10(Network):
    """Its layers are declared in the order of autrainer's, so weights can be copied in turn."""

    def __init__(self, classes: int, clip_frames: int) -> None:
        super().__init__(Patching.side_by_side(clip_frames, clip_frames))
        self.normalise = nn.BatchNorm1d(64)
        self.blocks = nn.Sequential(*(_Block(*sizes) for sizes in pairwise(CHANNELS)))
        self.head = nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, classes))
        self.to(memory_format=torch.channels_last)

    def forward(self, patches: Tensor) -> Tensor:
        image = self.normalise(patches.mT).mT.contiguous()[..., None].permute(0, 3, 1, 2)
        frames = self.blocks(image).mean(3)  # (batch, channels, time)
        return self.head(frames.amax(2) + frames.mean(2))


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            nn.Conv2d(size, outputs, 3, padding=1, bias=False) for size in (inputs, outputs)
        )
        self.norms = nn.ModuleList(nn.BatchNorm2d(outputs) for _ in range(2))
        self.end = nn.Sequential(nn.AvgPool2d(2), Dropout(0.2))

    def forward(self, maps: Tensor) -> Tensor:
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            maps = norm(convolution(maps)).relu_()
        return self.end(maps)
