import numpy as np
import pytest
import torch
from nnAudio import features as nnaudio

from audiotag import UserError
from audiotag.config import compose
from audiotag.features.front_end import FrontEnd
from experiments.plain_cgrnn import plain_features
from tests.helpers import noise

STEREO = noise(2, 64_000)
FRAMING = {"n_fft": 512, "hop_length": 256, "window": "hamming_symmetric", "center": False}


def front_end(*overrides):
    config = compose(overrides)
    return FrontEnd(config["features"], config["spatial"], 4.0)


def streams_of(module, waveform):
    features = module(torch.as_tensor(waveform)[None])[0]
    return features.split([stream.bins for stream in module.streams], dim=1)


def numpy_spectra():
    frames = np.lib.stride_tricks.sliding_window_view(STEREO.astype(float), 512, axis=1)[:, ::256]
    return np.fft.rfft(frames * np.hamming(512))


def nnaudio_spectra():
    parts = nnaudio.STFT(**FRAMING, verbose=False)(torch.from_numpy(STEREO))
    return torch.view_as_complex(parts).mT.numpy()


@pytest.mark.parametrize(("name", "bins"), [("mfb", 40), ("spec", 257), ("raw", 512)])
def test_basic_features_equal_numpy(name, bins):
    (found,) = streams_of(front_end(f"features={name}"), STEREO)
    assert found.shape == (249, bins)
    torch.testing.assert_close(found, plain_features(STEREO, [name])[0], atol=2e-5, rtol=1e-5)


def test_spectrum_and_mel_bands_equal_nnaudio_layers():
    mono = torch.from_numpy(STEREO.mean(0))
    stft = nnaudio.STFT(**FRAMING, output_format="Magnitude", verbose=False)
    mel = nnaudio.MelSpectrogram(sr=16_000, n_mels=40, power=1, **FRAMING, verbose=False)
    expected = {"spec": stft(mono)[0].T, "mfb": mel(mono)[0].T / mel.mel_basis.amax(1)}
    for name, values in expected.items():
        (found,) = streams_of(front_end(f"features={name}"), STEREO)
        torch.testing.assert_close(found, 2 * values, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("spectra", [numpy_spectra, nnaudio_spectra])
def test_spatial_features_equal_their_definitions(spectra):
    left, right = spectra()
    imd, ild, ipd = (
        streams_of(front_end(f"spatial={name}"), STEREO)[1].numpy()
        for name in ("imd", "ild", "ipd")
    )
    np.testing.assert_allclose(imd, abs(left) - abs(right), atol=2e-5)
    audible = np.minimum(abs(left), abs(right)) > 0.01  # ratios magnify rounding near zero
    assert audible.mean() > 0.99
    np.testing.assert_allclose(ild[audible], 20 * np.log10(abs(left / right))[audible], atol=2e-3)
    np.testing.assert_allclose(np.exp(1j * (ipd - np.angle(left / right)))[audible], 1, atol=1e-3)
    assert set(ipd[:, [0, -1]].flat) == {0, np.float32(np.pi)}


@pytest.mark.parametrize("spatial", ["imd", "ild", "ipd"])
def test_hard_clips_stay_finite_and_autocast_changes_nothing(spatial):
    silent, dead_channel = np.zeros_like(STEREO), STEREO * np.float32([[1], [0]])
    clips = torch.from_numpy(np.stack([silent, dead_channel, np.sign(STEREO), silent + 0.5]))
    module = front_end(f"spatial={spatial}")
    features = module(clips)
    assert features.isfinite().all() and not features[0].any()
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(module(clips), features)


def test_a_stock_layer_gives_its_own_values_and_saves_no_kernels():
    spec = {"_target_": "nnAudio.features.CQT1992v2", "sr": 16_000, "n_bins": 24, "fmin": 200}
    module = FrontEnd(spec, None, 4.0)
    layer = nnaudio.CQT1992v2(sr=16_000, n_bins=24, fmin=200)
    expected = layer(torch.from_numpy(STEREO.mean(0)))[0].T
    torch.testing.assert_close(streams_of(module, STEREO)[0], expected)
    assert not module.state_dict()


def test_a_layer_with_complex_output_is_explained():
    with pytest.raises(UserError, match="output_format=Magnitude"):
        FrontEnd({"_target_": "nnAudio.features.STFT", "sr": 16_000, "n_fft": 256}, None, 4.0)
