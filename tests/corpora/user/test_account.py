"""Each file, row and column is used, named as left out, or asked about."""

import json
import re
from collections import Counter

import numpy as np
import pytest
import soxr
from hypothesis import given
from hypothesis import strategies as st

from audiotag import UserError
from audiotag.config import compose
from audiotag.corpora.user.folder import Folder
from audiotag.corpora.user.manifest import Manifest
from audiotag.training.job import Job
from tests.helpers import (
    PITCHES,
    TINY_CNN,
    call,
    folder_job,
    in_process,
    noise,
    parts_of,
    read_rows,
    write_classes,
    write_csv,
    write_encoded,
    write_wav,
)

ORDINARY = {
    "notes": lambda n: ["", "faint", "wind"][n % 3],
    "Duration (s)": lambda n: 0.5 + n % 2,
    "licence": lambda n: ["own", "gift"][n % 2],
    "Nutzung": lambda n: ["CC-BY 4.0", "CC0"][n % 2],
    "sample_rate": lambda n: 8000,
    "": lambda n: n,
    "url": lambda n: f"https://example.org/{n}",
    "Beschreibung": lambda n: f"recorded near the old mill, take {n % 4}",
    "latitude": lambda n: 50.25 + n % 4,
    "target": lambda n: n // 10,
    "date": lambda n: f"2024-05-0{1 + n % 5}",
}
UNCLEAR = {
    "recording_id": lambda n: f"r{n // 2}",
    "Sprecher": lambda n: ["anna", "ben", "cleo", "dev", "eli"][n % 5],
    "night": lambda n: f"2024-05-{1 + n // 5:02}",
    "k": lambda n: n % 5,
    "usable": lambda n: n % 7 > 0,
}


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flat")
    return folder, write_classes(folder, lambda name, n: f"{PITCHES[name] + n}.wav")


def rows_with(flat, columns):
    body = ([*row[:2], *(cell(n) for cell in columns.values())] for n, row in enumerate(flat[1]))
    return [["file", "label", *columns], *body]


def test_ordinary_columns_ask_nothing_and_change_nothing(flat):
    plain = parts_of(Manifest(path=write_csv(flat[0] / "t.csv", rows_with(flat, {}))))
    assert parts_of(Manifest(path=write_csv(flat[0] / "t.csv", rows_with(flat, ORDINARY)))) == plain


@pytest.mark.parametrize("column", UNCLEAR)
def test_any_other_column_is_asked_about_and_each_key_in_the_question_answers_it(flat, column):
    path = write_csv(flat[0] / "t.csv", rows_with(flat, ORDINARY | {column: UNCLEAR[column]}))
    (question,) = Manifest(path=path).listing.account.questions
    answers = re.findall(r"data\.(group|ignore)=(\w+)", question)
    assert ("group", column) in answers and len(answers) == 2
    for key, value in answers:
        assert not Manifest(path=path, **{key: value}).listing.account.questions


def test_all_questions_come_at_once(flat):
    columns = {
        "site": UNCLEAR["recording_id"],
        "start": lambda n: 0.1,
        "split": lambda n: "AB"[n % 4 > 2],
    }
    rows = rows_with(flat, columns)
    rows[1][1] = "Hum"
    with pytest.raises(
        UserError, match=r"4 things(.|\n)*start=(.|\n)*train=A(.|\n)*=site(.|\n)*spell"
    ):
        _ = Manifest(path=write_csv(flat[0] / "t.csv", rows)).clips


@given(
    st.sets(st.sampled_from([*ORDINARY, *UNCLEAR])),
    st.lists(st.tuples(st.integers(0, 31), st.sampled_from([[], [""] * 2, ["# a remark"]]))),
    st.sets(st.integers(1, 30), max_size=3),
    st.sampled_from([None, "test", "exclude"]),
)
def test_the_account_always_adds_up(flat, names, extra_rows, lost, held_out):
    columns = {name: (ORDINARY | UNCLEAR)[name] for name in sorted(names)}
    if held_out:
        columns["split"] = lambda n: held_out if n % 10 > 7 else "train"
    rows = rows_with(flat, columns)
    for row in lost:
        rows[row][0] = f"lost{row}.wav"
    for position, row in extra_rows:
        rows.insert(position, row)
    corpus = Manifest(path=write_csv(flat[0] / "t.csv", rows), skip_bad=True)
    split = None if corpus.listing.account.questions else corpus.split(corpus.folds[0])
    account = list(corpus.account(split).rows())
    counts = Counter(kind for kind, *_ in account)
    assert counts == {"row": len(rows), "column": 2 + len(columns), "file": 30 + len(lost)}
    if split:
        used = Counter(
            detail for kind, _, outcome, detail in account if (kind, outcome) == ("row", "used")
        )
        assert used == {"the header": 1} | {part: len(of) for part, of in split.parts.items()}


