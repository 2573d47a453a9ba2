import csv
import io
import re
from datetime import timedelta

import openpyxl
import pytest

from audiotag import UserError
from audiotag.corpora.user.manifest import Manifest
from tests.helpers import noise, write_wav

HEADER = ["filename", "label", "group", "fold"]
ROWS = [
    [f"audio/take {i}, é.wav", ("café", "鳥")[i % 2], f"g{i // 2}", str(i // 8)] for i in range(24)
]
FLAGS = [
    ["filename", "café", "鳥", "group", "fold"],
    *([file, int(label == "café"), int(label == "鳥"), *rest] for file, label, *rest in ROWS),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    for row in ROWS:
        write_wav(folder / row[0], noise(1, 24_000))
    return folder


def text_of(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def timed(start, end):
    return text_of([[*HEADER, "start", "end"], *([*row, start, end] for row in ROWS)])


def manifest(folder, content, **keys):
    (folder / "table.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return Manifest(path=str(folder / "table.csv"), **keys)


SAVED_FORMS = {
    "commas": text_of(),
    "tabs": text_of(delimiter="\t", lineterminator="\n"),
    "semicolons": text_of(delimiter=";"),
    "bars": text_of(delimiter="|", lineterminator="\r"),
    "spaces": text_of(delimiter=" "),
    "quoted": text_of(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "byte order mark": text_of().encode("utf-8-sig"),
    "UTF-16": text_of(delimiter="\t").encode("utf-16"),
    "title and empty rows": text_of([["Birds; spring, 2024"], [], HEADER, [""] * 4, *ROWS, []]),
    "separator hint": "sep=;\n" + text_of(delimiter=";"),
    "capitals and padding": text_of([[f" {name.upper()} " for name in HEADER], *ROWS]),
    "other order, spare columns": text_of(["", *row[::-1], ""] for row in (HEADER, *ROWS)),
    "folds as decimals": text_of().replace(",1\r", ",1.0\r"),
    "a 0/1 column for each class": text_of(FLAGS),
    "TRUE and FALSE": text_of(FLAGS).replace(",1,0,g", ",TRUE,FALSE,g"),
    "lists from pandas": text_of([HEADER, *([f, [label], g, k] for f, label, g, k in ROWS)]),
    "two tables pasted together": text_of([HEADER, *ROWS[:9], HEADER, *ROWS[9:]]),
    "a group in two spellings": text_of().replace("鳥,g0", "鳥,G0"),
    "backslashes": text_of().replace("/", "\\"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_saved_form_reads_the_same(folder, form):
    corpus = manifest(folder, SAVED_FORMS[form])
    assert [[c.file, *c.labels, c.group, c.fold] for c in corpus.clips] == ROWS
    assert all(clip.path.is_file() for clip in corpus.clips)
    assert vars(corpus.task) == {"classes": ("café", "鳥"), "kind": "scenes", "clip_seconds": 1.5}


def test_real_scenes(real_data):
    corpus = Manifest(path=str(real_data / "tut_scenes/meta.csv"), group="identifier")
    assert corpus.folds == tuple("0123") and len(corpus.clips) == 600
    assert (len(corpus.task.classes), corpus.task.clip_seconds) == (15, 10)


def test_columns_are_named_by_their_keys_and_paths_start_at_root(folder, tmp_path):
    keys = {"file": "a", "label": "B", "group": "c", "fold": "d", "root": str(folder)}
    rows = [[*"abcd", "original"], *([*row, "x.wav"] for row in ROWS)]
    assert manifest(tmp_path, text_of(rows), **keys).clips == manifest(folder, text_of()).clips


def test_a_workbook_reads_the_same(folder):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("clips")
    rows = ([*row[:3], int(row[3]), timedelta(seconds=0.25), 1.5] for row in ROWS)
    for row in (["Birds"], [], [*HEADER, "Start", "End"], *rows):
        sheet.append([None, *row])
    book.save(folder / "table.XLSX")
    assert (
        Manifest(path=str(folder / "table.XLSX")).clips == manifest(folder, timed(0.25, 1.5)).clips
    )
    book.copy_worksheet(sheet)
    book.save(folder / "table.XLSX")
    with pytest.raises(UserError, match="several sheets"):
        _ = Manifest(path=str(folder / "table.XLSX")).clips


@pytest.mark.parametrize("cell", ["鳥; café", "café|鳥", '"café, 鳥"', "\"['鳥', 'café']\""])
def test_several_labels_in_a_cell_make_tags(folder, cell):
    corpus = manifest(folder, text_of().replace("café,g0", f"{cell},g0"))
    assert corpus.task.kind == "tags" and corpus.clips[0].labels == ("café", "鳥")


def test_an_ignored_fold_column_is_no_class(folder):
    text = text_of(FLAGS).replace(",2\r", ",1\r")
    assert manifest(folder, text, fold="none").task.classes == ("café", "鳥")


def test_a_comma_may_be_part_of_a_name(folder):
    corpus = manifest(folder, text_of().replace("鳥", '"Chicken, rooster"'))
    assert corpus.task.classes == ("Chicken, rooster", "café")


def test_background_is_no_class_unless_the_task_is_scenes(folder):
    text = text_of().replace("鳥", "Background")
    assert vars(manifest(folder, text).task) == {
        "classes": ("café",),
        "kind": "tags",
        "clip_seconds": 1.5,
    }
    assert manifest(folder, text, task_="scenes").task.classes == ("Background", "café")


@pytest.mark.parametrize("start", ["61.5", "6.15E+01", "61,5", "1:01.5", "00:01:01.500"])
def test_times_in_any_usual_form(folder, start):
    assert manifest(folder, timed(start, "1:00:00")).listed[0].times == (61.5, 3600)


def test_parts_of_one_file_stay_together_whatever_their_groups_say(folder):
    rows = [
        [row[0], row[1], f"{row[2]}-{part}", part, part + 0.5] for row in ROWS for part in (0, 1)
    ]
    for keys in ({}, {"group": "none"}):
        corpus = manifest(folder, text_of([[*HEADER[:3], "onset", "offset"], *rows]), **keys)
        assert len({(clip.file, clip.fold) for clip in corpus.clips}) == len(ROWS)


@pytest.mark.parametrize("final", ["TEST", "eval"])
def test_given_training_validation_and_test_parts_are_used_as_such(folder, final):
    parts = ["Train", "val", final]
    rows = [[*row[:3], parts[int(row[3])]] for row in ROWS]
    corpus = manifest(
        folder, text_of([[*HEADER[:3], "split" if final == "eval" else "subset"], *rows])
    )
    split = corpus.split(corpus.fold_named(None))
    assert [clip.file for _, clip in split] == [row[0] for row in ROWS]
    assert [len(part) for part in vars(split).values()] == [8, 8, 8]
    assert not {clip.fold for _, clip in corpus.split("valid")} & {final.lower()}


def test_without_folds_five_are_drawn_by_group(folder):
    corpus = manifest(folder, text_of(), fold="none")
    assert corpus.folds == tuple("01234")
    assert len({(clip.group, clip.fold) for clip in corpus.clips}) == 12


def test_a_group_that_crosses_folds_is_kept_out_of_training(folder):
    corpus = manifest(folder, text_of().replace("g11", "g0"))
    split = corpus.split("0")
    assert len(split.test) == 8 and len(split.train) + len(split.valid) == 14
    assert "2 clip(s) were left out" in corpus.notes("0")[0]


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("", {}, "needs a header"),
        (text_of(ROWS), {}, "needs a header"),
        (text_of().replace("鳥", "x").encode("cp1252"), {}, "Save it as CSV UTF-8"),
        (text_of(), {"label": "lable"}, "no such column. Did you mean label?"),
        (text_of().replace("label", "what"), {}, "data.label=COLUMN"),
        (text_of().replace("group", "class"), {}, "could be data.label: label, class"),
        (text_of().replace("group", "speaker"), {}, "data.group=speaker, or say data.group=none"),
        (text_of().replace("fold", "start_time"), {}, "has times (start_time)"),
        (text_of().replace("鳥,g0", ",g0"), {}, "line 3: label is empty"),
        (text_of().replace("鳥,g0", "a,b,g0"), {}, "line 3: more values than"),
        (text_of().replace("café,g0", "Café,g0"), {}, "Use one spelling"),
        (text_of().replace("café,g0", "cafe\u0301,g0"), {}, r"'cafe\u0301' and 'caf\xe9'"),
        (text_of().replace("café,g0", "ca\xa0fé.,g0"), {}, "Use one spelling"),
        (text_of().replace("café,g0", '"café, loud",g0'), {}, "looks like several"),
        (text_of().replace("café,g0", "nan,g0"), {}, "line 2: 'nan' is no label"),
        (text_of().replace("café,g0", "café;鳥,g0"), {"task_": "scenes"}, "needs one label a clip"),
        (text_of(FLAGS).replace("0,1,g0", "0,,g0"), {}, "line 3: 鳥 is empty"),
        (text_of(FLAGS).replace("0,1,g0", "0,2,g0"), {}, "line 3: 鳥 is '2', not 0 or 1"),
        (
            text_of(FLAGS)
            .replace("fold", "kind")
            .replace(",0\r", ",x\r")
            .replace(",1\r", ",y\r")
            .replace(",2\r", ",y\r"),
            {},
            "data.label=A,B",
        ),
        (text_of().replace(",0\r", ",train\r").replace(",1\r", ",tset\r"), {}, "the fold 'tset'"),
        (text_of(), {"group": "label", "fold": "none"}, "holds 2 recording(s) or group(s)"),
        (timed("2", "1"), {}, "line 2: '2' to '1' is not a stretch of time"),
        (timed("", "1"), {}, "line 2: '' to '1' is not a stretch of time"),
        (
            timed("0", "900").replace("start,end", "start_ms,end_ms"),
            {},
            "a start and an end in seconds",
        ),
        (text_of().replace("鳥", "café"), {}, "only the label café"),
        (text_of().replace("take 1,", "take 0,"), {}, "2 times"),
        (text_of().replace("audio/", "sound/"), {}, "data.root=DIR"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_unclear_tables_are_refused_with_the_cause(folder, content, keys, message):
    with pytest.raises(UserError, match=re.escape(message)):
        _ = manifest(folder, content, **keys).task
