"""What each family of pretrained encoders expects. Hugging Face computes this in NumPy, which
could neither run on a GPU nor be exported. Each maps (batch, samples) to the encoder's input,
and says how many of the encoder's first output steps make the embedding."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.audio_utils import mel_filter_bank

from audiotag.features.framing import frames

RATE = 16_000


def _power(framed: Tensor) -> Tensor:
    return torch.view_as_real(torch.fft.rfft(framed)).square().sum(-1)


class KaldiBands(nn.Module):
    """For AST: (batch, frames, bands)"""

    bands: Tensor
    window: Tensor

    def __init__(self, config: Any, settings: dict[str, Any]) -> None:
        super().__init__()
        self.length = config.max_length
        self.max_samples = 400 + 160 * self.length
        normalise = settings.get("do_normalize", True)
        self.mean: float = settings["mean"] if normalise else 0
        self.scale: float = 2 * settings["std"] if normalise else 1
        bands = mel_filter_bank(257, config.num_mel_bins, 20, RATE / 2, RATE, None, "kaldi", True)
        self.register_buffer("bands", torch.tensor(bands).float())
        self.register_buffer("window", torch.hann_window(400, periodic=False))

    def forward(self, waveforms: Tensor) -> Tensor:
        framed = frames(waveforms, 400, 160, center=False)[:, : self.length]
        framed = framed - framed.mean(2, keepdim=True)
        emphasised = framed - 0.97 * torch.cat([framed[..., :1], framed[..., :-1]], dim=2)
        power = _power(F.pad(emphasised * self.window, (0, 112)))
        levels = (power @ self.bands).clamp(min=torch.finfo().eps).log()
        return (F.pad(levels, (0, 0, 0, self.length - levels.shape[1])) - self.mean) / self.scale

    def useful_steps(self, samples: int) -> int | None:
        return 2  # the tokens that sum up the clip


class WhisperBands(nn.Module):
    """(batch, bands, frames)"""

    bands: Tensor
    window: Tensor

    def __init__(self, config: Any, settings: dict[str, Any]) -> None:
        super().__init__()
        self.max_samples = 320 * config.max_source_positions
        bands = mel_filter_bank(201, config.num_mel_bins, 0, RATE / 2, RATE, "slaney", "slaney")
        self.register_buffer("bands", torch.tensor(bands).float())
        self.register_buffer("window", torch.hann_window(400))

    def forward(self, waveforms: Tensor) -> Tensor:
        padded = F.pad(waveforms, (0, self.max_samples - waveforms.shape[1]))
        framed = frames(F.pad(padded, (200, 200), "reflect"), 400, 160, center=False)[:, :-1]
        levels = (_power(framed * self.window) @ self.bands).clamp(min=1e-10).log10().mT
        return (levels.maximum(levels.amax((1, 2), keepdim=True) - 8) + 4) / 4

    def useful_steps(self, samples: int) -> int | None:
        return -(-samples // 320)  # the rest is padding


class Waveform(nn.Module):
    """For wav2vec 2.0 and its kin: (batch, samples)"""

    max_samples = 60 * RATE

    def __init__(self, config: Any, settings: dict[str, Any]) -> None:
        super().__init__()
        self.normalise = settings.get("do_normalize", True)

    def forward(self, waveforms: Tensor) -> Tensor:
        if not self.normalise:
            return waveforms
        centred = waveforms - waveforms.mean(1, keepdim=True)
        return centred / (centred.square().mean(1, keepdim=True) + 1e-7).sqrt()

    def useful_steps(self, samples: int) -> int | None:
        return None  # all
