"""Differences between left and right. Each maps (batch, 2, samples) to (batch, bins, frames)."""

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from audiotag.features.basic import LOG_FLOOR, mel_averages
from audiotag.features.framing import STFT, Window, magnitudes

# Keeps silence finite; a tenth of the magnitude of 16-bit rounding noise in a 512-sample frame.
MAGNITUDE_FLOOR = 1e-5


class _Interaural(nn.Module):
    def __init__(
        self, n_fft: PositiveInt, hop_length: PositiveInt, window: Window, center: bool
    ) -> None:
        super().__init__()
        self.stft = STFT(n_fft, hop_length, window, center)


class MagnitudeDifference(_Interaural):
    """IMD: abs(L) - abs(R)"""

    def forward(self, stereo: Tensor) -> Tensor:
        left, right = magnitudes(self.stft(stereo)).unbind(1)
        return (left - right).mT


class LevelDifference(_Interaural):
    """ILD: 20 log10 abs(L / R)"""

    def forward(self, stereo: Tensor) -> Tensor:
        left, right = magnitudes(self.stft(stereo)).clamp(min=MAGNITUDE_FLOOR).unbind(1)
        return 20 * (left / right).log10().mT


class PhaseDifference(_Interaural):
    """IPD: angle(L / R), in (-pi, pi]; 0 where either channel is silent."""

    def forward(self, stereo: Tensor) -> Tensor:
        real, imaginary = torch.view_as_real(self.stft(stereo)).unbind(-1)
        # The parts of L times the conjugate of R.
        cosine = real[:, 0] * real[:, 1] + imaginary[:, 0] * imaginary[:, 1]
        sine = imaginary[:, 0] * real[:, 1] - real[:, 0] * imaginary[:, 1]
        # The first and last bins are real. There the sign of a rounding error, or of a zero,
        # would choose between pi and -pi, and differently on each device.
        bins = torch.arange(sine.shape[-1], device=sine.device)
        is_real = (sine == 0) | (bins == 0) | (2 * bins == len(self.stft.window))
        return torch.where(is_real, torch.pi * (cosine < 0), torch.atan2(sine, cosine)).mT


class BandCues(nn.Module):
    """Three streams, as shares of each mel band's power. All are 0 where left equals right.

    They are the power that left has over right, that of L - R, and the part of L against R that
    is a quarter of a cycle apart. Two sounds together have the mean of theirs, weighted by power.
    """

    filterbank: Tensor  # (bands, bins)

    def __init__(
        self,
        sr: PositiveInt,
        n_fft: PositiveInt,
        hop_length: PositiveInt,
        center: bool,
        n_mels: PositiveInt,
    ) -> None:
        super().__init__()
        self.stft = STFT(n_fft, hop_length, "hann", center)
        self.register_buffer("filterbank", mel_averages(sr, n_fft, n_mels))

    def forward(self, stereo: Tensor) -> list[Tensor]:
        real, imaginary = torch.view_as_real(self.stft(stereo)).unbind(-1)
        (a, c), (b, d) = real.unbind(1), imaginary.unbind(1)  # L = a + ib, R = c + id
        left, right, apart, across = (
            values @ self.filterbank.T
            for values in (a * a + b * b, c * c + d * d, (a - c) ** 2 + (b - d) ** 2, b * c - a * d)
        )
        total = (left + right).clamp(min=LOG_FLOOR**2)  # ONNX would drop so small a sum
        return [(cue / total).mT for cue in (left - right, apart, 2 * across)]
