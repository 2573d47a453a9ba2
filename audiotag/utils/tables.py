"""CSV files that are safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import TextIO

from audiotag.utils.files import write_bytes

# Text that a spreadsheet would run as a formula, or that starts with an apostrophe itself.
NEEDS_APOSTROPHE = re.compile(r"(?![-+]?\d+(\.\d+)?\Z)[=+\-@\t\r']")


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_bytes(path, table_bytes(chain([header], rows)))


def table_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    content = io.BytesIO()
    text = io.TextIOWrapper(content, "utf-8", "surrogateescape", newline="")
    write_rows(text, rows)
    text.flush()
    return content.getvalue()


def write_rows(file: TextIO, rows: Iterable[Sequence[object]]) -> None:
    """Text that could be a formula gets a leading apostrophe; a reader strips exactly one."""
    csv.writer(file).writerows(
        [
            f"'{cell}" if isinstance(cell, str) and NEEDS_APOSTROPHE.match(cell) else cell
            for cell in row
        ]
        for row in rows
    )


def read_table(path: Path) -> list[list[str]]:
    """The rows that `write_table` was given, header first, as text."""
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        return [[cell.removeprefix("'") for cell in row] for row in csv.reader(file)]
