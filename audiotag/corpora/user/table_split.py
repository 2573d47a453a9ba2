"""Finds the user's split in a table: in a column of names, in 0/1 columns, or in its paths."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from audiotag.corpora.user.columns import Columns, follows_from, is_named_label, say_the_same
from audiotag.corpora.user.labels import Labels, holds_flags, read_flags
from audiotag.corpora.user.names import spelling, words
from audiotag.corpora.user.parts import (
    MOST_PARTS,
    NO_NAME,
    Role,
    Verdict,
    judge_folders,
    parts_in_file_names,
    role_of,
    says_fold,
)
from audiotag.errors import UserError


class FoundSplit(NamedTuple):
    names: list[str] | None  # each row's part, as the user wrote it
    where: str  # for messages
    are_folds: bool


class TableSplit:
    """Making one claims the split's columns, which could otherwise be taken for classes."""

    def __init__(self, columns: Columns) -> None:
        self.columns, key = columns, columns.keys["fold"]
        self.marks = self._marking_columns()
        self.named = [
            name
            for name, cells in columns.free.items()
            if name not in self.marks and not is_named_label(name) and _holds_parts(name, cells)
        ]
        if key:
            others = [name for name, role in self.marks.items() if role != Role.UNUSED]
            columns.leave_out([*self.named, *others], f"a split, but data.fold={key}")
            self.marks = {name: role for name, role in self.marks.items() if name not in others}
            self.named = columns.named("fold")
        columns.use([*self.named, *self.marks], "the split")

    def _marking_columns(self) -> dict[str, Role]:
        """Such as is_test, each with the part whose rows it marks."""
        marks, table = {}, self.columns.table
        for name, cells in self.columns.free.items():
            if (role := role_of(name)) and holds_flags(cells):
                with suppress(UserError):  # it is asked about later
                    is_most = sum(read_flags(table, name)) > len(cells) / 2
                    # A few rows under `train` may be trains, and most under `valid` the good ones.
                    if (role, is_most) not in ((Role.TRAIN, False), (Role.VALID, True)):
                        marks[name] = role
        return marks

    def read(
        self, files: Sequence[str], labels: Sequence[Labels], tables: Sequence[str]
    ) -> FoundSplit:
        """`tables` names each row's table, where there are several."""
        table, stems = self.columns.table, [PurePosixPath(name).stem for name in tables]
        names, where, column = None, table.name, self._column(labels)
        if column:
            by_table = (stem if role_of(stem) else NO_NAME for stem in stems)
            pairs = zip(table.columns[column], by_table, strict=True)
            names, where = [cell or other for cell, other in pairs], f"{where}, column {column},"
        elif not self.columns.keys["fold"] and {*self.marks.values()} <= {Role.UNUSED}:
            is_by_table = len(set(stems)) > 1 and any(map(role_of, set(stems)))
            names = stems if is_by_table else _parts_in_paths(files, labels)
            where = f"{where}, in its paths,"
        if self.marks:
            names = self._with_marks(names or [self._unmarked_part()] * len(files))
        return FoundSplit(names, where, bool(column and says_fold(column)))

    def _column(self, labels: Sequence[Labels]) -> str | None:
        cells, named = self.columns.table.columns, list(self.named)
        for name in self.named if any(labels) and not self.columns.keys["fold"] else ():
            is_sure = _is_named_split(name) or all(map(role_of, set(cells[name]) - {""}))
            if not is_sure and follows_from(labels, cells[name]):  # vehicles include `train`
                self.columns.leave_out([name], "follows from the label")
                named.remove(name)
        if not all(say_the_same(cells[named[0]], cells[name]) for name in named[1:]):
            raise self.columns.question(
                named,
                f"{self.columns.table.name} has several columns that could be the split: "
                f"{', '.join(named)}. Choose one, as in data.fold={named[0]}.",
            )
        return named[0] if named else None

    def _unmarked_part(self) -> str:
        roles = self.marks.values()
        return str(next((r for r in (Role.TRAIN, Role.TEST) if r not in roles), Role.UNUSED))

    def _with_marks(self, names: list[str]) -> list[str]:
        """A row with several marks goes into the part that is furthest from training."""
        for column, role in sorted(self.marks.items(), key=lambda item: list(Role).index(item[1])):
            marked = zip(names, read_flags(self.columns.table, column), strict=True)
            names = [str(role) if is_marked else name for name, is_marked in marked]
        return names


def _is_named_split(column: str) -> bool:
    return says_fold(column) or bool({"split", "partition"}.intersection(words(column)))


def _holds_parts(column: str, cells: Sequence[str]) -> bool:
    """By its name, or by its values under any name."""
    values = set(cells) - {""}
    if _is_named_split(column) or len(values) > MOST_PARTS:
        return _is_named_split(column)
    roles = [role_of(value) for value in values]
    has_training = Role.TRAIN in roles and roles.count(None) <= 2
    return all(roles) or has_training or all(map(says_fold, values))


def _parts_in_paths(files: Sequence[str], labels: Sequence[Labels]) -> list[str] | None:
    folders = [posixpath.normpath(file).split("/")[:-1] for file in files]
    classes = [";".join(of_row) for of_row in labels]
    for depth in range(max(map(len, folders))):
        names = [path[depth] if depth < len(path) else NO_NAME for path in folders]
        inside = defaultdict(list)
        for name, of_row in set(zip(names, labels, strict=True)):
            inside[name].append(spelling(name) in map(spelling, of_row))
        # A folder that is named after its files' label is a class, even if that is `train`.
        of_a_class = {name for name, fits in inside.items() if 2 * sum(fits) >= len(fits)}
        names = [NO_NAME if name in of_a_class else name for name in names]
        if judge_folders(names, classes, are_labels=True) != Verdict.NO_SPLIT:
            return names
    return parts_in_file_names(files, {name for of_row in set(labels) for name in of_row})
