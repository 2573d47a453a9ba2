"""The three basic features of Xu et al., and the log-mel of the recommended recipe.

Like nnAudio's layers, each maps (batch, samples) to (batch, bins, frames).
"""

import torch
from nnAudio.librosa_functions import get_mel
from pydantic import PositiveInt
from torch import Tensor, nn

from audiotag.features.framing import STFT, Window, frames, magnitudes

LOG_FLOOR = 1e-4  # about what the rounding noise of 16-bit audio gives


def mel_averages(sr: int, n_fft: int, n_mels: int) -> Tensor:
    """nnAudio's mel filters, (bands, bins), each scaled to take a mean of its bins."""
    bank = torch.tensor(get_mel(sr, n_fft, n_mels, norm=None), dtype=torch.float32)
    return bank / bank.sum(1, keepdim=True).clamp(min=1e-9)


class RawFrames(nn.Module):
    def __init__(self, n_fft: PositiveInt, hop_length: PositiveInt, center: bool) -> None:
        super().__init__()
        self.length, self.hop_length, self.center = n_fft, hop_length, center

    def forward(self, waveforms: Tensor) -> Tensor:
        return frames(waveforms, self.length, self.hop_length, self.center).mT


class Spectrum(nn.Module):
    """Linear magnitudes, doubled because only one side of the spectrum is kept."""

    def __init__(
        self, n_fft: PositiveInt, hop_length: PositiveInt, window: Window, center: bool
    ) -> None:
        super().__init__()
        self.stft = STFT(n_fft, hop_length, window, center)

    def forward(self, waveforms: Tensor) -> Tensor:
        return 2 * magnitudes(self.stft(waveforms)).mT


class MelBands(Spectrum):
    """That spectrum through the filterbank of nnAudio's mel layer, each filter peaking at 1."""

    filterbank: Tensor  # (bands, bins)

    def __init__(
        self,
        sr: PositiveInt,
        n_fft: PositiveInt,
        hop_length: PositiveInt,
        window: Window,
        center: bool,
        n_mels: PositiveInt,
    ) -> None:
        super().__init__(n_fft, hop_length, window, center)
        filterbank = torch.tensor(get_mel(sr, n_fft, n_mels, norm=None), dtype=torch.float32)
        peaks = filterbank.amax(1, keepdim=True)
        if not peaks.all():
            raise ValueError(f"some of {n_mels} mel bands would be empty; lower n_mels")
        self.register_buffer("filterbank", filterbank / peaks)

    def forward(self, waveforms: Tensor) -> Tensor:
        return (super().forward(waveforms).mT @ self.filterbank.T).mT


class LogMel(nn.Module):
    """The logarithm of mel bands of the magnitudes, for centred Hann frames."""

    filterbank: Tensor  # (bands, bins)

    def __init__(
        self, sr: PositiveInt, n_fft: PositiveInt, hop_length: PositiveInt, n_mels: PositiveInt
    ) -> None:
        super().__init__()
        self.stft = STFT(n_fft, hop_length, "hann", center=True)
        self.register_buffer("filterbank", mel_averages(sr, n_fft, n_mels))

    def forward(self, waveforms: Tensor) -> Tensor:
        return (magnitudes(self.stft(waveforms)) @ self.filterbank.T + LOG_FLOOR).log().mT
