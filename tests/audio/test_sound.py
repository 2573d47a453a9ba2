import itertools
import struct

import numpy as np
import pytest
import soundfile
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.io import wavfile

from audiotag import UserError
from audiotag.audio.finding import find_audio
from audiotag.audio.sound import Sound, resampled
from tests.helpers import call, noise, read_audio, write_compressed, write_encoded, write_wav

TONE = 0.3 * np.sin(np.arange(132_300) * 0.1 + np.array([[0], [1]])).astype(np.float32)


def test_reads_channels_first_under_any_name(tmp_path):
    stereo = noise(2, 500)
    path = write_wav(tmp_path / "a.wav", stereo, 8000).rename(tmp_path / "take=1, (é).RAW")
    assert Sound.open(path).rate == 8000
    np.testing.assert_array_equal(read_audio(path), stereo)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "is empty"),
        (lambda data: b"not audio" * 50, "cannot be read as audio"),
        (lambda data: data[:44], "holds no samples"),
    ],
)
def test_damaged_files_are_named_with_their_cause(tmp_path, damage, cause):
    path = write_wav(tmp_path / "bad.wav", noise(2, 1000), subtype="PCM_16")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=rf"bad\.wav: {cause}"):
        read_audio(path)


def read_with_notes(path):
    sound = Sound.open(path)
    return np.hstack(list(sound)), sound.findings.notes


@given(st.integers(0, 30_000), st.sampled_from(["PCM_16", "PCM_24", "FLOAT"]), st.booleans())
def test_a_wav_is_read_to_its_true_end_whatever_its_header_says(
    tmp_path_factory, stated, subtype, riff_too
):
    path = write_wav(tmp_path_factory.mktemp("wav") / "a.wav", noise(2, 2000), subtype=subtype)
    expected, data = read_audio(path), bytearray(path.read_bytes())
    at = data.index(b"data") + 4
    (true_size,) = struct.unpack_from("<I", data, at)
    assume(not true_size - 64 < stated <= true_size)
    struct.pack_into("<I", data, at, stated)
    if riff_too:
        struct.pack_into("<I", data, 4, at - 4 + stated)
    path.write_bytes(data)
    found, notes = read_with_notes(path)
    np.testing.assert_array_equal(found, expected)
    assert notes


@pytest.mark.parametrize(
    "tail", [b"LIST" + struct.pack("<I", 300) + b"INFO" * 75, b"ID3" + b"x" * 500, bytes(4000)]
)
def test_metadata_and_padding_after_the_audio_are_not_audio(tmp_path, tail):
    path = write_wav(tmp_path / "a.wav", noise(1, 1001), subtype="PCM_24")
    path.write_bytes(path.read_bytes() + tail)
    found, notes = read_with_notes(path)
    assert found.shape == (1, 1001) and not notes


FORMATS = {
    name: name for name in ("WAV", "W64", "RF64", "AIFF", "AU", "CAF", "NIST", "OGG", "FLAC")
}
FORMATS |= {"mp3": ("mp3", "libmp3lame"), "aac": ("adts", "aac"), "opus": ("ogg", "libopus")}
FORMATS |= {"mov": ("mov", "aac"), "mkv": ("matroska", "aac"), "avi": ("avi", "pcm_s16le")}


def saved(folder, name, seconds=3):
    """Under an ending that says nothing true."""
    waveform, path = call(440, seconds, 48_000), folder / f"{name}.m4a"
    if isinstance(FORMATS[name], tuple):
        return write_encoded(
            path, waveform, 48_000, *FORMATS[name], video=name in ("mov", "mkv", "avi")
        )
    soundfile.write(path, waveform.T, 48_000, format=name)
    return path


