"""Errors are stated as a share of the largest magnitude in the clip."""

import numpy as np
import pytest
import torch

from audiotag.config import compose
from audiotag.features.cqt import ConstantQ
from audiotag.features.front_end import FrontEnd
from audiotag.features.spectrograms import FLOOR
from experiments.plain_spectrograms import nnaudio_layer
from tests.helpers import noise, read_audio

TOLERANCES = {"gammatone": 1e-5, "logmel": 1e-5, "cqt": 1e-3}
TIME = np.arange(96_001) / 48_000
SIGNALS = {
    "noise": noise(len(TIME)),
    "sweep": np.sin(2 * np.pi * 8 * (2 ** (5.7 * TIME) - 1) / (5.7 * np.log(2))),
    "clicks": np.arange(len(TIME)) % 24_000 == 0,
    "offset": 0.5 + noise(len(TIME)),
    "10 ms": noise(480),
    "1 sample": np.ones(1),
}


def front_end(*overrides):
    return FrontEnd(compose(overrides)["features"], None, clip_seconds=1)


@pytest.fixture(scope="module", params=TOLERANCES)
def error_on(request):
    """Our error on a signal, in units of this spectrogram's tolerance."""
    ours, theirs = front_end(f"features={request.param}"), nnaudio_layer(request.param)

    def error(signal):
        waveform = torch.tensor(signal, dtype=torch.float32).view(1, 1, -1)
        found, expected = ours(waveform).exp() - FLOOR, theirs(waveform).mT
        assert found.shape == expected.shape
        return (found - expected).abs().max() / expected.max() / TOLERANCES[request.param]

    return error


@pytest.mark.parametrize("signal", SIGNALS)
def test_values_equal_nnaudio(error_on, signal):
    assert error_on(SIGNALS[signal]) < 1


def test_values_equal_nnaudio_on_a_real_scene(error_on, real_data):
    (path,) = real_data.glob("tau2019/*/audio/park-*.wav")
    assert error_on(read_audio(path).mean(0)[:144_000]) < 1


@pytest.mark.parametrize(
    ("hop", "fmin", "bins", "per_octave"), [(160, 50, 84, 12), (441, 200, 60, 24), (512, 30, 5, 3)]
)
def test_constant_q_with_other_settings(hop, fmin, bins, per_octave):
    waveform = torch.from_numpy(noise(2, 20_000))
    settings = {"hop_length": hop, "fmin": fmin, "n_bins": bins, "bins_per_octave": per_octave}
    expected = nnaudio_layer("cqt", sr=16_000, **settings)(waveform).mT
    found = ConstantQ(sr=16_000, blank=False, **settings)(waveform)
    assert (found - expected).abs().max() < 5e-3 * expected.max()


def test_any_subset_gives_the_same_values_in_the_order_asked():
    clips = torch.from_numpy(noise(2, 1, 48_000))
    clips[1] = 0
    gammatone, _, cqt = front_end("features=gam_mel_cqt")(clips).chunk(3, dim=2)
    subset = front_end("features=gam_mel_cqt", "features.spectrograms=[cqt,gammatone]")
    with torch.autocast("cpu", torch.bfloat16):
        found = subset(clips)
    torch.testing.assert_close(found, torch.cat([cqt, gammatone], dim=2))
    assert found.isfinite().all()
