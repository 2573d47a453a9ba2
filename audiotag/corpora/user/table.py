"""A user's table of recordings, as a spreadsheet or a script saved it."""

import csv
import io
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import charset_normalizer
import python_calamine

from audiotag.audio.sound import SUFFIXES
from audiotag.errors import UserError, suggest

SEPARATORS = "\t,;| "  # tried in this order
WORKBOOKS = (".xlsx", ".xlsm", ".ods")
MAX_BYTES = 500_000_000  # a million rows take about a tenth of this

Fits = Callable[[str], object]  # true for the name of a column that could serve
Reading = tuple[list[str], dict[int, list[str]]]  # a header, and rows by line number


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

    def named(self, key: str, name: str) -> str:
        column = self.find(key, name, bool)
        assert column is not None
        return column

    def cells(self, column: str) -> list[str]:
        index = self.header.index(column)
        return [row[index] for row in self.rows.values()]

    def filled_cells(self, column: str, advice: str = "") -> list[str]:
        cells = self.cells(column)
        if not all(cells):
            line = list(self.rows)[cells.index("")]
            advice = advice or "Fill it or drop the row."
            raise UserError(f"{self.path}, line {line}: {column} is empty. {advice}")
        return cells


def is_audio_name(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES) and cell.lower() not in SUFFIXES


def read_table(path: Path) -> Table:
    """The header is the last line above the first audio file, so titles and blanks are passed."""
    if not path.is_file():
        raise UserError(f"data.path={path} is not a file.")
    _require_small(path, path.stat().st_size)
    if path.suffix.lower() in WORKBOOKS:
        readings = {name: _below_header(rows) for name, rows in _sheets(path)}
        if len(sheets := [name for name in readings if readings[name]]) > 1:
            raise UserError(
                f"{path} lists recordings on several sheets: {', '.join(sheets)}. Keep one."
            )
        reading = readings[sheets[0]] if sheets else None
    else:
        text = _text(path)
        reading = next(filter(None, (_parted_by(mark, text) for mark in SEPARATORS)), None)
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


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a table of files.")


def _text(path: Path) -> str:
    encodings = ["utf_8", "utf_16"]
    text = charset_normalizer.from_bytes(
        path.read_bytes(), cp_isolation=encodings, threshold=9
    ).best()
    if text is None:
        raise UserError(f"{path} is not Unicode text. Save it as CSV UTF-8, or as xlsx.")
    return str(text)


def _sheets(path: Path) -> Iterator[tuple[str, Iterable[list[str]]]]:
    def text(value: object) -> str:
        value = value.total_seconds() if isinstance(value, timedelta) else value
        return str(int(value) if isinstance(value, float) and value.is_integer() else value)

    try:
        with zipfile.ZipFile(path) as archive:
            _require_small(path, sum(member.file_size for member in archive.infolist()))
        workbook = python_calamine.load_workbook(path)
        for name in workbook.sheet_names:
            rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            yield name, (list(map(text, row)) for row in rows)
    except (zipfile.BadZipFile, python_calamine.CalamineError) as error:
        raise UserError(f"{path} cannot be read as a workbook ({error}).") from None


def _parted_by(separator: str, text: str) -> Reading | None:
    lines = io.StringIO(text, newline="")
    try:
        return _below_header(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return None


def _below_header(lines: Iterable[list[str]]) -> Reading | None:
    """The header and the rows below it, if file names stand in cells of their own."""
    rows = {line: [cell.strip() for cell in row] for line, row in enumerate(lines, 1)}
    header: list[str] = []
    for line, row in rows.items():
        if any(map(is_audio_name, row)):
            # Tables that were pasted together repeat their header.
            below = {n: row for n, row in rows.items() if n >= line and any(row) and row != header}
            return (header, below) if sum(map(bool, header)) > 1 else None
        header = row if any(row) else header
    return None
