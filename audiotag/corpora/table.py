"""A user's table of recordings, as a spreadsheet or a script saved it."""

import csv
import io
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import charset_normalizer

from audiotag.errors import UserError, suggest

SEPARATORS = "\t,;| "  # tried in this order
AUDIO_NAME = re.compile(r".\.(wav|wave|flac|ogg|oga|opus|mp3|aif|aiff|au|caf|m4a)$", re.IGNORECASE)
MAX_BYTES = 500_000_000  # a million rows take about a tenth of this

Fits = Callable[[str], object]  # true for the name of a column that could serve


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str]
    rows: dict[int, list[str]]  # by line number; each as long as the header

    def find(self, key: str, name: str | None, fits: Fits) -> str | None:
        """The column that the config's `key` names, or else the only one that fits, if any."""
        if name is None:
            found = [column for column in self.header if fits(column)]
        else:
            found = [column for column in self.header if column.casefold() == name.casefold()]
            if not found:
                raise UserError(
                    f"{key}={name}: {self.path} has no such column. {suggest(name, self.header)}"
                )
        if len(found) > 1:
            raise UserError(
                f"{self.path} has several columns that could be {key}: {', '.join(found)}. "
                f"Give each its own name, and choose with {key}=COLUMN."
            )
        return found[0] if found else None

    def cells(self, column: str) -> list[str]:
        index = self.header.index(column)
        return [row[index] for row in self.rows.values()]

    def filled_cells(self, column: str) -> list[str]:
        cells = self.cells(column)
        if not all(cells):
            line = list(self.rows)[cells.index("")]
            raise UserError(
                f"{self.path}, line {line}: {column} is empty. Fill it or drop the row."
            )
        return cells


def read_table(path: Path) -> Table:
    """The header is the last line above the first audio file, so titles and blanks are passed."""
    if not path.is_file():
        raise UserError(f"data.path={path} is not a file.")
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a table of files.")
    encodings = ["utf_8", "utf_16"]
    text = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=encodings, threshold=9
    ).best()
    if text is None:
        raise UserError(f"{path} is not Unicode text. Save it as CSV UTF-8.")

    reading = next(filter(None, (_rows(str(text), separator) for separator in SEPARATORS)), None)
    if reading is None:
        raise UserError(
            f"{path} needs a header, then a row for each recording with its file name, such as "
            "a.wav, and its label. Columns may be separated by commas, semicolons, tabs or spaces."
        )
    header, rows = reading
    for line, row in rows.items():
        if any(row[len(header) :]):
            raise UserError(
                f"{path}, line {line}: more values than the header has columns. "
                "Put quotes round any value that holds the separator."
            )
    padding = [""] * len(header)
    return Table(path, header, {n: (row + padding)[: len(header)] for n, row in rows.items()})


def _rows(text: str, separator: str) -> tuple[list[str], dict[int, list[str]]] | None:
    """The header and the rows below it, if this separator sets file names apart."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = {line: [cell.strip() for cell in row] for line, row in enumerate(reader, 1)}
    except csv.Error:
        return None
    header: list[str] = []
    for line, row in rows.items():
        if any(map(AUDIO_NAME.search, row)):
            below = {number: row for number, row in rows.items() if number >= line and any(row)}
            return (header, below) if sum(map(bool, header)) > 1 else None
        header = row if any(row) else header
    return None
