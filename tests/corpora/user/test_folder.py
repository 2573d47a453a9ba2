import re
import shutil

import pytest

from audiotag import UserError
from audiotag.config import compose
from audiotag.corpora.esc50 import Esc50
from audiotag.corpora.user.folder import Folder
from audiotag.training.job import Job
from tests.helpers import TINY_CNN, audiotag_command, call, noise, read_rows, write_wav


def fill(root, pattern, count=15, classes=("café", "鳥"), seed=0):
    for number, name in ((n, name) for n in range(count) for name in classes):
        path = root / pattern.format(name=name, n=number, third=number // 3, part=number % 3)
        write_wav(path, call(500, 1, seed=[number, classes.index(name), seed]), 8000)
    return Folder(root=str(root))


def test_strays_are_not_classes(tmp_path):
    clean = fill(tmp_path, "{name}/{n}.wav").clips
    for name in ("café/._1.wav", "__MACOSX/鳥/1.wav", ".git/x.wav", "loose.wav", "docs/a.txt"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    corpus = Folder(root=str(tmp_path))
    assert corpus.clips == clean and corpus.task.classes == ("café", "鳥")
    assert (corpus.task.kind, corpus.rate_for("0")) == ("scenes", 8000)


@pytest.mark.parametrize("pattern", ["{name}/site{third}/{n}.wav", "{name}/{third}_part{part}.wav"])
def test_subfolders_and_parts_of_a_recording_stay_in_one_fold(tmp_path, pattern):
    clips = fill(tmp_path, pattern).clips
    assert len({(re.search(r"\d", c.file)[0], c.labels, c.fold) for c in clips}) == 10
    assert len({clip.group for clip in Folder(root=str(tmp_path), group="none").clips}) == 30


def test_every_fold_and_its_validation_have_each_class_and_background(tmp_path):
    corpus = fill(tmp_path, "{name}/{n}.wav", classes=("owl", "bat", "_background_noise_"))
    assert (corpus.task.classes, corpus.task.kind) == (("bat", "owl"), "tags")
    for fold in "01234":
        assert len({(part, clip.labels) for part, clip in corpus.split(fold)}) == 9


def test_train_and_test_folders_are_the_split(tmp_path):
    fill(tmp_path / "Train", "{name}/{n}.wav")
    fill(tmp_path / "test", "{name}/{n}.wav", count=2, seed=1)
    corpus = Folder(root=str(tmp_path))
    assert corpus.task.classes == ("café", "鳥")
    assert [c.file[:5] for c in corpus.split(corpus.fold_named(None)).test] == ["test/"] * 4


def test_training_lists_every_bad_file_or_records_those_that_it_skips(tmp_path):
    fill(tmp_path / "in", "{name}/{n}.wav")
    bad = {f"鳥/bad{number}.wav" for number in range(12)}
    for name in bad:
        (tmp_path / "in" / name).write_text("not audio")
    overrides = [*TINY_CNN, "data=folder", f"data.root={tmp_path}/in", f"output={tmp_path}/runs"]
    with pytest.raises(UserError, match=r"data\.skip_bad=true") as raised:
        Job(compose(overrides)).run()
    assert all(name in str(raised.value) for name in bad) and not (tmp_path / "runs").exists()
    run = Job(compose([*overrides, "data.skip_bad=true", "data.task=tags"])).run()
    assert {row["file"] for row in read_rows(run.path / "skipped.csv")} == bad
    assert len(run.read_splits()) == 30 and run.read_metrics()["metric"] == "eer"


def test_check_finds_each_kind_of_fault(tmp_path):
    fill(tmp_path, "{name}/{n}.wav", count=6, classes=("dog", "cat"))
    write_wav(tmp_path / "dog/quiet.wav", 0 * noise(1, 8000), 8000)
    write_wav(tmp_path / "dog/loud.wav", (30 * noise(2, 44_100)).clip(-1, 1), 44_100)
    shutil.copy(tmp_path / "cat/0.wav", tmp_path / "dog/copy.wav")
    (tmp_path / "cat/cut.wav").write_bytes((tmp_path / "cat/1.wav").read_bytes()[:40])
    rows = [
        f"{path.relative_to(tmp_path)},{path.parent.name},s{number // 2},{int(number > 4)}"
        for number, path in enumerate(sorted(tmp_path.glob("*/*.wav")))
    ]
    table = "\n".join(["file,what,where,fold", *rows]).replace("5.wav,dog", "5.wav,Dog ")
    (tmp_path / "my table.csv").write_text(table)
    options = ["--label", "what", "--group", "where", "--plot"]
    result = audiotag_command("check", "my table.csv", *options, cwd=tmp_path)
    assert result.returncode == 1 and not result.stderr
    for finding in (
        r"cat +6 +3 +0\.002",
        r"8000 Hz \(14\), 44100 Hz \(1\)",
        r"cat/cut\.wav: (cannot be read|holds no)",
        r"silent:\n  dog/quiet\.wav",
        r"clipped:\n  dog/loud\.wav",
        r"cat/0\.wav = dog/copy\.wav",
        r"s2: folds 0, 1",
        r"'Dog' and 'dog'",
        r"'data\.path=my table\.csv' data\.label=what data\.group=where data\.skip_bad=true\n$",
    ):
        assert re.search(finding, result.stdout), finding
    assert (tmp_path / "features.png").read_bytes().startswith(b"\x89PNG")


def test_esc50_has_its_official_folds_in_either_layout(real_data, tmp_path):
    (tmp_path / "meta").mkdir()
    table = (real_data / "esc50/meta.csv").read_text()
    (tmp_path / "meta/esc50.csv").write_text(table.replace("audio/", ""))
    ours, original = Esc50(root=str(real_data / "esc50")), Esc50(root=str(tmp_path))
    assert [clip.file for clip in ours.clips] == [clip.file for clip in original.clips]
    for fold in ours.folds:
        split = ours.split(fold)
        assert len(split.train) + len(split.valid) == 1600
        assert ours.task.targets(clip.labels for clip in split.test).sum(0).tolist() == [8] * 50
    assert ours.rate_for("1") == 16_000
