import numpy as np
import pytest
import torch

from audiotag import UserError
from audiotag.task import Task
from tests.helpers import TINY_CGRNN, make_tagger, noise, scores_of, write_wav


@pytest.fixture(scope="module")
def mono():
    return make_tagger(*TINY_CGRNN)


@pytest.fixture(scope="module")
def stereo():
    return make_tagger(*TINY_CGRNN, "spatial=ild")


def test_a_score_depends_on_its_clip_alone_and_not_on_autocast(stereo):
    clips = [noise(2, 64_000, seed=seed) * 3**seed for seed in range(6)]
    alone = np.concatenate([scores_of(stereo, [clip]) for clip in clips])
    assert alone.std(0).min() > 1e-4
    with torch.autocast("cpu", torch.bfloat16):
        torch.testing.assert_close(scores_of(stereo, clips), alone, atol=1e-6, rtol=0)


@pytest.mark.parametrize(("kind", "pool"), [("tags", np.max), ("scenes", np.mean)])
def test_a_long_recording_pools_its_clips(kind, pool):
    tagger = make_tagger(*TINY_CGRNN, task=Task(tuple("abc"), kind, 4.0))
    recording = noise(1, 160_000) * np.linspace(0, 9, 160_000, dtype=np.float32)
    clips = [recording[:, start : start + 64_000] for start in (0, 64_000, 96_000)]
    torch.testing.assert_close(scores_of(tagger, [recording])[0], pool(scores_of(tagger, clips), 0))


@pytest.mark.parametrize("samples", [1, 480, 9600])
def test_very_short_files_are_padded(stereo, tmp_path, samples):
    scores = stereo.predict(write_wav(tmp_path / "a.wav", noise(2, samples), 48_000))
    assert list(scores) == list("cmfvpbo") and all(0 < score < 1 for score in scores.values())


def test_files_arrays_and_tensors_agree(stereo, tmp_path):
    waveform = noise(2, 100_000)
    expected = stereo.predict(str(write_wav(tmp_path / "a.wav", waveform, 22_050)))
    for source in (waveform, waveform.T, torch.from_numpy(waveform)):
        assert stereo.predict(source, sample_rate=22_050) == pytest.approx(expected, abs=1e-6)
    assert stereo.predict(waveform) != pytest.approx(expected, abs=1e-5)


def test_a_mono_model_takes_the_channel_mean(mono):
    waveform = noise(4, 64_000)
    expected = mono.predict(waveform.mean(0))
    for source in (waveform, np.stack([waveform.mean(0)] * 2)):
        assert mono.predict(source) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(("channels", "found"), [(1, "is mono"), (4, "has 4 channels")])
def test_a_stereo_model_names_a_file_that_is_not_stereo(stereo, tmp_path, channels, found):
    with pytest.raises(UserError, match=rf"a\.wav: {found}, but spatial features need stereo"):
        stereo.predict(write_wav(tmp_path / "a.wav", noise(channels, 999)))
