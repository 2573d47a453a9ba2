import struct

import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from audiotag import UserError
from audiotag.audio.sound import Sound, find_audio, resampled
from tests.helpers import noise, read_audio, write_compressed, write_wav

TONE = 0.3 * np.sin(np.arange(132_300) * 0.1 + np.array([[0], [1]])).astype(np.float32)


def test_reads_channels_first_under_any_name(tmp_path):
    stereo = noise(2, 500)
    path = write_wav(tmp_path / "a.wav", stereo, 8000).rename(tmp_path / "take=1, (é).RAW")
    assert Sound.open(path).rate == 8000
    np.testing.assert_array_equal(read_audio(path), stereo)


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
        read_audio(path)


def test_a_streamed_wav_of_unknown_size_is_read_whole(tmp_path):
    path = write_wav(tmp_path / "a.wav", noise(1, 1000), subtype="PCM_16")
    data = path.read_bytes()
    path.write_bytes(data[:40] + b"\xff" * 4 + data[44:])
    assert read_audio(path).shape == (1, 1000)


def test_nan_samples_and_missing_files_are_refused(tmp_path):
    with pytest.raises(UserError, match="NaN"):
        read_audio(write_wav(tmp_path / "a.wav", np.full((1, 9), np.nan)))
    with pytest.raises(UserError, match="No such file"):
        read_audio(tmp_path / "b.wav")


@pytest.mark.parametrize(("hertz", "amplitude"), [(1000, 1), (9000, 0)])
def test_resampling_keeps_low_tones_and_does_not_alias_high_ones(hertz, amplitude):
    def tone(rate):
        return np.sin(2 * np.pi * hertz * np.arange(rate) / rate, dtype=np.float64)[None]

    result = np.hstack(
        list(resampled(iter(np.split(tone(48_000).astype(np.float32), 5, 1)), 48_000, 16_000))
    )
    np.testing.assert_allclose(
        result[:, 500:-500], amplitude * tone(16_000)[:, 500:-500], atol=1e-3
    )


@pytest.mark.parametrize("suffix", ["flac", "ogg", "aiff", "rf64", "mp3", "m4a"])
def test_each_format_is_read_whole_or_found_cut_short(tmp_path, suffix):
    path, waveform = tmp_path / f"a.{suffix}", TONE + 0.02 * noise(*TONE.shape)
    if suffix in ("mp3", "m4a"):
        write_compressed(
            path, waveform, 44_100, **{"movflags": "faststart"} if suffix == "m4a" else {}
        )
    else:
        soundfile.write(path, waveform.T, 44_100)
    found = read_audio(path)
    assert 0 <= found.shape[1] - waveform.shape[1] < 1024
    assert np.abs(found[:, : waveform.shape[1]] - waveform).mean() < 0.01
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(UserError, match=rf"a\.{suffix}: (cut short|cannot be read)"):
        read_audio(path)


def test_a_variable_rate_mp3_without_a_header_is_read_to_its_end(tmp_path):
    waveform = np.hstack([5 * noise(1, 20_000), np.zeros((1, 400_000), np.float32)]).clip(-1, 1)
    path = write_compressed(tmp_path / "a.MP3", waveform, 44_100, write_xing="0")
    assert soundfile.info(path).frames < 300_000  # the trap
    assert read_audio(path).shape[1] == pytest.approx(420_000, abs=3000)


def test_a_title_in_an_old_encoding_does_not_matter(tmp_path):
    path = write_compressed(tmp_path / "a.mp3", TONE, 44_100, id3v2_version="0")
    expected = read_audio(path)
    path.write_bytes(path.read_bytes() + "TAGCafé".encode("latin-1").ljust(128, b"\0"))
    np.testing.assert_array_equal(read_audio(path), expected)


def test_a_playlist_under_an_audio_name_opens_nothing_else(tmp_path):
    write_wav(tmp_path / "secret.wav", TONE, subtype="PCM_16")
    (tmp_path / "a.m4a").write_text("ffconcat version 1.0\nfile secret.wav\n")
    with pytest.raises(UserError, match="cannot be read as audio"):
        read_audio(tmp_path / "a.m4a")


@pytest.mark.parametrize(
    ("offset", "value"), [(24, 1), (24, 2_000_000_000), (22, 1000), (40, 3_000_000_000)]
)
def test_an_absurd_header_is_refused_on_opening(tmp_path, offset, value):
    path = write_wav(tmp_path / "a.wav", noise(1, 4000), subtype="PCM_16")
    data = bytearray(path.read_bytes())
    struct.pack_into("<H" if offset == 22 else "<I", data, offset, value)
    path.write_bytes(data)
    with pytest.raises(UserError, match=r"a\.wav: (claims|cut short)"):
        Sound.open(path)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_other_projects_odd_files_equal_scipys_reading_or_are_refused(real_data):
    refused = []
    for path in (real_data / "formats").rglob("*.wav"):
        try:
            found = read_audio(path)
        except UserError:
            refused.append(path.stem)
            continue
        if "ulaw" not in path.name and "inconsistent" not in path.name:  # SciPy reads neither
            samples = wavfile.read(path)[1].reshape(-1, len(found)).T
            if samples.dtype.kind != "f":
                half = 2.0 ** (8 * samples.itemsize - 1)
                samples = samples / half - (samples.dtype.kind == "u")
            np.testing.assert_allclose(found, samples, atol=1e-6, err_msg=path.name)
    words = ("early-eof", "incomplete", "36bit", "45bit", "53bit", "64bit", "pcmwaveformat-24bit")
    assert len(refused) == 8 and all(any(word in name for word in words) for name in refused)


def test_audio_is_found_in_any_case_and_strays_are_not(tmp_path):
    wanted = ["a.wav", "b.WAV", "deep/c.Flac"]
    for name in [*wanted, "._a.wav", ".DS_Store", "__MACOSX/d.wav", ".trash/e.wav", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert find_audio(tmp_path) == [tmp_path / name for name in wanted]
