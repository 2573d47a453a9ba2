"""Cuts waveforms into frames and takes their spectra."""

from typing import Literal

import torch
from nnAudio.librosa_functions import pad_center
from torch import Tensor, nn
from torch.nn import functional as F

Window = Literal["hamming_symmetric", "hann"]  # as SciPy and nnAudio name them


def frames(waveforms: Tensor, length: int, hop_length: int, center: bool) -> Tensor:
    """(..., samples) -> (..., frames, length). Centring pads with silence."""
    if center:
        waveforms = F.pad(waveforms, (length // 2, length // 2))
    return waveforms.unfold(-1, length, hop_length)


class STFT(nn.Module):
    """The values of nnAudio's STFT layer, by an FFT in place of its dense convolution."""

    window: Tensor

    def __init__(
        self,
        n_fft: int,
        hop_length: int,
        window: Window,
        center: bool,
        win_length: int | None = None,
    ) -> None:
        super().__init__()
        self.hop_length, self.center = hop_length, center
        length = win_length or n_fft
        if window == "hann":
            taper = torch.hann_window(length)
        else:
            taper = torch.hamming_window(length, periodic=False)
        self.register_buffer("window", torch.from_numpy(pad_center(taper.numpy(), n_fft)))

    def forward(self, waveforms: Tensor) -> tuple[Tensor, Tensor]:
        """(..., samples) -> real and imaginary parts, each (..., frames, bins)"""
        windowed = frames(waveforms, len(self.window), self.hop_length, self.center) * self.window
        real, imaginary = torch.view_as_real(torch.fft.rfft(windowed)).unbind(-1)
        return real, imaginary

    def magnitudes(self, waveforms: Tensor) -> Tensor:
        real, imaginary = self(waveforms)
        return (real * real + imaginary * imaginary).sqrt()
