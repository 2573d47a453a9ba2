"""The convolutional gated recurrent network of Xu et al. 2017 (arXiv 1702.07787)."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from audiotag.errors import UserError
from audiotag.features.front_end import Stream
from audiotag.models.layers.frame_cnn import FrameCNN
from audiotag.models.layers.gru import BiGRU
from audiotag.models.network import Network, Patching


class CGRNN(Network):
    def __init__(
        self,
        classes: int,
        streams: Sequence[Stream],
        filters: PositiveInt,
        gru_units: PositiveInt,
        gru_layers: PositiveInt,
        dense_units: PositiveInt,
        dropout: Annotated[float, Field(ge=0, lt=1)],
        patch_frames: PositiveInt,
        train_hop: PositiveInt,
        valid_hop: PositiveInt,
        score_hop: PositiveInt,
    ) -> None:
        super().__init__(Patching(patch_frames, train_hop, valid_hop, score_hop))
        self.stream_sizes = [stream.bins for stream in streams]
        self.frame_cnns = nn.ModuleList(FrameCNN(filters, _filter_length(s)) for s in streams)
        self.recurrent = BiGRU(filters * len(streams), gru_units, gru_layers)
        self.head = nn.Sequential(
            nn.Linear(2 * gru_units, dense_units),
            nn.ReLU(),
            nn.Dropout(dropout),
            nn.Linear(dense_units, classes),
        )

    def forward(self, patches: Tensor) -> Tensor:
        return self.slide(patches, hop=1)[:, 0]

    def embed(self, patches: Tensor) -> Tensor:
        return self.slide_with_embeddings(patches, hop=1)[1][:, 0]

    def slide(self, features: Tensor, hop: int) -> Tensor:
        return self.slide_with_embeddings(features, hop)[0]

    def slide_with_embeddings(self, features: Tensor, hop: int) -> tuple[Tensor, Tensor]:
        # A frame is encoded by itself, so overlapping patches can share the result.
        streams = zip(self.frame_cnns, features.split(self.stream_sizes, dim=2), strict=True)
        encoded = torch.cat([cnn(stream) for cnn, stream in streams], dim=2)

        def as_sequences(frames: Tensor) -> Tensor:
            """(windows, frames, values) -> (patch frames, patches of all windows, values)"""
            if frames.shape[1] > self.patching.frames:
                frames = self.patching.cut(frames, hop).flatten(0, 1)
            return frames.transpose(0, 1)

        ahead, back = self.recurrent(encoded, as_sequences).chunk(2, dim=2)
        embeddings = self.head[:-1](torch.cat([ahead[-1], back[0]], dim=1))
        by_window = (features.shape[0], -1)
        return self.head[-1](embeddings).unflatten(0, by_window), embeddings.unflatten(0, by_window)


def _filter_length(stream: Stream) -> int:
    # The paper's filters span about three quarters of a frame.
    length = stream.filter_length or max(1, 3 * stream.bins // 4)
    if length > stream.bins:
        raise UserError(
            f"CGRNN's filters ({stream.key}.filter_length={length}) are longer than a frame of "
            f"{stream.key}, which has {stream.bins} values. Lower {stream.key}.filter_length."
        )
    return length
