"""Augmentation that imitates other takes and other microphones, on log spectrograms."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn

from audiotag.features.augment import Fraction
from audiotag.features.front_end import Stream

NEPERS_PER_DB = 0.1151
SHORTEST_CROP = 75  # frames


class Vary(nn.Module):
    """Each patch starts anywhere and wraps round. The other changes are drawn up to their limits.

    Spatial features move with the levels, and along frequency only if they have the same bins.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        task_kind: str,
        takes_any_length: bool,
        stretch: Fraction,
        shift_bins: NonNegativeInt,
        gain_db: NonNegativeFloat,
        tilt_db: NonNegativeFloat,
        mask_fraction: Fraction,
        crop: Annotated[float, Field(gt=0, le=1)] = 1,
        mix_share: Fraction = 0,
    ) -> None:
        super().__init__()
        self.streams, self.kind = streams, task_kind
        self.stretch, self.shift_bins, self.mix_share = stretch, shift_bins, mix_share
        self.gain_db, self.tilt_db, self.mask_fraction = gain_db, tilt_db, mask_fraction
        # A tag may be too brief to be in a crop.
        self.crop = crop if task_kind == "scenes" and takes_any_length else 1

    def forward(self, patches: Tensor) -> Tensor:
        """(patches, frames, bins) -> (patches, frames of a crop, bins)"""
        if not self.training:
            return patches
        count, frames, _ = patches.shape
        device, kept = patches.device, min(frames, max(SHORTEST_CROP, int(self.crop * frames)))
        offsets, speeds = torch.rand(2, count, 1, device=device)
        steps = torch.arange(kept, device=device) * (1 + self.stretch * (2 * speeds - 1))
        rows = (frames * offsets + steps).long() % frames
        rows += frames * torch.arange(count, device=device)[:, None]
        patches = patches.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)
        draws = 2 * torch.rand(5, count, 1, 1, device=device) - 1
        return torch.cat([self._colour(s, x, draws) for s, x in self._by_stream(patches)], dim=2)

    def mix(self, patches: Tensor, targets: Tensor, among: int) -> tuple[Tensor, Tensor]:
        """Of the first `among` patches, `mix_share` each get one from the other end of those.

        Tags sound together, and all count. Scenes are blended, and so are their labels.
        """
        count = round(self.mix_share * among) if self.training else 0
        if not count:
            return patches, targets
        partners = among - 1 - torch.arange(count, device=patches.device)
        first, second = patches[:count], patches[partners]
        if self.kind == "tags":
            mixed = self._together(first, second)
            labels = torch.maximum(targets[:count], targets[partners])
        else:
            shares = 0.5 * torch.rand(count, 1, device=patches.device)
            mixed = first.lerp(second, shares[..., None])
            labels = targets[:count].lerp(targets[partners], shares)
        return torch.cat([mixed, patches[count:]]), torch.cat([labels, targets[count:]])

    def _together(self, first: Tensor, second: Tensor) -> Tensor:
        """Nearly the features of both waveforms added, as the powers of unrelated sounds add."""
        parts = []
        for (stream, a), (_, b) in zip(*map(self._by_stream, (first, second)), strict=True):
            if stream.key == "features":
                share = torch.sigmoid(2 * (b - a))  # of the power, that the second has
                parts.append(torch.maximum(a, b) - 0.5 * torch.maximum(share, 1 - share).log())
            else:
                is_aligned = share.shape == a.shape
                parts.append(a.lerp(b, share if is_aligned else share.mean(2, keepdim=True)))
        return torch.cat(parts, dim=2)

    def _colour(self, stream: Stream, values: Tensor, draws: Tensor) -> Tensor:
        if stream.key != "features" and stream.bins != self.streams[0].bins:
            return values
        shift, gain, tilt, centre, width = draws
        sources = torch.arange(stream.bins, device=values.device)
        sources = sources + (shift * (self.shift_bins + 0.5)).round().long()
        values = values.gather(2, sources.clamp(0, stream.bins - 1).expand_as(values))
        heights = torch.linspace(-1, 1, stream.bins, device=values.device)
        kept = ((heights - centre).abs() >= self.mask_fraction * width.abs()).to(values.dtype)
        if stream.key != "features":
            return values * kept
        colour = NEPERS_PER_DB * (self.gain_db * gain + self.tilt_db * tilt * heights)
        mean = values.mean((1, 2), keepdim=True) + colour.mean(2, keepdim=True)
        return torch.addcmul(mean.lerp(colour, kept), values, kept)

    def _by_stream(self, patches: Tensor) -> list[tuple[Stream, Tensor]]:
        parts = patches.split([stream.bins for stream in self.streams], dim=2)
        return list(zip(self.streams, parts, strict=True))
