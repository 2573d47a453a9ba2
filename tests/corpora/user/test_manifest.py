import csv
import io
import json
import re
from datetime import timedelta

import numpy as np
import openpyxl
import pyarrow.parquet
import pytest

from audiotag import UserError
from audiotag.corpora.user.manifest import Manifest
from tests.helpers import noise, write_classes, write_csv, write_wav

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
    for seed, row in enumerate(ROWS):
        write_wav(folder / row[0], noise(1, 24_000, seed=seed))
    return folder


@pytest.fixture(scope="module")
def long_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")
    hour = write_wav(folder / "hour.wav", np.zeros((1, 3_600_000)), 1000, "PCM_U8")
    (folder / "audio").mkdir()
    for row in ROWS:
        (folder / row[0]).symlink_to(hour)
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


def as_parquet():
    columns = dict(zip(HEADER, zip(*ROWS, strict=True), strict=True))
    columns |= {
        "label": [[label] for label in columns["label"]],
        "fold": [*map(int, columns["fold"])],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), content := io.BytesIO())
    return content.getvalue()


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
    "a row of units": text_of([HEADER, ["path", "name", "-", "(number)"], *ROWS]),
    "a total below": text_of([HEADER, *ROWS, [], ["24 recordings in all"]]),
    "a note of two lines": text_of(
        [[*HEADER, "notes"], *([*r, "wind,\nthen rain, far"] for r in ROWS)]
    ),
    "names without their ending": text_of().replace(".wav", ""),
    "names without their folder": text_of().replace("audio/", ""),
    "paths of another machine": text_of().replace("audio/", "C:\\Users\\me\\AUDIO\\"),
    "marks for a class": text_of(FLAGS).replace(",1,0,g", ",x,0,g").replace(",0,1,g", ",,1,g"),
    "JSON lines": "\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS),
    "JSON": json.dumps([dict(zip(HEADER, row, strict=True)) for row in ROWS], indent=1),
    "Parquet": as_parquet(),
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
def test_times_in_any_usual_form(folder, long_files, start):
    assert manifest(folder, timed(start, "1:00:00"), root=str(long_files)).listing.clips[
        0
    ].times == (61.5, 3600)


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
    assert [len(part) for part in split.parts.values()] == [8, 8, 8]
    assert not {clip.fold for _, clip in corpus.split("valid")} & {final.lower()}


def test_without_folds_five_are_drawn_by_group(folder):
    corpus = manifest(folder, text_of(), fold="none")
    assert corpus.folds == tuple("01234")
    assert len({(clip.group, clip.fold) for clip in corpus.clips}) == 12


def test_a_group_that_crosses_folds_is_kept_out_of_training(folder):
    corpus = manifest(folder, text_of().replace("g11", "g0"))
    split = corpus.split("0")
    assert len(split.test) == 8 and len(split.train) + len(split.valid) == 14
    assert "2 clip(s) were left out" in split.notes()[0]


