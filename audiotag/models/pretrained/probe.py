"""A linear classifier on a frozen encoder's embeddings."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field
from torch import Tensor, nn

from audiotag.features.front_end import Stream
from audiotag.models.network import Network, Patching


class Probe(Network):
    """`name` is the encoder's, which the front end reads from this part of the config."""

    ignores_filter_length = True
    needs_encoder = True

    def __init__(
        self,
        classes: int,
        streams: Sequence[Stream],
        clip_frames: int,
        name: str,
        dropout: Annotated[float, Field(ge=0, lt=1)],
    ) -> None:
        super().__init__(Patching.side_by_side(clip_frames, clip_frames))
        values = sum(stream.bins for stream in streams)
        self.standardise = nn.BatchNorm1d(values, affine=False)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(values, classes))

    def embed(self, patches: Tensor) -> Tensor:
        # One example has no spread to standardise by.
        self.standardise.train(self.training and len(patches) > 1)
        return self.standardise(patches.mean(1))

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings)
