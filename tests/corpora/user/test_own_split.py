"""The user's split stands, wherever it is written. A drawn one keeps together what belongs."""

import json
import random
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audiotag import UserError
from audiotag.cli.user_data import corpus_from_options
from audiotag.corpora.user.folder import Folder
from audiotag.corpora.user.manifest import Manifest
from audiotag.corpora.user.names import fold_order
from tests.helpers import (
    PITCHES,
    call,
    folder_job,
    parts_of,
    write_classes,
    write_csv,
    write_encoded,
    write_wav,
)


@pytest.fixture(scope="module")
def flat(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flat")
    return folder, write_classes(folder, lambda name, n: f"{PITCHES[name] + n}.wav")


def table(flat, columns, **keys):
    """`columns` gives each extra column's cell for a file's number."""
    folder, rows = flat
    body = [[file, name, *(cell(n) for cell in columns.values())] for file, name, n in rows]
    return Manifest(path=write_csv(folder / "t.csv", [["file", "label", *columns], *body]), **keys)


def numbers_by_part(corpus, fold=None):
    """Training and validation together, as `learn`."""
    found = {}
    for file, part in parts_of(corpus, fold).items():
        number = int(re.findall(r"\d", file.rpartition("/")[2])[-1])
        found.setdefault("test" if part == "test" else "learn", set()).add(number)
    return found


LAST_THREE = {"learn": set(range(7)), "test": {7, 8, 9}}
names = (
    st.text("abcxyzé 012_", min_size=1, max_size=9)
    .map(str.strip)
    .filter(lambda s: any(map(str.isalnum, s)))
)


@given(
    names | st.sampled_from(["holdout", "evaluation", "unseen", "Test set"]),
    st.sampled_from(["split", "Teil"]),
)
def test_renaming_the_held_out_part_changes_no_split(flat, name, column):
    expected = parts_of(table(flat, {"split": lambda n: "test" if n > 6 else "train"}))
    corpus = table(flat, {column: lambda n: name if n > 6 else "train"})
    assert parts_of(corpus) == expected and numbers_by_part(corpus) == LAST_THREE


@given(
    st.integers(0, 999),
    st.sampled_from([{}, {"group": lambda n: f"G{n // 2}"}, {"fold": lambda n: n % 3}]),
)
def test_shuffling_the_rows_changes_no_split(flat, seed, columns):
    shuffled = flat[0], random.Random(seed).sample(flat[1], len(flat[1]))
    assert parts_of(table(flat, columns)) == parts_of(table(shuffled, columns))


@pytest.mark.parametrize("other", ["test_unseen", "exclude", "whatever", ""])
def test_only_rows_that_are_clearly_for_training_are_trained_on(flat, other):
    corpus = table(flat, {"split": lambda n: ["train", "test", other][(n > 6) + (n > 8)]})
    assert numbers_by_part(corpus) == {"learn": set(range(7)), "test": {7, 8}}
    assert (9 in numbers_by_part(corpus, "all")["learn"]) == (other == "test_unseen")


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"is_test": lambda n: int(n > 6)}, {}),
        ({"isTrain": lambda n: n <= 6}, {}),
        ({"holdout": lambda n: "x" if n > 6 else ""}, {}),
        ({"set": lambda n: "evaluation" if n > 6 else "development"}, {}),
        ({"split": lambda n: "B" if n > 6 else "A"}, {"train": "A"}),
        ({"blind": lambda n: int(n > 6)}, {"fold": "blind", "train": "0"}),
        ({"split": lambda n: (n > 4) + (n > 6)}, {"train": "0", "valid": "1"}),
    ],
)
def test_a_split_in_any_form_stands_or_is_asked_about(flat, columns, keys):
    assert numbers_by_part(table(flat, columns, **keys)) == LAST_THREE
    if keys:
        with pytest.raises(UserError, match=rf"data\.{next(iter(keys))}="):
            parts_of(table(flat, columns))


def test_rows_marked_for_exclusion_stay_out_of_a_drawn_split(flat):
    found = numbers_by_part(table(flat, {"exclude": lambda n: int(n == 4)}))
    assert found["learn"] | found["test"] == set(range(10)) - {4}


@pytest.mark.parametrize(
    ("column", "form"), [("kfold", "{}"), ("fold_id", "0{}"), ("x", "Fold {}")]
)
def test_folds_under_any_name_rotate(flat, column, form):
    corpus = table(flat, {column: lambda n: form.format(n % 5 + 1)})
    assert corpus.folds_pooled_with(corpus.fold_named(2)) == [form.format(n) for n in range(1, 6)]
    assert numbers_by_part(corpus, 2)["test"] == {1, 6}


