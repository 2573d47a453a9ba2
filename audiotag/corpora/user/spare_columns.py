"""A table's groups, and the columns that no key and no known name has claimed.

Such a column is left out only for a reason that can be stated. Any other could be a split, or mark
clips that must stay together, so it is asked about.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from audiotag.corpora.user.columns import (
    Columns,
    follows_from,
    is_named_group,
    is_named_label,
    is_named_ordinary,
)
from audiotag.corpora.user.labels import holds_flags
from audiotag.corpora.user.names import whole_number, words
from audiotag.corpora.user.parts import MOST_PARTS, NO_NAME
from audiotag.corpora.user.split_in_names import LEAST_HELD_OUT, NOT_FOR_TRAINING
from audiotag.errors import some

LICENCE = re.compile(r"cc[-_ ]?(0|by)|creative ?commons|public domain|rights reserved", re.I)
DECIMAL = re.compile(r"[-+]?\d*[.,]\d+([eE][-+]?\d+)?")
DATE, TIME = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([ T].*)?", r"\d\d?:\d\d(:[\d.]+)?( ?[ap]m)?"
DATE_OR_TIME = re.compile(f"{DATE}|{TIME}", re.I)
LEAST_SHARED = 0.3  # in a column of groups, this share of files has another file's value
MOST_WORDS = 3  # a cell with more words is free text, not a name


@dataclass
class SpareColumns:
    columns: Columns
    files: Sequence[str]
    labels: Sequence[Hashable]
    parts: Sequence[str] | None  # each row's part, if the user has a split
    has_groups: bool = False

    def read_groups(self) -> list[str]:
        columns, purpose = self.columns, "the groups"
        found = columns.named("group")
        if not columns.keys["group"]:
            found = [name for name in columns.free if words(name) == ("group",)][:1]
            if not found and (found := self._columns_behind_the_split()[:1]):
                purpose = "the groups, since your split keeps its values apart"
        self.has_groups = bool(found or columns.keys["group"])
        if not found:
            return [""] * len(self.files)
        with columns.reading(found, purpose):
            cells = columns.table.filled_cells(found[0])
        # Site A and site a are one place, and keeping them apart would leak.
        keys = {cell: " ".join(whole_number(cell).casefold().split()) for cell in set(cells)}
        chosen = {keys[cell]: cell for cell in sorted(keys)}
        return [chosen[keys[cell]] for cell in cells]

    def _columns_behind_the_split(self) -> list[str]:
        """Columns that the user's split may have been made by, those with fewest values first."""
        free = self.columns.free
        fitting = [
            name
            for name, cells in free.items()
            if self.parts
            and not self._reason_to_leave_out(name)
            and _each_value_in_one_part(cells, self.parts)
        ]
        return sorted(fitting, key=lambda name: len(set(free[name])))

    def leave_out_or_ask(self) -> None:
        columns, groups, splits = self.columns, [], []
        fold = columns.keys["fold"]
        for name, cells in list(columns.spare.items()):
            marks_rows = holds_flags(cells) or len(set(cells) - {""}) == 1
            marks_rows |= _says_not_for_training(cells)
            if reason := self._reason_to_leave_out(name):
                columns.leave_out([name], reason)
            elif (marks_rows and fold != "none") or (
                not self.parts and not fold and _may_be_a_split(name, cells)
            ):
                splits.append(name)
            elif self.has_groups:
                columns.leave_out([name], "could be groups, but the groups are already chosen")
            elif self.parts and not _looks_like_identifiers(name, cells):
                columns.leave_out([name], "has few values, and the table has its own split")
            else:
                groups.append(name)
        if groups:
            likely = columns.account.likely_answers["group"] = max(groups, key=is_named_group)
            columns.account.ask(
                f"Clips with the same {' or '.join(groups)} may be too similar to divide between "
                f"training and test. Keep them together with data.group={likely}, or add "
                "data.group=none.",
                names=groups,
            )
        for name in splits:
            values = some(sorted(value or NO_NAME for value in set(columns.spare[name])))
            columns.account.ask(
                f"What does the column {name} ({values}) mean? If it is your split, add "
                f"data.fold={name}. If clips with the same value must stay on one side of the "
                f"split, add data.group={name}. If it does not matter, add "
                f"data.ignore={','.join([*columns.named('ignore'), *splits])}.",
                names=[name],
            )

    def _reason_to_leave_out(self, column: str) -> str | None:
        cells, labels = self.columns.spare[column], self.labels
        counts = Counter(filter(None, cells))
        if len(set(cells)) == 1:
            return "the same in every row" if counts else "empty"
        if self.parts is None and not self.columns.keys["fold"] and _says_not_for_training(cells):
            return None
        if is_named_ordinary(column) or all(map(LICENCE.search, counts)):
            return "describes the recordings"
        if follows_from(labels, cells) and len(set(labels)) <= len(cells) / 2:
            return "follows from the label"
        named = [self.columns.table.columns[name] for name in self.columns.named("label")]
        if named and (is_named_label(column) or all(map(holds_flags, [cells, *named]))):
            return "labels, but data.label names others"
        if len(counts) == 1:  # a mark on some rows
            return None
        files_with = Counter(cell for cell, _ in set(zip(cells, self.files, strict=True)) if cell)
        if sum(n for n in files_with.values() if n > 1) < LEAST_SHARED * files_with.total():
            return "differs from file to file"
        if is_named_group(column):
            return None
        if any(DECIMAL.fullmatch(whole_number(value)) for value in counts):
            return "measurements"
        if sum(n for text, n in counts.items() if len(text.split()) > MOST_WORDS) > len(cells) / 4:
            return "free text"
        if all(map(DATE_OR_TIME.fullmatch, counts)) and not _predicts_the_label(cells, labels):
            return "dates or times that say little about the label"
        return None


