"""Labels: in a table's cells, in a 0/1 column for each class, or in the names of folders."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from audiotag.corpora.user.columns import (
    Columns,
    are_equivalent,
    is_named_group,
    is_named_label,
    is_named_ordinary,
)
from audiotag.corpora.user.names import spelling, whole_number, words
from audiotag.corpora.user.table import Table
from audiotag.errors import UserError, some

# What pandas and spreadsheets write for an empty or broken cell.
NO_VALUE = re.compile(r"nan|<na>|#?n/a|#(ref|value|null|div/0)!|#name\?", re.IGNORECASE)
PRESENT = re.compile(r"1([.,]0*)?(e\+0+)?|true|yes|y|x|[✓✔]", re.IGNORECASE)
ABSENT = re.compile(r"0([.,]0*)?(e\+0+)?|false|no|n", re.IGNORECASE)
SHARE = re.compile(r"[01]?([.,]\d+)?")

Labels = tuple[str, ...]


def read_labels(columns: Columns, separator: str | None) -> list[Labels]:
    """Each row's labels."""
    table, chosen = columns.table, columns.named("label") or _label_columns(columns)
    has_flags = any(holds_flags(table.columns[name]) for name in chosen)
    if len(chosen) == 1 or not has_flags or all(map(is_named_label, chosen)):
        with columns.reading(chosen, "the labels"):
            return _from_cells(table, chosen, separator)
    with columns.reading(chosen, "one class each"):
        if separator:
            raise UserError("data.separator would do nothing, as the labels are 0/1 columns.")
        return _from_flags(table, chosen)


def _label_columns(columns: Columns) -> list[str]:
    free, where = columns.free, columns.table.name
    # If one column has the class's number and another its name, prefer the name.
    named = sorted(filter(is_named_label, free), key=lambda name: _are_numbers(free[name]))
    if different := [name for name in named[1:] if not are_equivalent(free[named[0]], free[name])]:
        raise columns.question(
            named,
            f"{where} has several columns that could hold the labels: {', '.join(named)}. Choose "
            f"one, as in data.label={named[0]}, or join them with "
            f"data.label={','.join([named[0], *different])}.",
        )
    if named:
        return named[:1]

    if not free:
        raise UserError(f"{where} has no column left that could hold the labels. Add one.")
    flags = [name for name in free if holds_flags(free[name])]
    # Ask if another column could hold labels, or if a 0/1 column could be a remark, not a class.
    possible_labels = [
        name for name in free if name not in flags and _may_be_a_label(name, free[name])
    ]
    has_remarks = any(is_named_ordinary(name) or is_named_group(name) for name in flags)
    are_alike = len({words(name)[:1] in (("is",), ("has",)) for name in flags}) == 1
    if len(flags) > 1 and are_alike and not possible_labels and not has_remarks:
        return flags
    raise columns.question(
        [*flags, *possible_labels],
        f"Name the label column of {where} with data.label=COLUMN, or its 0/1 columns with "
        f"data.label={','.join(flags) if len(flags) > 1 else 'A,B'}. "
        f"It has {some(list(free), 40)}.",
    )


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(whole_number(cell).isdecimal() for cell in set(cells))


def _may_be_a_label(column: str, cells: Sequence[str]) -> bool:
    values = set(cells)
    are_shares = all(SHARE.fullmatch(value) for value in values)
    are_few = 1 < len(values) <= max(2, len(cells) / 2)
    return (are_few or are_shares) and not (is_named_ordinary(column) or is_named_group(column))


def holds_flags(cells: Sequence[str]) -> bool:
    """Whether most cells are 0 or 1. A typo in one is then reported, and the class is kept."""
    counts = Counter(filter(None, cells))
    if set(map(str.casefold, counts)) == {"x", "y"}:
        return False
    flags = sum(
        n for cell, n in counts.items() if PRESENT.fullmatch(cell) or ABSENT.fullmatch(cell)
    )
    return flags > 0.7 * counts.total()


def read_flags(table: Table, column: str) -> list[bool]:
    """An empty cell means absent, unless the column has zeros: then it is a mistake."""
    cells = table.columns[column]
    values = set(cells)
    if any(map(ABSENT.fullmatch, values)):
        cells = table.filled_cells(column)
    present = set(filter(PRESENT.fullmatch, values))
    if invalid := {value for value in values - present if value and not ABSENT.fullmatch(value)}:
        row = next(row for row, cell in enumerate(cells) if cell in invalid)
        raise UserError(f"{table.at(row)}: {column} is {cells[row]!r}, not 0 or 1.")
    return [cell in present for cell in cells]