@pytest.mark.parametrize("name", FORMATS)
def test_the_length_is_the_true_one_or_the_user_is_told(tmp_path, name):
    path = saved(tmp_path, name)
    whole, (found, notes) = path.read_bytes(), read_with_notes(path)
    assert found.shape[1] / 48_000 == pytest.approx(3, abs=0.05) and not notes
    assert np.abs(np.fft.rfft(found[0, :48_000])).argmax() == 440

    middle = len(whole) // 2
    changes = [(whole + whole, 6), (whole[:middle] + bytes(900) + whole[middle + 900 :], 3)]
    for content, seconds in changes[1:] if name in ("mov", "avi") else changes:
        path.write_bytes(content)
        found, notes = read_with_notes(path)
        assert notes or found.shape[1] / 48_000 == pytest.approx(seconds, abs=0.15)
    if name != "mov":  # its index comes last
        path.write_bytes(whole[: len(whole) * 4 // 5 + 1])
        found, notes = read_with_notes(path)
        assert 1 < found.shape[1] / 48_000 < 2.7 and (notes or name in ("mkv", "avi"))


def test_joined_files_are_read_whole_even_where_their_form_changes(tmp_path):
    for suffix in ("ogg", "mp3"):
        pieces = []
        for rate, channels in ((16_000, 1), (44_100 if suffix == "ogg" else 16_000, 2)):
            soundfile.write(
                tmp_path / f"a.{suffix}", call(440, 2, rate).repeat(channels, 0).T, rate
            )
            pieces.append((tmp_path / f"a.{suffix}").read_bytes())
        (tmp_path / "joined").write_bytes(b"".join(pieces))
        found = read_audio(tmp_path / "joined")
        assert found.shape == (1, pytest.approx(64_000, abs=4000))
        assert np.abs(np.fft.rfft(found[0, 40_000:56_000])).argmax() == 440


@pytest.mark.parametrize("stated", [0, 1000, 288_000])
def test_a_flac_is_read_to_its_true_end_whatever_its_header_says(tmp_path, stated):
    path = saved(tmp_path, "FLAC")
    expected, data = soundfile.read(path, dtype="float32")[0], bytearray(path.read_bytes())
    data[22:26] = stated.to_bytes(4)
    path.write_bytes(data)
    np.testing.assert_array_equal(read_audio(path)[0], expected)


def test_a_bw64_file_opens(tmp_path):
    path = saved(tmp_path, "RF64")
    expected = read_audio(path)
    path.write_bytes(b"BW64" + path.read_bytes()[4:])
    np.testing.assert_array_equal(read_audio(path), expected)


def test_a_channel_of_opposite_polarity_is_turned_and_true_stereo_is_not(tmp_path):
    left, hiss = call(440, 1), 0.1 * noise(1, 8000, seed=1)
    found, notes = read_with_notes(write_wav(tmp_path / "a.wav", np.vstack([left, hiss - left])))
    np.testing.assert_array_equal(found, np.vstack([left, left - hiss]))
    assert "opposite polarity" in notes[0]
    apart = np.vstack([0.2 + noise(1, 8000), noise(1, 8000, seed=1) - 0.2])
    np.testing.assert_array_equal(read_audio(write_wav(tmp_path / "a.wav", apart)), apart)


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
    assert read_with_notes(path)[1]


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


@pytest.mark.parametrize(("offset", "value"), [(24, 1), (24, 2_000_000_000), (22, 1000)])
def test_an_absurd_header_is_refused_on_opening(tmp_path, offset, value):
    path = write_wav(tmp_path / "a.wav", noise(1, 4000), subtype="PCM_16")
    data = bytearray(path.read_bytes())
    struct.pack_into("<H" if offset == 22 else "<I", data, offset, value)
    path.write_bytes(data)
    with pytest.raises(UserError, match=r"a\.wav: claims"):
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
    words = ("early-eof", "incomplete", "36bit", "45bit", "53bit", "pcmwaveformat-24bit")
    assert len(refused) == 6 and all(any(word in name for word in words) for name in refused)


def test_audio_is_found_by_its_content_and_all_else_has_a_reason(tmp_path):
    audio = [write_wav(tmp_path / "a.wav", noise(1, 99)).rename(tmp_path / "no ending")]
    audio += [saved(tmp_path, "mkv").rename(tmp_path / "z.xyz")]
    others = ["._a.wav", ".DS_Store", "__MACOSX/d.wav", ".trash/e.wav", "notes.txt"]
    for name in ["broken.WAV", *others]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("some words\n" * 99)
    (tmp_path / "gone").symlink_to("unmounted")
    contents = find_audio(tmp_path)
    assert contents.audio == [tmp_path / "broken.WAV", *audio]
    assert set(contents.other_files) == {tmp_path / name for name in others}
    assert "link to unmounted" in contents.unreachable[tmp_path / "gone"]


def test_folders_that_link_to_each_other_are_each_read_once(tmp_path):
    files = [write_wav(tmp_path / f"{name}/1.wav", noise(1, 99)) for name in "abc"]
    for one, other in itertools.permutations("abc", 2):
        (tmp_path / one / other).symlink_to(tmp_path / other)
    (tmp_path / "a/up").symlink_to(tmp_path.parent)
    contents = find_audio(tmp_path)
    assert contents.audio == files and len(contents.other_folders) == 7


@pytest.mark.parametrize("name", ["OGG", "opus", "FLAC", "mp3", "aac"])
@pytest.mark.parametrize("hole", [0.1, 0.6])  # in the first block that is read, or a later one
def test_a_sound_after_damage_keeps_its_time_or_the_user_is_told(tmp_path, name, hole):
    waveform, path = call(440, 20, 48_000, at=17), tmp_path / "a"
    if isinstance(FORMATS[name], tuple):
        write_encoded(path, waveform, 48_000, *FORMATS[name])
    else:
        soundfile.write(path, waveform.T, 48_000, format=name)
    data = bytearray(path.read_bytes())
    start, size = int(hole * len(data)), len(data) // 10
    data[start : start + size] = bytes(size)
    path.write_bytes(data)
    found, notes = read_with_notes(path)
    tenths = found[0, : found.shape[1] // 4800 * 4800].reshape(-1, 4800)
    sounding = np.flatnonzero(np.abs(np.fft.rfft(tenths))[:, 44] > 250) / 10
    assert notes and np.ptp(sounding) < 0.4
    if name in ("mp3", "aac"):
        assert "later sounds may come too early" in notes[0]
    else:
        assert sounding[0] == pytest.approx(17, abs=0.11)