def test_check_prints_the_account_and_the_run_keeps_it(tmp_path, capsys):
    root = tmp_path / "in"
    write_classes(root, lambda name, n: f"{name}/{n}.wav", classes={"hum": 150, "beep": 900})
    for number in range(10):
        waveform = call(2500, 0.5, seed=number)
        write_encoded(root / f"video/{number}.MOV", waveform, 8000, "mov", "aac", video=True)
    write_wav(root / "loose.wav", noise(1, 99))
    for name in ("owl/1.xyz", "hum/notes.txt", "hum/.DS_Store"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("no audio")
    (root / "hum/0.wav").write_bytes((root / "hum/0.wav").read_bytes()[:-999])

    assert in_process("check", root) == 0
    checked = capsys.readouterr().out
    run = folder_job(root).run()
    for printed in (checked, capsys.readouterr().out):
        for line in (
            "34 file(s): 30 used, 4 left out",
            "holds no audio): owl",
            "loose.wav",
            "0.wav is shorter",
        ):
            assert line in printed
    kept = {
        row["name"]: row for row in read_rows(run.path / "account.csv") if row["kind"] == "file"
    }
    assert set(kept) == {str(p.relative_to(root)) for p in root.rglob("*") if p.is_file()}
    assert all(kept[row["file"]]["detail"].startswith(row["part"]) for row in run.read_splits())


def test_a_link_to_a_class_that_is_gone_stops_training(tmp_path):
    write_classes(tmp_path, lambda name, n: f"{name}/{n}.wav")
    (tmp_path / "owl").symlink_to("unmounted/owl")
    with pytest.raises(UserError, match="owl: is a link"):
        _ = Folder(root=str(tmp_path)).clips
    assert len(Folder(root=str(tmp_path), ignore="owl").clips) == 30


@pytest.mark.parametrize(("folder", "labels"), [("hum,beep", ("beep", "hum")), ("-hum", ())])
def test_birdnet_folders_are_tags(tmp_path, folder, labels):
    write_classes(tmp_path, lambda name, n: f"{folder if name == 'whistle' else name}/{n}.wav")
    corpus = Folder(root=str(tmp_path))
    assert (corpus.task.kind, corpus.task.classes) == ("tags", ("beep", "hum"))
    assert {clip.labels for clip in corpus.clips if clip.file.startswith(folder)} == {labels}


def test_urbansound8k_works_as_a_table_and_by_name(tmp_path):
    classes = {"dog_bark": 150, "siren": 900}
    clips = write_classes(tmp_path, lambda c, n: f"audio/fold{n % 10 + 1}/{c}-{n}.wav", 20, classes)
    header = ["slice_file_name", "fsID", "start", "end", "salience", "fold", "classID", "class"]
    rows = [
        [file.split("/")[2], classes[c] + n % 10, n, n + 0.5, 1 + n % 3 // 2, n % 10 + 1, len(c), c]
        for file, c, n in clips
    ]
    (tmp_path / "metadata").mkdir()
    corpus = Manifest(path=write_csv(tmp_path / "metadata/UrbanSound8K.csv", [header, *rows]))
    job = Job(compose([*TINY_CNN, "data=urbansound8k", f"data.root={tmp_path}", "fold=10"]))
    assert corpus.folds == job.corpus.folds == tuple(map(str, range(1, 11)))
    for split in (corpus.split("10"), job.data.split):
        assert sorted((c.path.name, c.group, c.times) for c in split.test) == [
            (f"{c}-{n}.wav", str(classes[c] + 9), ()) for c in classes for n in (19, 9)
        ]
    with pytest.raises(UserError, match=r"data\.root=DIR"):
        Job(compose([*TINY_CNN, "data=urbansound8k"]))


def test_fsd50k_works_as_published(tmp_path):
    def path(name, n):
        return f"FSD50K.{'eval' if n > 7 else 'dev'}_audio/{PITCHES[name] + n}.wav"

    rows = [
        [PITCHES[name] + n, f"{name},Sound", f"/m/{name},/m/0", "val" if n > 5 else "train", n]
        for _, name, n in write_classes(tmp_path, path)
    ]
    (truth := tmp_path / "FSD50K.ground_truth").mkdir()
    header = ["fname", "labels", "mids", "split"]
    write_csv(truth / "dev.csv", [header, *(row[:4] for row in rows if row[4] <= 7)])
    write_csv(truth / "eval.csv", [header[:3], *(row[:3] for row in rows if row[4] > 7)])
    write_csv(truth / "vocabulary.csv", [[0, "hum", "/m/hum"], [1, "beep", "/m/beep"]])
    assert len(Manifest(path=str(truth / "dev.csv")).clips) == 24
    whole = Manifest(path=str(truth))
    assert Counter(parts_of(whole).values()) == {"train": 18, "valid": 6, "test": 6}
    assert whole.task.classes == ("Sound", "beep", "hum", "whistle")


def test_primary_and_secondary_labels_are_asked_about_and_then_joined(flat):
    rows = [[file, name, ["hum"] if n < 3 else []] for file, name, n in flat[1]]
    path = write_csv(flat[0] / "t.csv", [["filename", "primary_label", "secondary_labels"], *rows])
    with pytest.raises(UserError, match=r"data\.label=primary_label,secondary_labels"):
        _ = Manifest(path=path).clips
    clips = Manifest(path=path, label="primary_label,secondary_labels").clips
    assert sum("hum" in clip.labels for clip in clips) == 16


def test_a_hugging_face_audio_folder_works_as_published(tmp_path, monkeypatch):
    rows = write_classes(
        tmp_path, lambda c, n: f"{'test' if n > 6 else 'train'}/{PITCHES[c] + n}.wav"
    )
    for part in ("train", "test"):
        records = [{"file_name": f[len(part) + 1 :], "label": c} for f, c, _ in rows if part in f]
        (tmp_path / part / "metadata.jsonl").write_text("\n".join(map(json.dumps, records)))
    monkeypatch.chdir(tmp_path)
    for corpus in (Folder(root="."), Manifest(path=".")):
        tested = [file for file, part in parts_of(corpus).items() if part == "test"]
        assert sorted(tested) == sorted(file for file, *_ in rows if "test" in file)


@pytest.mark.parametrize("saved_at", [8000, 32_000])
def test_a_class_from_a_narrower_recorder_cannot_be_told_by_that(tmp_path, saved_at, capsys):
    for number in range(20):
        old = soxr.resample(noise(4000, seed=number), 8000, saved_at)
        write_wav(tmp_path / f"in/old/{number}.wav", old[None], saved_at, "PCM_16")
        write_wav(tmp_path / f"in/new/{number}.wav", noise(1, 16_000, seed=99 + number), 32_000)
    job = folder_job(tmp_path / "in")
    assert 6500 <= job.tagger.sample_rate <= 7200
    assert any("Only the files of old lack" in note for note in job.data.notes())
    with pytest.raises(UserError, match=r"Only the files of old .* features\.sr="):
        folder_job(tmp_path / "in", "features=mfb").run()


def test_a_minority_of_ultrasonic_classes_is_heard_or_asked_about(tmp_path):
    write_classes(tmp_path / "in", lambda name, n: f"{name}/{n}.wav")
    for number in range(10):
        write_wav(
            tmp_path / f"in/bat/{number}.wav", call(45_000, 0.5, 192_000, number, at=0.1), 192_000
        )
    with pytest.raises(UserError, match=r"sounds of bat lie above .* features\.sr=192000"):
        folder_job(tmp_path / "in").run()
    assert (
        in_process("check", tmp_path / "in") == 1
        and in_process("check", tmp_path / "in", "--sr=192000") == 0
    )


def test_test_files_set_neither_length_nor_rate_nor_channels(tmp_path):
    for name, hertz in PITCHES.items():
        for number in range(4):
            stereo = np.vstack([call(hertz, 1.2, seed=[hertz, number, side]) for side in (0, 1)])
            write_wav(tmp_path / f"in/train/{name}/{number}.wav", stereo, 8000)
        for number in range(6):
            write_wav(
                tmp_path / f"in/test/{name}/{number}.wav", call(hertz, 3, 16_000, [number, hertz])
            )
    job = folder_job(tmp_path / "in")
    tagger = job.tagger
    assert (tagger.task.clip_seconds, tagger.sample_rate, tagger.front_end.channels) == (
        1.2,
        8000,
        2,
    )
    assert job.run().read_metrics()["clips"] == 18


def test_check_names_a_recording_with_two_labels_and_a_class_that_is_only_tested(tmp_path, capsys):
    def pattern(name, number):
        return f"{'test' if number > 6 or name == 'whistle' else 'train'}/{name}/{number}.wav"

    write_classes(tmp_path, pattern)
    (tmp_path / "train/beep/x.wav").write_bytes((tmp_path / "train/hum/0.wav").read_bytes())
    assert in_process("check", tmp_path) == 0
    printed = capsys.readouterr().out
    assert "with different labels" in printed and "No training clip has whistle" in printed


def test_advice_is_spelt_for_the_command_that_gives_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "in/0.wav", noise(1, 800))
    with pytest.raises(UserError, match=r"^data\.root=in needs .* data=manifest") as raised:
        _ = Folder(root="in").listing
    assert raised.value.key == "data.root"
    assert in_process("check", "in") == 1
    assert re.match("Error: in needs .* in place of the folder", capsys.readouterr().err)
    assert in_process("check", "in", "--label=bird") == 1
    assert capsys.readouterr().err.startswith("Error: in holds no table")
