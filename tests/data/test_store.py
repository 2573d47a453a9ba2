import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr

from audiotag.data.store import WaveformStore
from tests.helpers import noise, write_wav


@pytest.fixture
def store(tmp_path, empty_cache):
    return WaveformStore(tmp_path, 16_000)


@pytest.fixture
def files(tmp_path):
    """Path -> waveform, of several lengths and channel counts."""
    waveforms = [noise(1 + index % 2, 1000 + 77 * index, seed=index) for index in range(12)]
    return {write_wav(tmp_path / f"{i}.wav", wave): wave for i, wave in enumerate(waveforms)}


def entries_of(store, paths):
    entries, faults = store.add(list(paths))
    assert not faults
    return list(entries.values())


def assert_holds(store, files):
    for entry, expected in zip(entries_of(store, files), files.values(), strict=True):
        np.testing.assert_array_equal(store.waveform(entry), expected)


def test_audio_is_resampled_on_the_way_in(store, tmp_path):
    stereo = noise(2, 4800)
    path = write_wav(tmp_path / "a.wav", stereo, 48_000)
    assert_holds(store, {path: soxr.resample(stereo.T, 48_000, 16_000).T})


def test_a_mono_store_holds_the_channel_mean(store, files, tmp_path):
    means = {path: waveform.mean(0, keepdims=True) for path, waveform in files.items()}
    assert_holds(WaveformStore(tmp_path, 16_000, mono=True), means)
    assert_holds(store, files)


def test_jobs_together_and_later_ones_decode_once(store, files, tmp_path, capsys):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: assert_holds(WaveformStore(tmp_path, 16_000), files), range(4)))
    assert_holds(store, files)
    assert capsys.readouterr().out.count("Decoding") == 1


def test_a_change_is_noticed_even_with_the_same_size_and_time(store, files, capsys):
    path = next(iter(files))
    (before, *_), status = entries_of(store, files), path.stat()
    files[path] = -files[path]
    write_wav(path, files[path])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_holds(store, files)
    assert "Decoding 1 file" in capsys.readouterr().out
    assert entries_of(store, [path])[0].digest != before.digest
    np.testing.assert_array_equal(store.waveform(before), -files[path])  # a running job's view


def test_touched_files_take_no_more_room(store, files):
    before = entries_of(store, files)
    for path in files:
        path.touch()
    assert [entry[1:] for entry in entries_of(store, files)] == [entry[1:] for entry in before]


@pytest.mark.parametrize("name", ["samples.f32", "index.json"])
@pytest.mark.parametrize("size", [None, 0, 1001, 20_001])
def test_a_damaged_store_mends_itself(store, files, name, size):
    store.add(list(files))
    if size is None:
        (store.folder / name).unlink()
    else:
        os.truncate(store.folder / name, size)
    assert_holds(store, dict(list(files.items())[::-2]))
    assert_holds(store, files)


def test_all_bad_files_are_listed_and_the_good_ones_kept(store, files, tmp_path, capsys):
    (tmp_path / "empty.wav").touch()
    entries, faults = store.add([tmp_path / "empty.wav", *files, tmp_path / "absent.wav"])
    assert [path.name for path in faults] == ["empty.wav", "absent.wav"] and list(entries) == [
        *files
    ]
    capsys.readouterr()
    assert_holds(store, files)
    assert not capsys.readouterr().out
