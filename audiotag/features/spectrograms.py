"""The gammatone, mel and constant-Q spectrograms of Pham et al., in any combination."""

from typing import Annotated, Literal

import numpy as np
import torch
from nnAudio.librosa_functions import get_gammatone, get_mel
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from audiotag.features.cqt import ConstantQ
from audiotag.features.framing import frames, magnitudes
from audiotag.utils.cpu_cache import cache_sized

Name = Literal["gammatone", "logmel", "cqt"]
FILTERBANKS = {"gammatone": get_gammatone, "logmel": get_mel}
# Added before the logarithm: about what the rounding noise of 16-bit audio gives.
FLOOR = 1e-5


class LogSpectrograms(nn.Module):
    """The logarithm of nnAudio's magnitudes, for centred frames padded with silence.

    (batch, samples) -> (batch, bins, frames) for each name in `spectrograms`
    """

    window: Tensor
    filterbanks: Tensor  # (FFT bins, bands of both banks): gammatone and mel share one FFT

    def __init__(
        self,
        sr: PositiveInt,
        spectrograms: Annotated[list[Name], Field(min_length=1)],
        n_fft: PositiveInt,
        win_length: PositiveInt,
        hop_length: PositiveInt,
        fmin: PositiveFloat,
        n_bins: PositiveInt,
        bins_per_octave: PositiveInt,
        blank: bool = False,
    ) -> None:
        super().__init__()
        if win_length > n_fft or win_length % 2:
            raise ValueError("win_length must be even, and at most n_fft")
        self.names, self.n_fft, self.hop_length = spectrograms, n_fft, hop_length
        self.bank_names = [name for name in FILTERBANKS if name in spectrograms]
        if self.bank_names:
            banks = [FILTERBANKS[name](sr, n_fft, n_bins, fmin) for name in self.bank_names]
            self.register_buffer("filterbanks", torch.tensor(np.concatenate(banks).T).float())
            self.register_buffer("window", torch.hann_window(win_length))
        if "cqt" in spectrograms:
            self.cqt = ConstantQ(sr, hop_length, fmin, n_bins, bins_per_octave, blank)

    def forward(self, waveforms: Tensor) -> list[Tensor]:
        found = {"cqt": self.cqt(waveforms)} if "cqt" in self.names else {}
        if self.bank_names:
            bands = self._bands(waveforms).chunk(len(self.bank_names), dim=2)
            found |= dict(zip(self.bank_names, bands, strict=True))
        return [(found[name] + FLOOR).log().mT for name in self.names]

    def _bands(self, waveforms: Tensor) -> Tensor:
        """(batch, samples) -> (batch, frames, bands of both banks)"""
        framed = frames(waveforms, len(self.window), self.hop_length, center=True)
        bands = [
            magnitudes(torch.fft.rfft(block * self.window, self.n_fft)) @ self.filterbanks
            for block in cache_sized(framed, len(waveforms) * self.n_fft, dim=1)
        ]
        return torch.cat(bands, dim=1)
