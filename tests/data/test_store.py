import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import soxr

from audiotag import UserError
from audiotag.audio.inspection import Inspector
from audiotag.data.store import Form, Store
from tests.helpers import in_process, noise, write_wav

FORM = Form(16_000)


@pytest.fixture
def corpus(tmp_path, empty_cache):
    return tmp_path / "corpus"


@pytest.fixture
def files(corpus):
    """Path -> waveform, of several lengths and channel counts."""
    waveforms = [noise(1 + index % 2, 9000 + 77 * index, seed=index) for index in range(12)]
    return {write_wav(corpus / f"{i}.wav", wave): wave for i, wave in enumerate(waveforms)}


def assert_holds(corpus, files, form=FORM):
    store = Store(corpus)
    facts, faults = store.add(files, form, verify=True)
    assert not faults
    for path, expected in files.items():
        np.testing.assert_array_equal(store.waveforms(form)[facts[path]], expected)


def size_of(cache):
    return sum(path.stat().st_size for path in cache.rglob("*.pack"))


def test_audio_is_resampled_on_the_way_in(corpus):
    stereo = noise(2, 4800)
    path = write_wav(corpus / "a.wav", stereo, 48_000)
    assert_holds(corpus, {path: soxr.resample(stereo.T, 48_000, 16_000).T})


def test_a_mono_form_holds_the_channel_mean(corpus, files):
    means = {path: waveform.mean(0, keepdims=True) for path, waveform in files.items()}
    assert_holds(corpus, means, Form(16_000, mono=True))
    assert_holds(corpus, files)


def test_jobs_together_and_later_ones_decode_once(corpus, files, capsys):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: assert_holds(corpus, files), range(4)))
    assert_holds(corpus, files)
    assert capsys.readouterr().out.count("Decoding") == 1


def test_a_change_is_noticed_even_with_the_same_size_and_time(corpus, files, capsys):
    assert_holds(corpus, files)
    path = next(iter(files))
    status, files[path] = path.stat(), -files[path]
    write_wav(path, files[path])
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_holds(corpus, files)
    assert "Decoding 1 file" in capsys.readouterr().out


def test_rewritten_files_take_no_more_room_and_a_running_job_keeps_its_view(
    corpus, files, empty_cache
):
    running = Store(corpus)
    facts, size = running.add(files, FORM)[0], size_of(empty_cache)
    view = running.waveforms(FORM)
    for gain in (1, 0.5, 0.25):
        changed = {write_wav(path, gain * wave): gain * wave for path, wave in files.items()}
        assert_holds(corpus, changed)
        assert size_of(empty_cache) == pytest.approx(size, rel=0.01)
    for path, waveform in files.items():
        np.testing.assert_array_equal(view[facts[path]], waveform)


def test_a_moved_folder_keeps_its_store(corpus, files, empty_cache, capsys):
    assert_holds(corpus, files)
    size, moved = size_of(empty_cache), corpus.rename(corpus.with_name("moved"))
    assert_holds(moved, {moved / path.name: waveform for path, waveform in files.items()})
    assert size_of(empty_cache) == size and capsys.readouterr().out.count("Decoding") == 1


@pytest.mark.parametrize("name", ["16000.*", "fingerprints.*", "index"])
@pytest.mark.parametrize("damage", ["delete", "cut", "flip"])
def test_a_damaged_store_mends_itself(corpus, files, name, damage):
    assert_holds(corpus, files)
    before = Store(corpus)
    expected = [before.fingerprint(facts).to_bytes() for facts in before.add(files)[0].values()]
    (path,) = before.folder.glob(name)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content[:1001] if damage == "cut" else content)
    if damage == "delete":
        path.unlink()
    assert_holds(corpus, dict(list(files.items())[::-2]))
    assert_holds(corpus, files)
    after = Store(corpus)
    assert [after.fingerprint(f).to_bytes() for f in after.add(files)[0].values()] == expected


def test_all_bad_files_are_listed_and_the_good_ones_kept(corpus, files, capsys):
    (corpus / "empty.wav").touch()
    facts, faults = Store(corpus).add([corpus / "empty.wav", *files, corpus / "absent.wav"], FORM)
    assert [path.name for path in faults] == ["empty.wav", "absent.wav"] and [*facts] == [*files]
    capsys.readouterr()
    assert_holds(corpus, files)
    assert not capsys.readouterr().out


def test_a_lack_of_room_shows_before_anything_is_decoded(corpus, files, empty_cache, monkeypatch):
    usage = shutil.disk_usage(corpus)._replace(free=300_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"needs 6\d\d.\d kB .* cache --prune"):
        Store(corpus).add(files, FORM)
    assert size_of(empty_cache) == 0


def test_an_interruption_does_not_wait_for_a_long_file(corpus, monkeypatch):
    path, read = write_wav(corpus / "long.wav", noise(1, 99)), []

    def endless(inspector):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(5000):
            read.append(threading.Event().wait(0.002))
            yield noise(1, 99)

    monkeypatch.setattr(Inspector, "__iter__", endless)
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        Store(corpus).add([path], FORM)
    signal.signal(signal.SIGINT, earlier)
    assert len(read) < 5000


def test_pruning_frees_what_is_stale_and_nothing_else(corpus, files, empty_cache, capsys):
    gone = shutil.copytree(corpus, corpus.with_name("gone"))
    Store(gone).add(list(gone.iterdir()), FORM)
    assert_holds(corpus, files)
    shutil.rmtree(gone)
    for path in list(files)[:2]:
        path.unlink()
        del files[path]
    theirs = [empty_cache / "thesis.txt", empty_cache / "stores/mine/notes.txt"]
    for path in theirs:
        path.parent.mkdir(exist_ok=True)
        path.write_text("not audiotag's")
    size = size_of(empty_cache)
    assert in_process("cache") == 0 and size_of(empty_cache) == size
    assert "--prune` frees" in capsys.readouterr().out

    assert in_process("cache", "--prune") == 0 and "--prune" not in capsys.readouterr().out
    needed = sum(waveform.nbytes for waveform in files.values())
    assert needed < size_of(empty_cache) < 1.02 * needed and all(p.exists() for p in theirs)
    assert_holds(corpus, files)
    assert "Decoding" not in capsys.readouterr().out
