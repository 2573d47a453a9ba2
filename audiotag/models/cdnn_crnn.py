"""The two-stage CDNN-CRNN of Pham et al. 2019 (DCASE 2019 technical report, Task 1A)."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional as F

from audiotag.features.front_end import Stream
from audiotag.models.layers.gru import BiGRU
from audiotag.models.layers.maps import BatchNorm, Dropout, FirstConvolution, Image
from audiotag.models.layers.pooling import POOLINGS, PairwiseMax
from audiotag.models.network import Patching, TwoStageNetwork

# Channels, kernel size, convolutions and dropout of each block.
BLOCKS = ((32, 9, 1, 0.1), (64, 7, 1, 0.1), (128, 5, 2, 0.2), (256, 3, 2, 0.2))
CDNN_UNITS, GRU_UNITS = (512, 1024, 256), 128
PRE_DNN_UNITS, POS_DNN_UNITS = (1024,), (1024, 2048, 2048)
DENSE_DROPOUT = 0.2


class CDNNCRNN(TwoStageNetwork):
    ignores_filter_length = True

    def __init__(
        self,
        classes: int,
        streams: Sequence[Stream],
        clip_frames: int,
        branches: Annotated[list[Literal["cdnn", "crnn"]], Field(min_length=1)],
        width: PositiveFloat,
        pooling: Literal["mean", "attention"],
        patch_frames: PositiveInt,
    ) -> None:
        super().__init__(Patching.side_by_side(patch_frames, clip_frames))
        self.stream_sizes = [stream.bins for stream in streams]
        self.input_norms = nn.ModuleList(nn.BatchNorm2d(1) for _ in streams)
        kinds: dict[str, type[CDNN | CRNN]] = {"cdnn": CDNN, "crnn": CRNN}
        built: dict[str, CDNN | CRNN] = {
            name: kinds[name](len(streams), width, pooling) for name in kinds if name in branches
        }
        self.branches = nn.ModuleDict(built)
        size = sum(branch.size for branch in built.values())
        self.first_head = _head(size, _scaled(PRE_DNN_UNITS, width), classes)
        self.second_head = _head(size, _scaled(POS_DNN_UNITS, width), classes)

    def embed(self, patches: Tensor) -> Tensor:
        return self.current_head[:-1](self.encode(patches))

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.current_head[-1](embeddings)

    def encode(self, patches: Tensor) -> Tensor:
        streams = zip(self.input_norms, patches.split(self.stream_sizes, dim=2), strict=True)
        images = [Image.normalised(stream, norm) for norm, stream in streams]
        return torch.cat([branch(images) for branch in self.branches.values()], dim=1)


class CDNN(nn.Module):
    """A CNN-G per spectrogram, summed, then dense layers."""

    def __init__(self, streams: int, width: float, pooling: str) -> None:
        super().__init__()
        self.cnns = nn.ModuleList(CNN(width, pool=(2, 2)) for _ in range(streams))
        channels, *units = _scaled([BLOCKS[-1][0], *CDNN_UNITS], width)
        self.poolings = nn.ModuleList(POOLINGS[pooling](channels) for _ in range(streams))
        self.dropout = nn.Dropout(BLOCKS[-1][3])
        self.dense = _dense([channels, *units])
        self.size = units[-1]

    def forward(self, images: Sequence[Image]) -> Tensor:
        """-> (batch, size)"""
        pooled = [
            self.dropout(pooling(cnn(image).flatten(2).mT))
            for cnn, pooling, image in zip(self.cnns, self.poolings, images, strict=True)
        ]
        return self.dense(torch.stack(pooled).sum(0))


class CRNN(nn.Module):
    """A CNN-T per spectrogram, summed, then a bidirectional GRU over time."""

    def __init__(self, streams: int, width: float, pooling: str) -> None:
        super().__init__()
        self.cnns = nn.ModuleList(CNN(width, pool=(2, 1)) for _ in range(streams))
        channels, units = _scaled([BLOCKS[-1][0], GRU_UNITS], width)
        self.dropout = nn.Dropout(BLOCKS[-1][3])
        self.recurrent = BiGRU(channels, units, layers=1)
        self.size = 2 * units
        self.pooling = POOLINGS[pooling](self.size)

    def forward(self, images: Sequence[Image]) -> Tensor:
        """-> (batch, size)"""
        sequences = [
            self.dropout(_mean_over_frequency(cnn(image)))
            for cnn, image in zip(self.cnns, images, strict=True)
        ]
        return self.pooling(self.recurrent(torch.stack(sequences).sum(0)).transpose(0, 1))


class CNN(nn.Sequential):
    """The four blocks. The last one's pooling and dropout are left to the branch."""

    def __init__(self, width: float, pool: tuple[int, int]) -> None:
        super().__init__()
        inputs = 1
        for number, (channels, kernel, convolutions, dropout) in enumerate(BLOCKS, 1):
            (outputs,) = _scaled([channels], width)
            block = nn.Sequential()
            for _ in range(convolutions):
                kind = FirstConvolution if number == 1 else nn.Conv2d
                block.append(kind(inputs, outputs, kernel, padding=kernel // 2))
                block.append(nn.ReLU(inplace=True))
                inputs = outputs
            block.append(BatchNorm(outputs))
            if number < len(BLOCKS):
                block.extend(nn.Sequential(PairwiseMax(pool), Dropout(dropout)))
            self.append(block)
        self.to(memory_format=torch.channels_last)


def _mean_over_frequency(maps: Tensor) -> Tensor:
    """(batch, channels, frequency, time) -> (batch, time, channels)

    Unlike `mean`, pooling hands back a channels-last gradient, which batch norm needs to be fast.
    """
    return F.avg_pool2d(maps, (maps.shape[2], 1)).flatten(2).mT


def _scaled(sizes: Sequence[int], width: float) -> list[int]:
    return [max(1, round(size * width)) for size in sizes]


def _dense(sizes: Sequence[int]) -> nn.Sequential:
    layers = nn.Sequential()
    for inputs, outputs in pairwise(sizes):
        layers += nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU(), nn.Dropout(DENSE_DROPOUT))
    return layers


def _head(inputs: int, units: Sequence[int], classes: int) -> nn.Sequential:
    return _dense([inputs, *units]).append(nn.Linear(units[-1], classes))
