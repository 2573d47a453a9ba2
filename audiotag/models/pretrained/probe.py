"""A linear classifier on a frozen encoder's embeddings."""

from collections.abc import Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from audiotag.features.front_end import Stream
from audiotag.models.network import Network, Patching


class Probe(Network):
    """`name` and `weights` are the encoder's. The front end reads them from here."""

    ignores_filter_length = True
    needs_encoder = True

    def __init__(
        self,
        classes: int,
        streams: Sequence[Stream],
        clip_frames: int,
        name: str,
        dropout: Annotated[float, Field(ge=0, lt=1)],
        weights: str | None = None,
    ) -> None:
        super().__init__(Patching.side_by_side(clip_frames, clip_frames))
        values = sum(stream.bins for stream in streams)
        self.standardise = nn.BatchNorm1d(values, affine=False)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(values, classes))

    def stored_arguments(self) -> dict[str, Any]:
        return {"weights": None}

    @torch.no_grad()
    def set_linear_map(
        self, mean: Tensor, deviation: Tensor, weights: Tensor, bias: Tensor
    ) -> None:
        """Makes the logits `(values - mean) @ weights + bias`. Training can go on from there."""
        self.standardise.running_mean.copy_(mean)  # type: ignore[union-attr]
        self.standardise.running_var.copy_(deviation.square())  # type: ignore[union-attr]
        linear: Any = self.head[1]
        linear.weight.copy_(weights.T * (deviation.square() + self.standardise.eps).sqrt())
        linear.bias.copy_(bias)

    def embed(self, patches: Tensor) -> Tensor:
        # One example has no spread to standardise by.
        self.standardise.train(self.training and len(patches) > 1)
        return self.standardise(patches.mean(1))

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings)
