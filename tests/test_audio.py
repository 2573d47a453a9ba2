import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audiotag import UserError, audio
from tests.helpers import noise, write_wav


def test_reads_channels_first_under_any_name(tmp_path):
    stereo = noise(2, 500)
    path = write_wav(tmp_path / "a.wav", stereo, 8000).rename(tmp_path / "take=1, (é).RAW")
    waveform, rate = audio.read(path)
    assert rate == 8000
    np.testing.assert_array_equal(waveform, stereo)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "cannot be read as audio"),
        (lambda data: b"not audio" * 50, "cannot be read as audio"),
        (lambda data: data[:44], "cut short"),
        (lambda data: data[:1000], "cut short, with 956 of its 4000 bytes"),
    ],
)
def test_damaged_files_are_named_with_their_cause(tmp_path, damage, cause):
    path = write_wav(tmp_path / "bad.wav", noise(2, 1000), subtype="PCM_16")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=rf"bad\.wav: {cause}"):
        audio.read(path)


def test_a_streamed_wav_of_unknown_size_is_read_whole(tmp_path):
    path = write_wav(tmp_path / "a.wav", noise(1, 1000), subtype="PCM_16")
    data = path.read_bytes()
    path.write_bytes(data[:40] + b"\xff" * 4 + data[44:])
    assert audio.read(path)[0].shape == (1, 1000)


def test_nan_samples_and_missing_files_are_refused(tmp_path):
    with pytest.raises(UserError, match="NaN"):
        audio.read(write_wav(tmp_path / "a.wav", np.full((1, 9), np.nan)))
    with pytest.raises(UserError, match="No such file"):
        audio.read(tmp_path / "b.wav")


@pytest.mark.parametrize(("hertz", "amplitude"), [(1000, 1), (9000, 0)])
def test_resampling_keeps_low_tones_and_does_not_alias_high_ones(hertz, amplitude):
    def tone(rate):
        return np.sin(2 * np.pi * hertz * np.arange(rate) / rate, dtype=np.float64)[None]

    result = audio.resample(tone(48_000).astype(np.float32), 48_000, 16_000)
    np.testing.assert_allclose(
        result[:, 500:-500], amplitude * tone(16_000)[:, 500:-500], atol=1e-3
    )


def test_arrays_in_either_order_and_as_pcm():
    pcm = np.array([[0, 16384, -32768], [8192, 0, 0]], np.int16)
    for array in (pcm, pcm.T, pcm / 32768):
        np.testing.assert_array_equal(audio.from_array(array), [[0, 0.5, -1], [0.25, 0, 0]])
    with pytest.raises(UserError, match="shaped"):
        audio.from_array(np.zeros((1, 2, 3)))


@pytest.mark.parametrize(
    ("samples", "starts"),
    [(1, [0]), (100, [0]), (104, [0]), (105, [0, 5]), (250, [0, 100, 150]), (302, [0, 100, 200])],
)
def test_clip_starts(samples, starts):
    assert audio.clip_starts(samples, 100) == starts


@given(st.integers(1, 5000), st.integers(1, 500))
def test_clips_cover_all_but_a_tiny_tail_and_never_overrun(samples, clip):
    covered = np.zeros(samples, bool)
    for start in audio.clip_starts(samples, clip):
        assert start == 0 or start + clip <= samples
        covered[start : start + clip] = True
    assert (~covered).sum() < 0.05 * clip
