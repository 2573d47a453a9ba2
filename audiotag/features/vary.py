"""Augmentation that imitates other takes and other microphones, on log spectrograms."""

from collections.abc import Sequence

import torch
from pydantic import NonNegativeFloat, NonNegativeInt
from torch import Tensor, nn

from audiotag.features.augment import Fraction
from audiotag.features.front_end import Stream

NEPERS_PER_DB = 0.1151


class Vary(nn.Module):
    """Each patch starts anywhere and wraps round. The other changes are drawn up to their limits.

    Spatial features only follow the changes in time.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        stretch: Fraction,
        shift_bins: NonNegativeInt,
        gain_db: NonNegativeFloat,
        tilt_db: NonNegativeFloat,
        mask_fraction: Fraction,
    ) -> None:
        super().__init__()
        self.streams, self.stretch, self.shift_bins = streams, stretch, shift_bins
        self.gain_db, self.tilt_db, self.mask_fraction = gain_db, tilt_db, mask_fraction

    def forward(self, patches: Tensor) -> Tensor:
        """(patches, frames, bins) -> the same shape"""
        if not self.training:
            return patches
        count, frames, _ = patches.shape
        offsets, speeds = torch.rand(2, count, 1, device=patches.device)
        steps = torch.arange(frames, device=patches.device) * (1 + self.stretch * (2 * speeds - 1))
        rows = torch.arange(count, device=patches.device)[:, None]
        patches = patches[rows, (frames * offsets + steps).long() % frames]
        parts = zip(self.streams, patches.split([s.bins for s in self.streams], 2), strict=True)
        return torch.cat([self._colour(x) if s.key == "features" else x for s, x in parts], dim=2)

    def _colour(self, levels: Tensor) -> Tensor:
        count, _, bins = levels.shape
        shift, gain, tilt, centre, width = 2 * torch.rand(5, count, 1, 1, device=levels.device) - 1
        sources = (
            torch.arange(bins, device=levels.device) + (shift * (self.shift_bins + 0.5)).round()
        )
        levels = levels.gather(2, sources.long().clamp(0, bins - 1).expand_as(levels))
        heights = torch.linspace(-1, 1, bins, device=levels.device)
        levels = levels + NEPERS_PER_DB * (self.gain_db * gain + self.tilt_db * tilt * heights)
        masked = (heights - centre).abs() < self.mask_fraction * width.abs()
        return torch.where(masked, levels.mean((1, 2), keepdim=True), levels)
