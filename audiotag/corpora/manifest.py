"""A user's own recordings, listed in a table."""

import os
import re
import statistics
import unicodedata
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import soundfile
from pydantic import PositiveFloat

from audiotag.corpora.corpus import Corpus
from audiotag.corpora.table import AUDIO_NAME, Fits, Table, read_table
from audiotag.data.clips import Clip
from audiotag.data.splits import draw_folds
from audiotag.errors import UserError
from audiotag.task import Task

LABEL_COLUMN = re.compile(r"(.*[ _-])?(labels?|class|category|tags?|scene)", re.IGNORECASE)
FOLD_COLUMN = re.compile(r"fold|split", re.IGNORECASE)
GROUP_LIKE = re.compile(
    r"group|site|speaker|recorder|identifier|location|session|src", re.IGNORECASE
)
TIME_COLUMN = re.compile(r"(start|end|onset|offset)([ _-].*|time)?", re.IGNORECASE)
LABEL_SEPARATOR = re.compile(r"[;|]")
SHORTEST_CLIP, LONGEST_CLIP = 1.0, 10.0  # seconds
MEASURED_FILES = 200


@dataclass(kw_only=True)
class Manifest(Corpus):
    path: str | None = None
    file: str | None = None
    label: str | None = None
    group: str | None = None
    fold: str | None = None
    clip_seconds: PositiveFloat | None = None

    @cached_property
    def table(self) -> Table:
        if self.path is None:
            raise UserError("data=manifest needs a table of recordings: data.path=FILE.csv.")
        return read_table(Path(self.path).expanduser())

    @property
    def title(self) -> str:
        return self.table.path.name

    @cached_property
    def task(self) -> Task:
        labels = [clip.labels or () for clip in self.clips]
        classes = tuple(sorted({name for names in labels for name in names}))
        _check_classes(classes, self.table.path)
        seconds = self.clip_seconds or self._typical_seconds()
        return Task(classes, "tags" if max(map(len, labels)) > 1 else "scenes", seconds)

    @property
    def folds(self) -> tuple[str, ...]:
        names = {clip.fold or "" for clip in self.clips}
        # Numbers in their order; of train and test, test is the one to score.
        return tuple(sorted(names, key=lambda name: (name.lower() != "test", name.zfill(12))))

    def fetch(self) -> Path:
        folder = self.table.path.parent if self.root is None else Path(self.root).expanduser()
        if not folder.is_dir():
            raise UserError(f"data.root={self.root} is not a folder.")
        return folder

    def read(self) -> list[Clip]:
        table = self.table
        if times := [column for column in table.header if TIME_COLUMN.fullmatch(column)]:
            raise UserError(
                f"{table.path} has times ({', '.join(times)}), but a row stands for a whole file. "
                "Cut the recordings, or remove those columns."
            )
        files = self._files()
        labels = [
            tuple(sorted({name.strip() for name in LABEL_SEPARATOR.split(cell)} - {""}))
            for cell in self._required("label", self.label, LABEL_COLUMN.fullmatch)
        ]
        if not all(labels):
            raise UserError(f"{table.path} gives {files[labels.index(())]} no label.")
        groups = self._groups() or files
        folds = self._optional("fold", self.fold, FOLD_COLUMN.fullmatch)
        folds = folds and [name.removesuffix(".0") for name in folds]  # as spreadsheets write them
        rows = zip(
            files, labels, groups, folds or draw_folds(labels, groups, self.split_seed), strict=True
        )
        return [
            Clip(file, self.folder / file, tags, group, fold) for file, tags, group, fold in rows
        ]

    def divide(self, fold: str) -> tuple[list[Clip], list[Clip]]:
        train, test = super().divide(fold)
        tested = {clip.group for clip in test}
        return [clip for clip in train if clip.group not in tested], test

    def notes(self, fold: str) -> list[str]:
        left_out = len(self.clips) - sum(map(len, self.divide(fold)))
        notice = (
            f"{left_out} clip(s) were left out of training: their groups also lie in this fold."
        )
        return [notice] if left_out else []

    def _files(self) -> list[str]:
        def holds_audio(column: str) -> bool:
            return any(map(AUDIO_NAME.search, self.table.cells(column)))

        files = [file.replace("\\", "/") for file in self._required("file", self.file, holds_audio)]
        file, count = Counter(map(os.path.normpath, files)).most_common(1)[0]
        if count > 1:
            raise UserError(
                f"{self.table.path} lists {file} {count} times. Give each file one row, with its "
                "labels separated by semicolons."
            )
        return files

    def _groups(self) -> list[str] | None:
        groups = self._optional("group", self.group, lambda column: column.lower() == "group")
        likely = [column for column in self.table.header if GROUP_LIKE.search(column)]
        if groups is None and self.group is None and likely:
            raise UserError(
                f"Clips with the same {likely[0]} may be too alike to train on and test on. "
                f"Keep them together with data.group={likely[0]}, or say data.group=none."
            )
        return groups

    def _optional(self, key: str, name: str | None, fits: Fits) -> list[str] | None:
        column = None if name == "none" else self.table.find(f"data.{key}", name, fits)
        return None if column is None else self.table.filled_cells(column)

    def _required(self, key: str, name: str | None, fits: Fits) -> list[str]:
        if cells := self._optional(key, name, fits):
            return cells
        raise UserError(
            f"Name the {key} column of {self.table.path} with data.{key}=COLUMN. "
            f"Its columns are: {', '.join(self.table.header)}."
        )

    def _typical_seconds(self) -> float:
        """The median length of a sample of the files."""
        paths, lengths = sorted(clip.path for clip in self.clips), []
        for path in paths[:: 1 + len(paths) // MEASURED_FILES]:
            with suppress(soundfile.LibsndfileError):  # decoding lists all bad files at once
                lengths.append(soundfile.info(path).duration)
        if not lengths:
            raise UserError(
                f"The files of {self.table.path} cannot be opened, for example {paths[0]}. "
                "If their paths start from another folder, name it with data.root=DIR."
            )
        return min(max(round(statistics.median(lengths), 1), SHORTEST_CLIP), LONGEST_CLIP)


def _spelling(name: str) -> str:
    """The same for labels that differ only in case, spacing, encoding or a final full stop."""
    letters = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s\x00-\x1f\u200b]|\.$", "", letters)


def _check_classes(classes: tuple[str, ...], path: Path) -> None:
    if len(classes) < 2:
        raise UserError(f"{path} has only the label {classes[0]}; a model needs two or more.")
    spellings: dict[str, str] = {}
    for name in classes:
        if (other := spellings.setdefault(_spelling(name), name)) != name:
            raise UserError(f"{path} has the labels {other!a} and {name!a}. Use one spelling.")
        if "," in name and any(part.strip() in classes for part in name.split(",")):
            raise UserError(
                f"{path} has the label {name!r}, which looks like several. "
                "Separate labels by semicolons, or take the comma out."
            )