def _from_flags(table: Table, columns: Iterable[str]) -> list[Labels]:
    rows: list[list[str]] = [[] for _ in table.lines]
    for column in sorted(columns):
        for row, is_present in zip(rows, read_flags(table, column), strict=True):
            if is_present:
                row.append(column)
    return list(map(tuple, rows))


def _from_cells(table: Table, columns: Sequence[str], separator: str | None) -> list[Labels]:
    """A row has the labels of all these columns, and needs something in one of them."""
    if len(columns) == 1:
        table.filled_cells(columns[0], "Fill it; for no sound of interest, write background.")
    rows = list(zip(*(table.columns[column] for column in columns), strict=True))
    cells = {cell for row in rows for cell in row}
    plain = {cell for cell in cells if _as_list(cell) is None}
    pattern = re.escape(separator) if separator else _separators(table.name, plain)

    def names_in(cell: str) -> set[str]:
        names = _as_list(cell)
        if names is None:
            names = [cell] if separator == "none" else re.split(pattern, cell)
        return set() if NO_VALUE.fullmatch(cell) else {name.strip() for name in names} - {""}

    names = {cell: names_in(cell) for cell in cells}
    known = set().union(*names.values())
    # 1 and 1.0 are one class.
    same = {name: whole if (whole := whole_number(name)) in known else name for name in known}
    labels = {
        row: tuple(sorted({same[n] for cell in row for n in names[cell]})) for row in set(rows)
    }
    for number, row in enumerate(rows):
        if not labels[row] and plain.issuperset(row):
            raise UserError(f"{table.at(number)}: {', '.join(row)!r} is not a label.")
    return [labels[row] for row in rows]


def _as_list(cell: str) -> list[str] | None:
    """The items, if the cell is a list as pandas, NumPy or JSON write one."""
    if cell.startswith("[") and cell.endswith("]"):
        with_commas = re.sub(r"(?<=['\"\d])\s+(?=['\"\d])", ",", cell) if "," not in cell else cell
        with suppress(ValueError, SyntaxError, TypeError):
            return [str(name) for name in ast.literal_eval(with_commas)]
    return None


def _separators(where: str, cells: Collection[str]) -> str:
    names = {name.strip() for cell in cells for name in re.split("[;|]", cell)}
    remedy = "If commas separate labels, add data.separator=, and otherwise 'data.separator=;'."
    return "[;|,]" if commas_separate(names, where, remedy) else "[;|]"


def commas_separate(names: Collection[str], where: str, remedy: str) -> bool:
    """A comma may separate labels, as in "dog,cat", or be part of one, as in "Chicken, rooster"."""
    pieces = {name: {piece.strip() for piece in name.split(",")} for name in names}
    counts = Counter(piece for of_name in pieces.values() for piece in of_name)
    recurring = {name: [counts[p] > 1 for p in pieces[name]] for name in names if "," in name}
    if not any(map(any, recurring.values())):
        return False
    if all(all(recurs) or ", " not in name for name, recurs in recurring.items()):
        return True
    name = min(name for name in recurring if any(recurring[name]))
    raise UserError(f"{where} has the label {name!r}, which looks like several. {remedy}")


def labels_of_folders(names: Collection[str], where: str) -> dict[str, Labels]:
    """As in BirdNET, the folder `a,b` holds both sounds, and `-a` holds what is not `a`."""
    remedy = "Write several labels with no space after the comma, and one label without a comma."
    is_list = commas_separate({name.removeprefix("-") for name in names}, where, remedy)
    pieces = {n: [piece.strip() for piece in n.split(",")] if is_list else [n] for n in names}
    classes = {piece for of_name in pieces.values() for piece in of_name}
    negatives = {piece for piece in classes if piece.startswith("-") and piece[1:] in classes}
    return {name: tuple(sorted(set(pieces[name]) - negatives - {""})) for name in names}


def conflicting_spellings(classes: Iterable[str]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for name in sorted(classes):
        spellings.setdefault(spelling(name).strip("?"), []).append(name)
    return [" and ".join(map(ascii, names)) for names in spellings.values() if len(names) > 1]
