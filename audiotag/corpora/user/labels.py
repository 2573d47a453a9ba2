"""A table's labels: in one column, or in a 0/1 column for each class."""

import ast
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress

from audiotag.corpora.user.table import Table
from audiotag.errors import UserError

LABEL_COLUMN = re.compile(r"(.*[ _-])?(labels?|class|category|tags?|scene)", re.IGNORECASE)
GROUP_LIKE = re.compile(
    r"group|site|speaker|recorder|identifier|location|session|src|subject|patient|device",
    re.IGNORECASE,
)
# What pandas and spreadsheets write for an empty or broken cell.
NO_VALUE = re.compile(r"nan|<na>|#?n/a|#(ref|value|null|div/0)!|#name\?", re.IGNORECASE)
PRESENT = re.compile(r"1([.,]0*)?(e\+0+)?|true|yes", re.IGNORECASE)
FLAG = re.compile(r"[01]([.,]0*)?(e\+0+)?|true|yes|false|no", re.IGNORECASE)

Labels = tuple[str, ...]


def read_labels(
    table: Table, key: str | None, separator: str | None, taken: Collection[str]
) -> list[Labels]:
    """For each row. `taken` are the columns that serve another purpose."""
    if key and "," in key and key.casefold() not in map(str.casefold, table.header):
        names = [table.named("data.label", name.strip()) for name in key.strip("[]").split(",")]
        return _from_flags(table, names)
    if column := table.find("data.label", key, LABEL_COLUMN.fullmatch):
        return _from_cells(table, column, separator)

    others = [column for column in table.header if column and column not in taken]
    flags = [column for column in others if _holds_flags(table.cells(column))]
    # A column of names beside them may be the label, and the flags only remarks.
    names = [c for c in others if c not in flags and not GROUP_LIKE.search(c)]
    rivals = [column for column in names if _holds_names(table.cells(column))]
    if len(flags) < 2 or rivals or any(map(GROUP_LIKE.fullmatch, flags)):
        raise UserError(
            f"Name the label column of {table.path} with data.label=COLUMN, or its 0/1 columns "
            f"with data.label=A,B. Its columns are: {', '.join(filter(None, table.header))}."
        )
    return _from_flags(table, [table.named("data.label", column) for column in flags])


def _holds_flags(cells: list[str]) -> bool:
    """Mostly, so that a slip in one cell is reported and does not drop the class."""
    filled = list(filter(None, cells))
    return sum(bool(FLAG.fullmatch(cell)) for cell in filled) > 0.7 * len(filled)


def _holds_names(cells: list[str]) -> bool:
    is_text = all(any(map(str.isalpha, cell)) for cell in cells)
    return is_text and 1 < len(set(cells)) <= len(cells) / 2


def _from_flags(table: Table, columns: list[str]) -> list[Labels]:
    rows: list[list[str]] = [[] for _ in table.rows]
    for column in sorted(columns):
        for line, row, cell in zip(table.rows, rows, table.filled_cells(column), strict=True):
            if not FLAG.fullmatch(cell):
                raise UserError(f"{table.path}, line {line}: {column} is {cell!r}, not 0 or 1.")
            if PRESENT.fullmatch(cell):
                row.append(column)
    return list(map(tuple, rows))


def _from_cells(table: Table, column: str, separator: str | None) -> list[Labels]:
    cells = table.filled_cells(column, "Fill it; for no sound of interest, write background.")
    pattern = re.escape(separator) if separator else _separators(table, set(cells))
    rows = []
    for line, cell in zip(table.rows, cells, strict=True):
        names = _python_list(cell)
        if names is None:
            names = [cell] if separator == "none" else re.split(pattern, cell)
            if NO_VALUE.fullmatch(cell) or not any(map(str.strip, names)):
                raise UserError(f"{table.path}, line {line}: {cell!r} is no label.")
        rows.append(tuple(sorted({name.strip() for name in names} - {""})))
    return rows


def _python_list(cell: str) -> list[str] | None:
    """As pandas writes a list."""
    if cell.startswith("[") and cell.endswith("]"):
        with suppress(ValueError, SyntaxError, TypeError):
            return [str(name) for name in ast.literal_eval(cell)]
    return None


def _separators(table: Table, cells: set[str]) -> str:
    """A comma may part labels, as in "dog, cat", or be part of one, as in "Chicken, rooster"."""
    cells = {cell for cell in cells if _python_list(cell) is None}
    names = {name.strip() for cell in cells for name in re.split("[;|]", cell)}
    parts = {name: {part.strip() for part in name.split(",")} for name in names}
    counts = Counter(part for of_name in parts.values() for part in of_name)
    recurring = {name: [counts[p] > 1 for p in parts[name]] for name in names if "," in name}
    if not any(map(any, recurring.values())):
        return "[;|]"
    if all(map(all, recurring.values())):
        return "[;|,]"
    name = min(name for name in recurring if any(recurring[name]))
    raise UserError(
        f"{table.path} has the label {name!r}, which looks like several. If commas part labels, "
        "add data.separator=, and otherwise 'data.separator=;'."
    )


def spelling(name: str) -> str:
    """The same for labels that differ only in case, spacing, encoding or a final full stop."""
    letters = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_\x00-\x1f\u200b]|\.$", "", letters)


def rival_spellings(classes: Iterable[str]) -> list[str]:
    spellings: dict[str, list[str]] = {}
    for name in sorted(classes):
        spellings.setdefault(spelling(name), []).append(name)
    return [" and ".join(map(ascii, names)) for names in spellings.values() if len(names) > 1]
