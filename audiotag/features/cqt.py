"""The constant-Q transform of nnAudio's CQT1992v2 layer, computed octave by octave.

A bin's kernel holds only frequencies near its own. So signal and kernel can both be thinned to
a rate a few times that frequency, and the kernel shrinks from up to 80,000 taps to about 130.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

# A bin is computed at the lowest rate that is at least this many times its frequency.
OVERSAMPLING = 4
LOWPASS_REACH = 16  # taps each side, for 90 dB against aliasing at that oversampling
HALVING_BLOCK = 32  # samples that one row of the halving matrix product gives


class ConstantQ(nn.Module):
    """Magnitudes of centred frames, padded with silence: (batch, samples) -> (batch, frames, bins)

    With `blank`, the kernels are left for a model file to fill, which saves importing SciPy.
    """

    halving: Tensor

    def __init__(
        self, sr: int, hop_length: int, fmin: float, n_bins: int, bins_per_octave: int, blank: bool
    ) -> None:
        super().__init__()
        quality = 1 / (2 ** (1 / bins_per_octave) - 1)
        frequencies = fmin * 2 ** (np.arange(n_bins) / bins_per_octave)
        if frequencies[-1] > sr / 2:
            raise ValueError(
                f"the top constant-Q bin, {frequencies[-1]:.0f} Hz, is above half the sample rate"
            )
        lengths = np.ceil(quality * sr / frequencies)
        # Frames must stay on whole samples, so the rate halves only while the hop is even.
        most_halvings = (hop_length & -hop_length).bit_length() - 1
        halvings = np.log2(sr / (OVERSAMPLING * frequencies)).astype(int).clip(0, most_halvings)

        self.hop_length = hop_length
        self.octaves = nn.ModuleList()
        bins_of_octave = [np.flatnonzero(halvings == count) for count in range(halvings[0] + 1)]
        for count, bins in enumerate(bins_of_octave):
            reach = math.ceil(lengths[bins].max(initial=0) / 2 / 2**count)
            self.octaves.append(_Octave(len(bins), reach))
        # Enough silence for the longest kernel, in whole hops.
        self.padding_frames = math.ceil(lengths[0] / 2 / hop_length) + 2
        self.register_buffer("halving", _halving_matrix())
        if not blank:
            from nnAudio.utils import create_cqt_kernels

            kernels = create_cqt_kernels(quality, sr, fmin, n_bins, bins_per_octave)[0]
            for count, (octave, bins) in enumerate(zip(self.octaves, bins_of_octave, strict=True)):
                assert isinstance(octave, _Octave)
                octave.thin(kernels[bins] * np.sqrt(lengths[bins, None]), 2**count)

    def forward(self, waveforms: Tensor) -> Tensor:
        frames = 1 + waveforms.shape[1] // self.hop_length
        padding = self.padding_frames * self.hop_length
        signal, hop = F.pad(waveforms, (padding, padding)), self.hop_length
        magnitudes = []
        for count, octave in enumerate(self.octaves):
            if count:
                signal, hop = self._halve(signal), hop // 2
            magnitudes.append(octave(signal, self.padding_frames * hop, hop, frames))
        return torch.cat([part for part in magnitudes[::-1] if part is not None], dim=2)

    def _halve(self, signal: Tensor) -> Tensor:
        """Low-pass and keep every second sample, as a matrix product over blocks."""
        padded = F.pad(signal, (LOWPASS_REACH, LOWPASS_REACH + 2 * HALVING_BLOCK))
        return (padded.unfold(1, len(self.halving), 2 * HALVING_BLOCK) @ self.halving).flatten(1)


class _Octave(nn.Module):
    """The bins that share a rate."""

    kernels: Tensor  # (taps, real parts then imaginary parts)

    def __init__(self, bins: int, reach: int) -> None:
        super().__init__()
        self.bins, self.reach = bins, reach
        self.register_buffer("kernels", torch.zeros(2 * reach + 1, 2 * bins))

    def thin(self, kernels: np.ndarray, step: int) -> None:
        """Keep every `step`th tap of centred full-rate kernels, shaped (bins, taps)."""
        taps = kernels.shape[1] // 2 + step * np.arange(-self.reach, self.reach + 1)
        inside = (taps >= 0) & (taps < kernels.shape[1])
        thinned = step * inside * kernels.take(taps, axis=1, mode="clip")
        self.kernels.copy_(torch.from_numpy(np.concatenate([thinned.real, thinned.imag]).T))

    def forward(self, signal: Tensor, first_centre: int, hop: int, frames: int) -> Tensor | None:
        if not self.bins:
            return None
        start, taps = first_centre - self.reach, len(self.kernels)
        windows = signal[:, start : start + (frames - 1) * hop + taps].unfold(1, taps, hop)
        real, imaginary = (windows @ self.kernels).square().chunk(2, dim=2)
        return (real + imaginary).sqrt()


def _halving_matrix() -> Tensor:
    """(samples in, samples out): each column is a half-band filter, two samples after the last."""
    taps = torch.arange(-LOWPASS_REACH, LOWPASS_REACH + 1)
    lowpass = torch.sinc(taps / 2) * torch.kaiser_window(len(taps), periodic=False, beta=9.0)
    matrix = torch.zeros(2 * (HALVING_BLOCK + LOWPASS_REACH), HALVING_BLOCK)
    for column in range(HALVING_BLOCK):
        matrix[2 * column : 2 * column + len(taps), column] = lowpass / lowpass.sum()
    return matrix
