"""A user's own recordings, listed in a table."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from audiotag.corpora.user.corpus import PART_NAMES, UserCorpus
from audiotag.corpora.user.labels import GROUP_LIKE, read_labels, spelling
from audiotag.corpora.user.table import Fits, Table, is_audio_name, read_table
from audiotag.corpora.user.times import read_times, time_columns
from audiotag.data.clips import Clip
from audiotag.errors import UserError
from audiotag.files import as_file_name, as_text

FOLD_COLUMN = re.compile(r"fold|split", re.IGNORECASE)


@dataclass(kw_only=True)
class Manifest(UserCorpus):
    path: str | None = None
    file: str | None = None
    label: str | None = None
    separator: str | None = None
    fold: str | None = None
    start: str | None = None
    end: str | None = None

    @cached_property
    def table(self) -> Table:
        if self.path is None:
            raise UserError("data=manifest needs a table of recordings: data.path=FILE.csv.")
        return read_table(Path(self.path).expanduser())

    @property
    def title(self) -> str:
        return as_text(self.table.path.name)

    def fetch(self) -> Path:
        folder = self.table.path.parent if self.root is None else Path(self.root).expanduser()
        if not folder.is_dir():
            raise UserError(f"data.root={self.root} is not a folder.")
        return folder

    def list_clips(self) -> list[Clip]:
        table = self.table
        file = table.find("data.file", self.file, lambda c: any(map(is_audio_name, table.cells(c))))
        assert file is not None  # a table has audio files, or it is refused
        group = self._column("group", self.group, lambda column: column.lower() == "group")
        fold = self._column("fold", self.fold, FOLD_COLUMN.fullmatch)
        if fold is None:
            fold = self._column("fold", self.fold, self._holds_parts)
        start_and_end = time_columns(table, self.start, self.end)
        taken = [name for name in (file, group, fold, *start_and_end) if name]
        taken += [c for c in table.header if FOLD_COLUMN.fullmatch(c) or self._holds_parts(c)]

        files = [cell.replace("\\", "/") for cell in table.filled_cells(file)]
        labels = read_labels(table, self.label, self.separator, taken)
        groups = _one_spelling(table.filled_cells(group)) if group else [""] * len(files)
        folds = list(map(_fold, table.filled_cells(fold))) if fold else [None] * len(files)
        if odd := _misspelt_parts(folds):
            raise UserError(f"{table.path} has the {fold} {odd[0]!r}. Write train, valid or test.")
        times = read_times(table, start_and_end)
        (name, _), count = Counter(
            zip(map(os.path.normpath, files), times, strict=True)
        ).most_common(1)[0]
        if count > 1:
            raise UserError(
                f"{table.path} lists {name} {count} times. Give each file, or each part of one, "
                "one row, with its labels separated by semicolons."
            )
        return [
            Clip(name, self.folder / as_file_name(name), tags, group, fold, "", *span)
            for name, tags, group, fold, span in zip(
                files, labels, groups, folds, times, strict=True
            )
        ]

    @cached_property
    def likely_groups(self) -> list[str]:
        """Columns that may tell which clips are alike, if the user has not said."""
        if self.group or self.listed[0].group:
            return []
        labels = {name for clip in self.listed for name in clip.labels or ()} | {self.label}
        return [c for c in self.table.header if GROUP_LIKE.search(c) and c not in labels]

    def questions(self) -> list[str]:
        return super().questions() + [
            f"Clips with the same {column} may be too alike to train on and test on. "
            f"Keep them together with data.group={column}, or say data.group=none."
            for column in self.likely_groups[:1]
        ]

    def _column(self, key: str, name: str | None, fits: Fits) -> str | None:
        return None if name == "none" else self.table.find(f"data.{key}", name, fits)

    def _holds_parts(self, column: str) -> bool:
        return all(cell.lower() in PART_NAMES for cell in self.table.cells(column))


def _fold(cell: str) -> str:
    return PART_NAMES.get(spelling(cell), cell.removesuffix(".0"))  # as spreadsheets write numbers


def _misspelt_parts(folds: Sequence[str | None]) -> list[str]:
    """A test clip under another name would be trained on."""
    others = {name for name in folds if name} - PART_NAMES.keys() if "train" in folds else set()
    return [name for name in sorted(others) if get_close_matches(name, ["train", "test"], 1, 0.7)]


def _one_spelling(groups: list[str]) -> list[str]:
    """Site A and site a are one place; keeping them apart would leak."""
    first: dict[str, str] = {}
    return [first.setdefault(" ".join(group.casefold().split()), group) for group in groups]
