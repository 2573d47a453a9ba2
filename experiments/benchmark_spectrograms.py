"""Times the spectrograms of one 10 s clip at 48 kHz against nnAudio's layers and librosa.

python -m experiments.benchmark_spectrograms
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import librosa
import numpy as np
import torch

from audiotag.config import compose
from audiotag.features.front_end import FrontEnd
from audiotag.features.spectrograms import FLOOR
from experiments.plain_spectrograms import nnaudio_layer
from experiments.timing import compare, seconds

ROUNDS = 9
CLIP = 0.1 * torch.randn(1, 1, 480_000, generator=torch.Generator().manual_seed(0))


def ours(*names: str) -> Callable[[], torch.Tensor]:
    config = compose(["features=gam_mel_cqt", f"features.spectrograms=[{','.join(names)}]"])
    return partial(FrontEnd(config["features"], None, clip_seconds=10), CLIP)


def with_librosa() -> list[np.ndarray]:
    shared: dict[str, Any] = {
        "y": CLIP.flatten().numpy(),
        "sr": 48_000,
        "hop_length": 256,
        "fmin": 10,
    }
    mel = librosa.feature.melspectrogram(**shared, n_fft=4096, win_length=1920, power=1)
    return [np.log(values + FLOOR) for values in (mel, np.abs(librosa.cqt(**shared, n_bins=128)))]


@torch.inference_mode()
def main() -> None:
    names = ("gammatone", "logmel", "cqt")
    layers = [nnaudio_layer(name) for name in names]

    def with_nnaudio() -> torch.Tensor:
        return torch.cat([(layer(CLIP) + FLOOR).log() for layer in layers], dim=1).mT

    three, two = ours(*names), ours("logmel", "cqt")
    torch.testing.assert_close(three().exp(), with_nnaudio().exp(), atol=1e-3, rtol=0)
    rivals = {"nnAudio": with_nnaudio, "audiotag": three}
    compare("Gammatone, mel and CQT", {k: partial(seconds, f) for k, f in rivals.items()}, ROUNDS)

    # librosa's CQT has other kernels, so only its mel bands can be held to the same values.
    np.testing.assert_allclose(two()[0, :, :128].T, with_librosa()[0], atol=1e-3)
    timers = {"librosa": partial(seconds, with_librosa), "audiotag": partial(seconds, two)}
    compare("Mel and CQT", timers, ROUNDS)


if __name__ == "__main__":
    main()
