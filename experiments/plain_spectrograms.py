"""nnAudio's own layers for the three spectrograms: the reference for speed and values."""

from typing import Any

from nnAudio import features
from torch import nn


def nnaudio_layer(name: str, **changes: Any) -> nn.Module:
    """Magnitudes, with the settings of `features=gam_mel_cqt`."""
    shared = {"sr": 48_000, "hop_length": 256, "fmin": 10, "pad_mode": "constant", "verbose": False}
    if name == "cqt":
        return features.CQT1992v2(**shared | {"n_bins": 128} | changes)
    shared |= {"n_fft": 4096, "win_length": 1920, "power": 1}
    if name == "gammatone":
        return features.Gammatonegram(**shared | {"n_bins": 128} | changes)
    return features.MelSpectrogram(**shared | {"n_mels": 128} | changes)
