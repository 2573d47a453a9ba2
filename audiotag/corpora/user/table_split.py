"""Finds the user's split in a table: in its columns, its headings, its name or its paths."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import NamedTuple

from audiotag.corpora.user.columns import (
    Columns,
    are_equivalent,
    follows_from,
    is_named_label,
    is_named_ordinary,
)
from audiotag.corpora.user.labels import Labels, holds_flags, read_flags
from audiotag.corpora.user.names import are_numbered, spelling, words
from audiotag.corpora.user.parts import (
    MOST_PARTS,
    NO_NAME,
    Role,
    Verdict,
    judge_folders,
    role_of,
    says_fold,
)
from audiotag.corpora.user.split_in_names import (
    part_named_in,
    part_words_except,
    parts_in_file_names,
    parts_in_names,
)
from audiotag.errors import UserError

OTHER_SPLIT = "a split that is not used"


class FoundSplit(NamedTuple):
    names: list[str] | None  # each row's part, as the user wrote it
    where: str  # for messages
    are_folds: bool


class TableSplit:
    """Claims the split's columns when it is created, so that they are not mistaken for classes."""

    def __init__(self, columns: Columns) -> None:
        self.columns, key = columns, columns.keys["fold"]
        self.marks = self._marking_columns()
        self.named = [
            name
            for name, cells in columns.free.items()
            if name not in self.marks and not is_named_label(name) and holds_parts(name, cells)
        ]
        if key:
            others = [name for name, role in self.marks.items() if role != Role.UNUSED]
            columns.leave_out([*self.named, *others], OTHER_SPLIT)
            self.marks = {name: role for name, role in self.marks.items() if name not in others}
            self.named = columns.named("fold")
        columns.use([*self.named, *self.marks], "the split")

    def _marking_columns(self) -> dict[str, Role]:
        """Columns of 0 and 1 such as is_test, each with the part whose rows it marks."""
        marks, table = {}, self.columns.table
        for name, cells in self.columns.free.items():
            if (role := role_of(name)) and holds_flags(cells):
                with suppress(UserError):  # a bad cell is reported later
                    is_most = sum(read_flags(table, name)) > len(cells) / 2
                    # `train` on a few rows may mean the vehicle, and `valid` on most "correct".
                    if (role, is_most) not in ((Role.TRAIN, False), (Role.VALID, True)):
                        marks[name] = role
        return marks

    def read(
        self, files: Sequence[str], labels: Sequence[Labels], tables: Sequence[str]
    ) -> FoundSplit:
        """Finds each row's part. `tables` names each row's table, if there are several."""
        table, stems = self.columns.table, [PurePosixPath(name).stem for name in tables]
        classes = {name for of_row in set(labels) for name in of_row}
        by_table = _parts_of_sections(stems, classes)
        by_section = by_table or _parts_of_sections(table.headings, classes)
        names, where, column = None, table.name, self._column(labels)
        if column:
            cells = table.columns[column]
            if len(set(cells)) > MOST_PARTS:  # such as train_001 and test_059
                cells = parts_in_names(cells, ()) or cells
            others = by_section or [stem if role_of(stem) else NO_NAME for stem in stems]
            names = [cell or other for cell, other in zip(cells, others, strict=True)]
            where = f"{where}, column {column},"
        elif not self.columns.keys["fold"] and {*self.marks.values()} <= {Role.UNUSED}:
            names = (
                by_section
                or _parts_in_folders(files, labels)
                or parts_in_file_names(files, classes)
                or self._parts_in_identifiers(classes)
            )
            # A few tables of the same classes may be a split whose names are not known to us.
            is_few = 1 < len(set(stems)) <= 3 and not are_numbered(set(stems))
            if not names and is_few and not follows_from(labels, stems):
                names = stems
        if self.marks:
            names = self._with_marks(names or [self._unmarked_part()] * len(files))
        are_folds = says_fold(column) if column else any(map(says_fold, set(names or ())))
        return FoundSplit(names, where, are_folds)

    def _column(self, labels: Sequence[Labels]) -> str | None:
        cells, named = self.columns.table.columns, list(self.named)
        for name in self.named if any(labels) and not self.columns.keys["fold"] else ():
            is_sure = _is_named_split(name) or all(map(role_of, set(cells[name]) - {""}))
            if not is_sure and follows_from(labels, cells[name]):  # vehicles include `train`
                self.columns.leave_out([name], "follows from the label")
                named.remove(name)
        if not all(are_equivalent(cells[named[0]], cells[name]) for name in named[1:]):
            raise self.columns.question(
                named,
                f"{self.columns.table.name} has several columns that could be the split: "
                f"{', '.join(named)}. Choose one, as in data.fold={named[0]}.",
            )
        return named[0] if named else None

    def _parts_in_identifiers(self, classes: set[str]) -> list[str] | None:
        for name, cells in self.columns.free.items():
            is_text = is_named_ordinary(name) or any(len(cell.split()) > 2 for cell in set(cells))
            are_many = len(set(cells)) > MOST_PARTS
            if are_many and not is_text and (parts := parts_in_names(cells, classes)):
                self.columns.use([name], "the split")
                return parts
        return None

    def _unmarked_part(self) -> str:
        roles = self.marks.values()
        return str(next((r for r in (Role.TRAIN, Role.TEST) if r not in roles), Role.UNUSED))

    def _with_marks(self, names: list[str]) -> list[str]:
        """A row with several marks goes into the part that is furthest from training."""
        training_first = sorted(self.marks.items(), key=lambda item: list(Role).index(item[1]))
        for column, role in training_first:
            marked = zip(names, read_flags(self.columns.table, column), strict=True)
            names = [str(role) if is_marked else name for name, is_marked in marked]
        return names


def _is_named_split(column: str) -> bool:
    return says_fold(column) or bool({"split", "partition"}.intersection(words(column)))


def holds_parts(column: str, cells: Sequence[str]) -> bool:
    """Whether the column holds a split, judging by its name or by its values."""
    values = set(cells) - {""}
    if _is_named_split(column):
        return True
    if not 0 < len(values) <= MOST_PARTS:
        return False
    roles = [role_of(value) for value in values]
    has_training = Role.TRAIN in roles and roles.count(None) <= 2
    return all(roles) or has_training or all(map(says_fold, values))


def _parts_in_folders(files: Sequence[str], labels: Sequence[Labels]) -> list[str] | None:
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
    return None


def _parts_of_sections(titles: Sequence[str], classes: set[str]) -> list[str] | None:
    """Each row's part, if the titles of its tables or of a table's sections name several."""
    part_words = part_words_except(classes)
    parts = {
        t: t if role_of(t) and t not in classes else part_named_in(t, part_words) for t in {*titles}
    }
    return [parts[title] for title in titles] if len(set(parts.values())) > 1 else None
