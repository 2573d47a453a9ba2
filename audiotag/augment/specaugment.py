"""SpecAugment (Park et al. 2019), with torchaudio's masks."""

from collections.abc import Sequence

import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn

from audiotag.augment.batch import Fraction
from audiotag.errors import UserError
from audiotag.features.front_end import Stream


class SpecAugment(nn.Module):
    """Replaces random runs of frames, and of each stream's bins, by the stream's mean in the patch.

    A mask's length is drawn up to the given fraction of the axis, anew for every patch.
    """

    def __init__(
        self,
        streams: Sequence[Stream],
        patch_frames: int,
        time_masks: NonNegativeInt,
        time_fraction: Fraction,
        frequency_masks: NonNegativeInt,
        frequency_fraction: Fraction,
    ) -> None:
        super().__init__()
        try:
            from torchaudio.transforms import FrequencyMasking, TimeMasking
        except OSError as error:
            raise UserError(
                f"augment=specaugment needs torchaudio, which does not load ({error}). "
                "Install torch and torchaudio from the same source, both for CPU or both for CUDA."
            ) from None
        self.sizes = [stream.bins for stream in streams]
        time_mask = TimeMasking(round(time_fraction * patch_frames), iid_masks=True)
        self.mask_time = nn.Sequential(*[time_mask] * time_masks)
        frequency = [FrequencyMasking(round(frequency_fraction * n), True) for n in self.sizes]
        self.mask_frequency = nn.ModuleList(
            nn.Sequential(*[mask] * frequency_masks) for mask in frequency
        )

    def forward(self, patches: Tensor) -> Tensor:
        """(patches, frames, bins) -> the same shape"""
        if not self.training:  # torchaudio's masks would stay on
            return patches
        count, frames, _ = patches.shape
        kept_frames = self.mask_time(patches.new_ones(count, 1, frames)).mT
        masked = []
        for stream, mask in zip(patches.split(self.sizes, 2), self.mask_frequency, strict=True):
            kept_bins = mask(patches.new_ones(count, stream.shape[2], 1)).mT
            mean = stream.mean((1, 2), keepdim=True)
            masked.append(torch.where(kept_frames * kept_bins > 0, stream, mean))
        return torch.cat(masked, dim=2)
