"""Cuts waveforms into frames and takes their spectra."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

Window = Literal["hamming_symmetric", "hann"]  # as SciPy and nnAudio name them


def frames(waveforms: Tensor, length: int, hop_length: int, center: bool) -> Tensor:
    """(..., samples) -> (..., frames, length). Centring pads with silence."""
    if center:
        waveforms = F.pad(waveforms, (length // 2, length // 2))
    return waveforms.unfold(-1, length, hop_length)


def magnitudes(spectra: Tensor) -> Tensor:
    """`abs`, without its slow guard against overflow."""
    real, imaginary = torch.view_as_real(spectra).square().unbind(-1)
    return (real + imaginary).sqrt()


class STFT(nn.Module):
    """The values of nnAudio's STFT layer, by an FFT in place of its dense convolution."""

    window: Tensor

    def __init__(self, n_fft: int, hop_length: int, window: Window, center: bool) -> None:
        super().__init__()
        self.hop_length, self.center = hop_length, center
        hamming = torch.hamming_window(n_fft, periodic=False)
        self.register_buffer("window", torch.hann_window(n_fft) if window == "hann" else hamming)

    def forward(self, waveforms: Tensor) -> Tensor:
        """(..., samples) -> complex (..., frames, bins)"""
        framed = frames(waveforms, len(self.window), self.hop_length, self.center)
        return torch.fft.rfft(framed * self.window)