@pytest.mark.parametrize(
    ("content", "keys", "message"),
    [
        ("", {}, "needs a header"),
        (text_of(ROWS), {}, "needs a header"),
        (text_of().replace("鳥", "птица").replace("é", "e").encode("cp1251"), {}, "data.encoding"),
        (text_of().replace(",g1,0", ',g1,"0'), {}, "line 4: a quote mark"),
        (text_of(), {"train": "x"}, "no such part"),
        (text_of(), {"train": "0", "fold": "none"}, "data.train=0 would do nothing"),
        (text_of(), {"background": "quiet"}, "data.background=quiet would do nothing"),
        (text_of(FLAGS), {"separator": ";"}, "data.separator would do nothing"),
        (text_of(FLAGS).replace("0,1,g", "0,0.5,g"), {}, "data.label="),
        (text_of(FLAGS).replace("鳥", "is_loud"), {}, "data.label=café,is_loud"),
        (text_of(), {"label": "lable"}, "Did you mean label?"),
        (text_of().replace("label", "what"), {}, "data.label=COLUMN"),
        (text_of().replace("group", "class"), {}, "could hold the labels: label, class"),
        (
            text_of().replace("group", "speaker"),
            {"fold": "none"},
            "data.group=speaker, or add data.group=none",
        ),
        (text_of().replace("fold", "start_time"), {}, "has times (start_time)"),
        (text_of().replace("鳥,g0", ",g0"), {}, "line 3: label is empty"),
        (text_of().replace("鳥,g0", "a,b,g0"), {}, "line 3: more values than"),
        (text_of().replace("café,g0", "Café,g0"), {}, "Use one spelling"),
        (text_of().replace("café,g0", "cafe\u0301,g0"), {}, r"'cafe\u0301' and 'caf\xe9'"),
        (text_of().replace("café,g0", "ca\xa0fé.,g0"), {}, "Use one spelling"),
        (text_of().replace("café,g0", '"café, loud",g0'), {}, "looks like several"),
        (text_of().replace("café,g0", "nan,g0"), {}, "line 2: 'nan' is not a label"),
        (
            text_of().replace("café,g0", "café;鳥,g0"),
            {"task_": "scenes"},
            "needs one label for each clip",
        ),
        (text_of(FLAGS).replace("0,1,g0", "0,,g0"), {}, "line 3: 鳥 is empty"),
        (text_of(FLAGS).replace("0,1,g0", "0,2,g0"), {}, "line 3: 鳥 is '2', not 0 or 1"),
        (
            text_of(FLAGS)
            .replace("fold", "kind")
            .replace(",0\r", ",x\r")
            .replace(",1\r", ",y\r")
            .replace(",2\r", ",y\r"),
            {},
            "data.label=café,鳥",
        ),
        (text_of().replace(",0\r", ",train\r").replace(",1\r", ",tset\r"), {}, "the part 'tset'"),
        (re.sub(r",g\d+", ",g", text_of()), {"fold": "none"}, "one recording or one group"),
        (timed("2", "1"), {}, "line 2: '2' to '1' is not a valid time range"),
        (
            timed("0", "1").replace(",0,1\r", ",,1\r", 1),
            {},
            "line 2: '' to '1' is not a valid time range",
        ),
        (timed("0", "900"), {}, "lie past the end of their files"),
        (timed("0", "900").replace("start,end", "start_sample,end_sample"), {}, "has times"),
        (timed("0.5", "1").replace("start,end", "a,b"), {}, "data.start=a data.end=b"),
        (text_of().replace("鳥", "café"), {}, "only the label café"),
        (text_of().replace("take 1,", "take 0,"), {}, "2 times"),
        (text_of().replace("take", "lost"), {}, "data.root=DIR"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 60 else "",
)
def test_unclear_tables_are_refused_with_the_cause(folder, content, keys, message):
    with pytest.raises(UserError, match=re.escape(message)):
        _ = manifest(folder, content, **keys).task


def test_a_table_that_excel_saved_on_windows_keeps_its_accents(folder):
    corpus = manifest(
        folder, text_of(delimiter=";").replace("鳥", "Müller\u2019s").encode("cp1252")
    )
    assert (
        corpus.task.classes == ("Müller\u2019s", "café") and "Windows-1252" in corpus.notes("0")[0]
    )


def test_a_number_with_and_without_decimals_is_one_class(folder):
    text = text_of().replace("鳥", "2").replace("café", "1").replace(",1,g0", ",1.0,g0")
    assert manifest(folder, text).task.classes == ("1", "2")


@pytest.mark.parametrize(
    ("header", "start", "end", "keys"),
    [
        ("t_start,t_end", "0.25", "1.25", {}),
        ("From,To", "0,25", "1,25", {}),
        ("start_ms,end_ms", "250", "1,250", {}),
        ("start,end", "0.25", "1,250", {}),
        ("offset,duration", "0.25", "1", {"start": "offset", "duration": "duration"}),
    ],
)
def test_times_under_other_names_and_in_other_units(folder, header, start, end, keys):
    corpus = manifest(folder, timed(start, end).replace("start,end", header), **keys)
    if (header, end) == ("start,end", "1,250"):  # beside a decimal point, the comma marks thousands
        with pytest.raises(UserError, match="past the end"):
            _ = corpus.clips
    else:
        assert corpus.clips[0].times == (0.25, 1.25)


def test_a_comma_in_a_time_is_settled_by_the_other_times_or_asked_about(folder, long_files):
    assert (
        manifest(folder, timed("900", "1,200"), root=str(long_files)).listing.clips[0].end == 1200
    )
    assert manifest(folder, timed("1,100", "1,200")).clips[0].end == 1.2
    with pytest.raises(UserError, match="thousands or decimals"):
        _ = manifest(folder, timed("1,100", "1,200"), root=str(long_files)).clips


def test_raven_times_over_several_files_start_at_the_file_offset(folder):
    header = ["Begin File", "label", "Begin Time (s)", "End Time (s)", "File Offset (s)"]
    rows = [
        [file, label, 1.5 * n + 0.5, 1.5 * n + 1, 0.5] for n, (file, label, *_) in enumerate(ROWS)
    ]
    assert {clip.times for clip in manifest(folder, text_of([header, *rows])).clips} == {(0.5, 1)}


def test_a_missing_file_is_not_replaced_by_its_namesake(tmp_path):
    rows = write_classes(tmp_path, lambda name, n: f"{name}/{n}.wav")
    (tmp_path / "hum/3.wav").unlink()
    path = write_csv(tmp_path / "t.csv", [["file", "label"], *(row[:2] for row in rows)])
    with pytest.raises(UserError, match=r"hum/3\.wav: No such file"):
        _ = Manifest(path=path).clips