def _says_not_for_training(cells: Sequence[str]) -> bool:
    """Whether one remark on many rows says that they are not for training."""
    count = max(Counter(filter(NOT_FOR_TRAINING.search, cells)).values(), default=0)
    return max(3, LEAST_HELD_OUT * len(cells)) <= count < len(cells)


def _predicts_the_label(cells: Sequence[str], labels: Sequence[Hashable]) -> bool:
    """Whether two rows with the same cell have the same label far more often than any two."""

    def pairs(values: Sequence[Hashable]) -> int:
        return sum(count * (count - 1) for count in Counter(values).values())

    by_chance = pairs(labels) / (len(labels) * (len(labels) - 1))
    agreeing = pairs(list(zip(cells, labels, strict=True))) / max(1, pairs(cells))
    return agreeing > by_chance + (1 - by_chance) / 3


def _may_be_a_split(column: str, cells: Sequence[str]) -> bool:
    """Whether it holds a few parts, or the numbers of folds."""
    values = set(map(whole_number, set(cells)))
    counting = [{str(n) for n in range(first, first + len(values))} for first in (0, 1)]
    is_few = len(values) <= 3 or (len(values) <= MOST_PARTS and values in counting)
    return is_few and not is_named_group(column)


def _looks_like_identifiers(column: str, cells: Sequence[str]) -> bool:
    values = set(cells)
    has_digits = all(re.search(r"\d", value) for value in values)
    return is_named_group(column) or len(values) > MOST_PARTS or (len(values) >= 5 and has_digits)


def _each_value_in_one_part(cells: Sequence[str], parts: Sequence[str]) -> bool:
    """Whether the user made the split by this column: its many values each keep to one part."""
    parts_of = defaultdict(list)
    for cell, part in zip(cells, parts, strict=True):
        parts_of[cell].append(part)
    shared = [of_value for of_value in parts_of.values() if len(of_value) > 1]
    crossing = sum(len(set(of_value)) > 1 for of_value in shared)
    is_enough = all(cells) and len(set(parts)) > 1 and len(shared) >= max(8, 2 * len(set(parts)))
    return is_enough and crossing <= 0.05 * len(shared)
