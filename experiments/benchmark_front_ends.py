"""Times the spectrograms of a 10 s clip against nnAudio and librosa, then every front end alone."""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import librosa
import numpy as np
import torch

from audiotag.config import compose
from audiotag.features.automatic import follow_data
from audiotag.features.front_end import FrontEnd
from audiotag.features.spectrograms import FLOOR
from experiments.plain_spectrograms import nnaudio_layer
from experiments.timing import Measure, compare, timed

ROUNDS = 9
CLIP = 0.1 * torch.randn(1, 1, 480_000, generator=torch.Generator().manual_seed(0))
NAMES = ("gammatone", "logmel", "cqt")
FEATURES = ("mfb", "spec", "raw", "auto_mel", "trainable_mel", *NAMES, "gam_mel_cqt")

Work = Callable[[], Any]


def ours(*names: str) -> Work:
    config = compose(["features=gam_mel_cqt", f"features.spectrograms=[{','.join(names)}]"])
    return partial(FrontEnd(config["features"], None, clip_seconds=10), CLIP)


def with_nnaudio() -> Work:
    layers = [nnaudio_layer(name) for name in NAMES]
    return lambda: torch.cat([(layer(CLIP) + FLOOR).log() for layer in layers], dim=1).mT


def with_librosa() -> Work:
    shared: dict[str, Any] = {"y": CLIP[0, 0].numpy(), "sr": 48_000, "hop_length": 256, "fmin": 10}
    mel = partial(librosa.feature.melspectrogram, **shared, n_fft=4096, win_length=1920, power=1)
    cqt = partial(librosa.cqt, **shared, n_bins=128)
    return lambda: [np.log(values + FLOOR) for values in (mel(), np.abs(cqt()))]


def rival(make: Callable[..., Work], *names: str) -> Measure:
    return timed(torch.inference_mode()(make(*names)))


def print_alone(choice: str) -> None:
    config = compose([choice])
    layers = follow_data(config["features"], config["spatial"], lambda: 16_000)
    rates = []
    for seconds in (10, 100):
        front_end = FrontEnd(**layers, clip_seconds=seconds)
        clip = torch.randn(1, front_end.channels, front_end.window_samples)
        rates.append(min(timeit.repeat(partial(front_end, clip), number=1, repeat=5)) / seconds)
    print(f"  {choice:<26}" + "".join(f"{1000 * rate:8.3f}" for rate in rates))


@torch.inference_mode()
def main() -> None:
    torch.testing.assert_close(ours(*NAMES)().exp(), with_nnaudio()().exp(), atol=1e-3, rtol=0)
    rivals = {"nnAudio": partial(rival, with_nnaudio), "audiotag": partial(rival, ours, *NAMES)}
    compare("Gammatone, mel and CQT", rivals, ROUNDS)

    # librosa's CQT has other kernels, so only its mel bands can be held to the same values.
    np.testing.assert_allclose(ours("logmel")()[0].T, with_librosa()()[0], atol=1e-3)
    rivals = {"librosa": partial(rival, with_librosa), "audiotag": partial(rival, ours, *NAMES[1:])}
    compare("Mel and CQT", rivals, ROUNDS)

    print("\nMilliseconds for a second of audio, in clips of 10 s and of 100 s")
    for name in FEATURES:
        print_alone(f"features={name}")
    for name in ("imd", "ild", "ipd", "auto"):
        print_alone(f"spatial={name}")


if __name__ == "__main__":
    main()