def part(number, test="test", train="train"):
    return test if number > 6 else train


LAYOUTS = {
    "inside the classes": lambda name, n: f"{name}/{'valid' if n == 6 else part(n)}/{n}.wav",
    "eval": lambda name, n: f"{part(n, 'eval')}/{name}/{n}.wav",
    "longer names": lambda name, n: f"{part(n)}_set/{name}/{n}.wav",
    "an unknown name": lambda name, n: f"{part(n, 'blind')}/{name}/{n}.wav",
    "an unknown name inside": lambda name, n: f"{name}/{part(n, 'blind')}/{n}.wav",
    "wrapped": lambda name, n: f"v2/{part(n)}/audio/{name}/{n}.wav",
    "beside the classes": lambda name, n: f"{part(n, 'test/', '')}{name}/{n}.wav",
    "beside the files": lambda name, n: f"{name}/{part(n, 'holdout/', '')}{n}.wav",
    "in the files' names": lambda name, n: f"{name}/{part(n)}_{n}.wav",
    "in the held-out files' names": lambda name, n: f"{name}/{n}{part(n, '_holdout', '')}.wav",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_split_in_folders_or_paths_stands(tmp_path, layout):
    rows = write_classes(tmp_path / "in", LAYOUTS[layout])
    path = write_csv(tmp_path / "t.csv", [["file", "label"], *(row[:2] for row in rows)])
    for corpus in (
        Folder(root=str(tmp_path / "in")),
        Manifest(path=path, root=str(tmp_path / "in")),
    ):
        assert numbers_by_part(corpus) == LAST_THREE and corpus.classes == set(PITCHES)


def test_unlabelled_folders_are_left_out_and_fold_folders_rotate(tmp_path):
    write_classes(tmp_path / "a", lambda name, n: f"{part(n) if n else 'unlabeled'}/{name}/{n}.wav")
    assert numbers_by_part(Folder(root=str(tmp_path / "a")))["learn"] == set(range(1, 7))
    write_classes(tmp_path / "b", lambda name, n: f"fold{n % 3 + 1}/{name}/{n}.wav")
    assert numbers_by_part(Folder(root=str(tmp_path / "b")), 2)["test"] == {1, 4, 7}
    write_classes(tmp_path / "c", lambda name, n: f"fold{n % 3 + 1}/{name}{n}.wav")
    with pytest.raises(UserError, match="only folders that are parts of a split"):
        parts_of(Folder(root=str(tmp_path / "c")))


@pytest.mark.parametrize(
    ("pattern", "answer"),
    [
        (lambda name, n: f"{part(n, 'prüfen', 'lernen')}/{name}/{n}.wav", "split/class"),
        (lambda name, n: f"{name}/{part(n, 'prüfen', 'lernen')}/{n}.wav", "class/split"),
        (lambda name, n: f"site{n % 5}/{name}/{n}.wav", "group/class"),
        (lambda name, n: f"{['anna', 'ben', 'cleo'][n % 3]}/{name}/{n}.wav", "group/class"),
    ],
)
def test_unclear_folders_are_asked_about_with_the_key_that_answers(tmp_path, pattern, answer):
    write_classes(tmp_path, pattern)
    with pytest.raises(UserError, match=f"data.layout={answer}"):
        parts_of(Folder(root=str(tmp_path)))
    corpus = Folder(
        root=str(tmp_path), layout=answer, train="lernen" if "split" in answer else None
    )
    assert corpus.task.classes == tuple(sorted(PITCHES))


@pytest.mark.parametrize("inside", ["", "site{}/", "{person}/"])
def test_a_class_called_train_and_named_subfolders_ask_nothing(tmp_path, inside):
    def pattern(name, n):
        return f"{name}/{inside.format(n % 3, person=['anna', 'ben', 'cleo'][n % 3])}{n}.wav"

    classes = dict(zip(["train", "bus", "tram"], PITCHES.values(), strict=True))
    write_classes(tmp_path, pattern, classes=classes)
    assert Folder(root=str(tmp_path)).task.classes == ("bus", "train", "tram")


def test_moving_a_file_to_its_right_class_moves_few_others(tmp_path):
    write_classes(tmp_path, lambda name, n: f"{name}/{PITCHES[name] + n}.wav", count=14)
    before = parts_of(Folder(root=str(tmp_path)))
    (tmp_path / "hum/150.wav").rename(tmp_path / "beep/150.wav")
    after = parts_of(Folder(root=str(tmp_path)))
    assert sum(before[file] != after[file] for file in before.keys() & after) <= 2


def test_a_class_with_two_sites_does_not_turn_grouping_off(tmp_path):
    write_classes(tmp_path, lambda c, n: f"{c}/{c}{n % (2 if c == 'hum' else 4)}/{n}.wav", count=12)
    corpus = Folder(root=str(tmp_path))
    for fold in corpus.folds:
        parts = parts_of(corpus, fold)
        assert len({(file.split("/")[1], part == "test") for file, part in parts.items()}) == 10


def test_a_recording_stays_with_its_pieces(tmp_path):
    write_classes(tmp_path, lambda name, n: f"{name}/{n // 2}{'_part1' if n % 2 else ''}.wav")
    assert len({clip.group for clip in Folder(root=str(tmp_path)).clips}) == 15


def write_slices_and_copies(folder):
    """Under names that give nothing away. Returns each file's recording."""
    recordings, numbers = {}, iter(random.Random(0).sample(range(999), 999))
    for name, hertz in PITCHES.items():
        for recording in range(6):
            whole = call(hertz, 2, 16_000, [hertz, recording])
            paths = [folder / f"{name}/{next(numbers)}.wav" for _ in range(4)]
            for path, start in zip(paths, (0, 8000, 16_000), strict=False):
                write_wav(path, whole[:, start : start + 16_000])
            write_encoded(paths[3], whole[:, 999:] / 5, 16_000, "mp3", "libmp3lame", 48_000)
            recordings |= {f"{name}/{path.name}": (name, recording) for path in paths}
    return recordings


def test_relatives_stay_together_in_a_drawn_split_and_leave_training_in_ones_own(tmp_path):
    recordings = write_slices_and_copies(tmp_path)
    parts = parts_of(Folder(root=str(tmp_path)))
    assert len(parts) == 72 and len({(recordings[f], part) for f, part in parts.items()}) == 18
    assert len({clip.group for clip in Folder(root=str(tmp_path), relatives=False).clips}) == 72

    tested = [file for file, (_, recording) in recordings.items() if recording == 0][::4]
    rows = [[f, name, "test" if f in tested else "train"] for f, (name, _) in recordings.items()]
    split = Manifest(path=write_csv(tmp_path / "t.csv", [["file", "label", "split"], *rows])).split(
        "test"
    )
    assert [clip.file for clip in split.test] == tested
    assert all(recordings[clip.file][1] for clip in (*split.train, *split.valid))
    assert len(split.left_out) == 9 and "left out" in split.notes()[0]


def assert_apart_in_time(split):
    parts = [part for part in split.parts.values() if part]
    assert len(parts) == 3 and len(split.train) > len(split.left_out)
    for number, earlier in enumerate(parts):
        for one, other in ((a, b) for a in earlier for later in parts[number + 1 :] for b in later):
            gap = max(one.start - other.end, other.start - one.end)
            assert one.file != other.file or gap >= 0.99


@pytest.mark.parametrize("has_own_split", [False, True])
def test_one_long_recording_is_split_by_time_with_a_gap(tmp_path, has_own_split):
    write_wav(tmp_path / "night.wav", call(0, 301, 2000), 2000)
    rows = [["night.wav", "ab"[n % 7 > 3], n, n + 1.5, part(n // 30)] for n in range(300)]
    path = write_csv(tmp_path / "t.csv", [["file", "label", "start", "end", "split"], *rows])
    corpus = Manifest(path=path, fold=None if has_own_split else "none")
    for fold in corpus.folds:
        assert_apart_in_time(corpus.split(fold))
    assert not has_own_split or len(corpus.split("test").test) == 90
    assert "split by time" in corpus.notes(corpus.folds[0])[0]


def test_one_long_file_for_each_class_is_split_by_time(tmp_path):
    write_classes(tmp_path, lambda name, _: f"{name}/all.wav", count=1, seconds=60)
    split = Folder(root=str(tmp_path)).split("0")
    assert_apart_in_time(split)
    assert all({clip.labels[0] for clip in of} == set(PITCHES) for of in split.parts.values())


def test_the_overlapping_slices_of_one_recording_are_split_by_time(tmp_path):
    whole = call(0, 101)
    for number in range(100):
        write_wav(
            tmp_path / f"{'ab'[number % 2]}/{number}.wav",
            whole[:, 8000 * number :][:, :16_000],
            8000,
        )
    parts = {int(file[2:-4]): part for file, part in parts_of(Folder(root=str(tmp_path))).items()}
    assert len(set(parts.values())) == 3 and len(parts) > 60
    assert all(parts.get(number + 1, part) == part for number, part in parts.items())


def test_silent_files_are_not_one_group(tmp_path):
    write_classes(tmp_path, lambda name, n: f"{name}/{n}.wav")
    silent = write_wav(tmp_path / "quiet/0.wav", np.zeros((1, 4000)), 8000)
    for number in range(1, 10):
        shutil.copy(silent, silent.with_stem(str(number)))
    assert len({clip.group for clip in Folder(root=str(tmp_path)).clips}) == 40


@pytest.mark.parametrize(
    ("training", "held_out", "keys"),
    [
        ("birds_train", "birds_test", {}),
        ("labels", "holdout_labels", {}),
        ("fold1_train", "fold1_evaluate", {}),
        ("lernen", "pruefen", {"train": "lernen"}),
    ],
)
def test_a_split_into_tables_stands_or_is_asked_about(tmp_path, training, held_out, keys):
    rows = write_classes(tmp_path, lambda name, n: f"audio/{PITCHES[name] + n}.wav")
    for stem in (training, held_out):
        own = [row[:2] for row in rows if part(row[2], held_out, training) == stem]
        write_csv(tmp_path / f"{stem}.csv", [["file", "label"], *own])
    assert numbers_by_part(Manifest(path=str(tmp_path), **keys)) == LAST_THREE
    assert numbers_by_part(corpus_from_options(tmp_path, keys)) == LAST_THREE
    if keys:
        with pytest.raises(UserError, match=r"data\.train=lernen"):
            parts_of(Manifest(path=str(tmp_path)))


@pytest.mark.parametrize(
    ("first", "second"), [("TRAINING SET", "TEST SET"), ("", "# held out until the end")]
)
def test_headings_between_the_rows_are_a_split(flat, first, second):
    folder, rows = flat
    sections = [[row[:2] for row in rows if (row[2] > 6) == later] for later in (False, True)]
    lines = [["file", "label"], [first], *sections[0], [second], *sections[1]]
    assert numbers_by_part(Manifest(path=write_csv(folder / "t.csv", lines))) == LAST_THREE
    titled = [["Our test corpus"], lines[0], *sections[0], ["# mic test removed"], *sections[1]]
    assert parts_of(Manifest(path=write_csv(folder / "t.csv", titled))) == parts_of(table(flat, {}))


@pytest.mark.parametrize("column", ["id", "split"])
def test_numbered_names_of_parts_are_a_split(flat, column):
    numbers = iter(range(99))
    corpus = table(flat, {column: lambda n: f"{part(n)}_{next(numbers):03}"})
    assert numbers_by_part(corpus) == LAST_THREE


def test_a_json_list_for_each_part_is_a_split(flat):
    folder, rows = flat
    lists = {"train": [], "test": []}
    for file, name, number in rows:
        lists[part(number)].append({"file": file, "label": name})
    (folder / "t.json").write_text(json.dumps(lists, indent=1))
    assert numbers_by_part(Manifest(path=str(folder / "t.json"))) == LAST_THREE


@pytest.mark.parametrize("form", ["{}_{}", "{1}-{0}", "{} ({})"])
def test_a_part_in_the_name_of_each_class_is_a_split(tmp_path, form):
    rows = write_classes(tmp_path / "in", lambda name, n: f"{form.format(name, part(n))}/{n}.wav")
    labelled = [[f"in/{file}", file.split("/")[0]] for file, _, _ in rows]
    path = write_csv(tmp_path / "t.csv", [["file", "label"], *labelled])
    for corpus in (Folder(root=str(tmp_path / "in")), Manifest(path=path)):
        assert numbers_by_part(corpus) == LAST_THREE and corpus.classes == set(PITCHES)


def test_one_name_with_the_word_test_is_no_split(tmp_path):
    classes = dict(zip(["siren", "siren_test", "freight_train"], PITCHES.values(), strict=True))
    write_classes(tmp_path, lambda name, n: f"{name}/{n}.wav", classes=classes)
    write_wav(tmp_path / "siren/holdout.wav", call(150, 0.5, seed=99), 8000)
    corpus = Folder(root=str(tmp_path))
    assert corpus.classes == set(classes) and len(corpus.folds) == 5


@pytest.mark.parametrize(
    "name", ["testing_list.txt", "meta/holdout.lst", "split.csv", "test.json", "a.yaml"]
)
def test_a_list_among_the_class_folders_is_a_split(tmp_path, name):
    rows = write_classes(tmp_path, lambda name, n: f"{name}/{n}.wav")
    (tmp_path / "notes on the test.txt").write_text("Nothing unusual, so far.")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    lines = [[file] for file, _, number in rows if number > 6]
    if name == "split.csv":
        lines = [["file", "set"], *([file, part(number)] for file, _, number in rows)]
    write_csv(tmp_path / name, lines)
    if name.endswith((".json", ".yaml")):
        files = [file for (file,) in lines]
        (tmp_path / name).write_text(json.dumps(files if "test" in name else {"test": files}))
    corpus = Folder(root=str(tmp_path))
    assert numbers_by_part(corpus) == LAST_THREE
    assert corpus.listing.account.entries["file", name] == ("used", "the split")
    assert len(Folder(root=str(tmp_path), fold="none").folds) == 5

    (tmp_path / "train.txt").write_text("hum/9.wav\n")
    with pytest.raises(UserError, match=r"hum/9.wav in \w+, but it is in \w+ too"):
        parts_of(Folder(root=str(tmp_path)))


def test_copies_that_are_named_after_their_recording_stay_with_it(tmp_path):
    write_classes(tmp_path, lambda name, n: f"{name}/{n // 2}{'_pitch' if n % 2 else ''}.wav")
    assert len({clip.group for clip in Folder(root=str(tmp_path)).clips}) == 15


def test_times_in_minutes_are_asked_about_and_t_min_is_not_minutes(tmp_path):
    write_wav(tmp_path / "night.wav", call(0, 200, 2000), 2000)

    def spans(names, times, **keys):
        rows = [["night.wav", label, *of] for label, of in zip("ab", times, strict=True)]
        path = write_csv(tmp_path / "t.csv", [["file", "label", *names], *rows])
        listing = Manifest(path=path, **keys).listing
        listing.account.require_answers()
        return [clip.times for clip in listing.clips]

    assert spans(["t_min", "t_max"], [[5, 9], [90, 95]]) == [(5, 9), (90, 95)]
    minutes = [["0.05", "0.12"], ["2.50", "3.10"]]
    with pytest.raises(UserError, match=r"may be minutes.*data\.start=start"):
        spans(["start", "end"], minutes)
    assert spans(["start", "end"], minutes, start="start") == [(0.05, 0.12), (2.5, 3.1)]


def test_other_tables_among_the_class_folders_are_no_split(tmp_path):
    classes = dict(zip(["train", "bus", "tram"], PITCHES.values(), strict=True))
    rows = write_classes(tmp_path / "in", lambda name, n: f"{name}/{n}.wav", classes=classes)
    expected = parts_of(Folder(root=str(tmp_path / "in")))
    write_csv(tmp_path / "in/vehicles.csv", [["file", "vehicle"], *(row[:2] for row in rows)])
    folder_job(tmp_path / "in", "fold=1").run().path.rename(tmp_path / "in/run")
    assert parts_of(Folder(root=str(tmp_path / "in"))) == expected


def test_folds_in_the_files_names_rotate(tmp_path):
    rows = write_classes(tmp_path, lambda name, n: f"{name}/fold{n % 3 + 1}_{n}.wav")
    path = write_csv(tmp_path / "t.csv", [["file", "label"], *(row[:2] for row in rows)])
    for corpus in (Folder(root=str(tmp_path)), Manifest(path=path)):
        assert numbers_by_part(corpus, 2)["test"] == {1, 4, 7}


def test_groups_in_a_table_among_the_class_folders_are_asked_about(tmp_path):
    rows = write_classes(tmp_path, lambda name, n: f"{name}/{n}.wav")
    write_csv(tmp_path / "who.csv", [["file", "speaker"], *([f, n // 2] for f, _, n in rows)])
    with pytest.raises(UserError, match=r"who.csv gives each recording's speaker.*group=none"):
        parts_of(Folder(root=str(tmp_path)))
    assert len(parts_of(Folder(root=str(tmp_path), group="none"))) == 30


def test_a_remark_that_holds_rows_back_is_asked_about(flat):
    columns = {"comment": lambda n: "test set - do not train" if n > 6 else ""}
    with pytest.raises(UserError, match=r"data\.fold=comment"):
        parts_of(table(flat, columns))
    assert numbers_by_part(table(flat, columns, fold="comment", train="(none)")) == LAST_THREE
    assert len(parts_of(table(flat, {"comment": lambda n: "a test tone" * (n > 6)}))) == 30


def test_folds_are_ordered_by_their_numbers():
    names = ["test", "Fold10", "10", "fold2", "eval", "2"]
    assert sorted(names, key=fold_order) == ["2", "10", "eval", "fold2", "Fold10", "test"]
