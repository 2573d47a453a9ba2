"""A user's table of recordings, as a spreadsheet or a script saved it."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import charset_normalizer
import python_calamine

from audiotag.audio.finding import has_audio_suffix
from audiotag.corpora.user.names import word_set, words
from audiotag.corpora.user.split_in_names import is_part_heading
from audiotag.errors import UserError

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".ods")
SEPARATORS = "\t,;| "  # tried in this order
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MAX_BYTES = 500_000_000  # a million rows take about a tenth of this
SEARCHED_ROWS = 200  # a row that names a recording must come within this many
HEADER_WORDS = word_set("file filename fname path filepath audio label labels class start end")

Rows = Iterable[tuple[int, list[str]]]
Lines = dict[int, list[str]]  # cells, by the number of the line on which they start
IsRecording = Callable[[str], bool]


class NoRecordings(UserError):
    """The file names no audio, so it may be some other kind of table."""


@dataclass
class Table:
    name: str  # for messages
    lines: list[str]  # what messages call each row, such as "line 5"
    columns: dict[str, list[str]]  # a cell for each row
    other_lines: dict[str, str] = field(default_factory=dict)  # each with what it holds
    header_lines: list[str] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # by column, from a row under the header
    notes: list[str] = field(default_factory=list)
    # For each row, the last heading above it that names a part of a split, such as TEST SET.
    headings: list[str] = field(default_factory=list)

    def at(self, row: int) -> str:
        return f"{self.name}, {self.lines[row]}"

    def filled_cells(self, column: str, advice: str = "Fill it or remove the row.") -> list[str]:
        cells = self.columns[column]
        if not all(cells):
            more = f", and in {cells.count('') - 1} more rows" if cells.count("") > 1 else ""
            raise UserError(f"{self.at(cells.index(''))}: {column} is empty{more}. {advice}")
        return cells

    def only(self, rows: Sequence[int]) -> "Table":
        columns = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return Table(self.name, [self.lines[row] for row in rows], columns, units=self.units)

    @classmethod
    def joined(cls, name: str, tables: dict[str, "Table"]) -> "Table":
        """Concatenates the tables' rows. A column that a table lacks is empty in its rows."""
        whole = cls(name, [], {column: [] for table in tables.values() for column in table.columns})
        for file, table in tables.items():
            whole.lines += [f"{file} {line}" for line in table.lines]
            whole.header_lines += [f"{file} {line}" for line in table.header_lines]
            whole.other_lines |= {f"{file} {line}": why for line, why in table.other_lines.items()}
            whole.units |= table.units
            whole.notes += table.notes
            whole.headings += table.headings
            for column, cells in whole.columns.items():
                cells += table.columns.get(column) or [""] * len(table.lines)
        return whole


def read_table(
    path: Path, is_recording: IsRecording = has_audio_suffix, encoding: str | None = None
) -> Table:
    """The format is found from the content. `is_recording` is used if no cell ends like audio."""
    if not path.is_file():
        raise UserError(f"data.path={path} is not a file.", key="data.path")
    _require_small(path, path.stat().st_size)
    readings, notes = _readings(path, encoding)
    for test in dict.fromkeys([has_audio_suffix, is_recording]):
        headers = {name: _find_header(read(), test) for name, read in readings.items()}
        found = {name: line for name, line in headers.items() if line is not None}
        if len(found) > 1 and not found.keys() <= set(SEPARATORS):
            sheets = ", ".join(found)
            raise UserError(f"{path} lists recordings on several sheets: {sheets}. Keep one.")
        for name, line in found.items():
            table = _tabulate(path, dict(readings[name]()), line, test, name)
            table.notes = notes
            return table
    raise NoRecordings(
        f"{path} needs a header, then a row for each recording with its file name, such as a.wav, "
        "and its label. Columns may be separated by commas, semicolons, tabs or spaces. If the "
        "names have no extension and the files are elsewhere, name their folder with data.root=DIR."
    )


def read_text(path: Path) -> str:
    _require_small(path, path.stat().st_size)
    return _text(path, path.read_bytes(), None)[0]


def _readings(path: Path, encoding: str | None) -> tuple[dict[str, Callable[[], Rows]], list[str]]:
    """Each way to read the file, by its sheet or its separator, and notes for the user."""
    content = path.read_bytes()
    if content.startswith(b"PAR1"):
        return {"": partial(_records, _parquet(path))}, []
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return {name: rows.copy for name, rows in _sheets(path, content)}, []
    text, notes = _text(path, content, encoding)
    if re.match(r'\s*(\[\s*)?\{\s*"', text):
        return {"": partial(_records, _json(path, text))}, notes
    return {mark: partial(_split, path, text, mark) for mark in SEPARATORS}, notes


def _require_small(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise UserError(f"{path} is over {MAX_BYTES // 10**6} MB, too large for a table of files.")


def _text(path: Path, content: bytes, encoding: str | None) -> tuple[str, list[str]]:
    """The decoded text, and a note if the encoding was guessed."""
    if encoding:
        try:
            return content.decode(encoding).removeprefix("\ufeff"), []
        except (LookupError, UnicodeError):
            raise UserError(f"data.encoding={encoding} cannot decode {path}.") from None
    found = charset_normalizer.from_bytes(content, cp_isolation=ENCODINGS, threshold=9)
    as_utf8 = [match for match in found if "utf_8" in match.could_be_from_charset]
    match = min(as_utf8 or found, default=None)  # the likeliest sorts first
    # Western languages put their accents among plain letters. Other scripts would come out wrong.
    is_guess = match is not None and "cp1252" in match.encoding and not content.isascii()
    if match is None or (is_guess and re.search(r"[^\x00-\x7f]{4}", str(match))):
        raise UserError(
            f"{path} is not Unicode text. Save it as CSV UTF-8 or as xlsx, or name its encoding, "
            "as in data.encoding=cp1251."
        )
    note = f"{path} was read as Windows-1252. If names look wrong, set data.encoding."
    return str(match), [note] if is_guess else []


def _cell(value: Any) -> str:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None or isinstance(value, bytes) else str(value).strip()


def _sheets(path: Path, content: bytes) -> Iterator[tuple[str, list[tuple[int, list[str]]]]]:
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(path) as archive:
                _require_small(path, sum(member.file_size for member in archive.infolist()))
        workbook = python_calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = sheet.to_python(skip_empty_area=False)
            yield name, [(line, list(map(_cell, row))) for line, row in enumerate(rows, 1)]
    except (zipfile.BadZipFile, python_calamine.CalamineError) as error:
        raise UserError(f"{path} cannot be read as a workbook ({error}).") from None


def _parquet(path: Path) -> dict[int, Any]:
    import pyarrow.parquet

    try:
        return dict(enumerate(pyarrow.parquet.read_table(path).to_pylist(), 1))
    except pyarrow.ArrowException as error:
        raise UserError(f"{path} cannot be read as Parquet ({error}).") from None


def _json(path: Path, text: str) -> dict[int, Any]:
    """A list of objects, an object on each line, or a list of objects for each part."""
    line = 0
    try:
        if re.match(r'\s*\{\s*"[^"]*"\s*:\s*\[\s*\{', text) and not re.search(r"\}\s*\n\{", text):
            lists = json.loads(text)
            if all(isinstance(rows, list) for rows in lists.values()):
                named = ({"(list)": key, "": row} for key, rows in lists.items() for row in rows)
                return dict(enumerate(named, 1))
        if text.lstrip().startswith("["):
            return dict(enumerate(json.loads(text), 1))
        records = {}
        for line, record in enumerate(text.rstrip().split("\n"), 1):
            records[line] = json.loads(record.strip() or "{}")
        return records
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {line or error.lineno}: not JSON ({error.msg}).") from None


def _records(records: dict[int, Any]) -> Rows:
    """JSON or Parquet records as rows. The header is line 0, since the file has no such line."""

    def flat(record: Any, prefix: str = "") -> Iterator[tuple[str, str]]:
        for key, value in record.items() if isinstance(record, dict) else [("value", record)]:
            if isinstance(value, dict):
                yield from flat(value, f"{prefix}{key}." if key else prefix)
            else:
                yield prefix + key, _cell(value)

    rows = {line: dict(flat(record)) for line, record in records.items()}
    header = list(dict.fromkeys(key for row in rows.values() for key in row))
    yield 0, header
    yield from ((line, [row.get(key, "") for key in header]) for line, row in rows.items())


def _split(path: Path, text: str, separator: str) -> Rows:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, [cell.strip() for cell in row]
            line = reader.line_num + 1
    except csv.Error:  # a cell beyond the reader's limit
        raise _unclosed_quote(path, line) from None


def _unclosed_quote(path: Path, line: int) -> UserError:
    return UserError(
        f'{path}, line {line}: a quote mark (") opens a value and does not close it, so the rows '
        "below would become part of that value. Remove it or close it."
    )


def _filled_count(row: list[str]) -> int:
    return len(row) - row.count("")


def _find_header(rows: Rows, is_recording: IsRecording) -> int | None:
    """The header's line, if a row below it names a recording."""
    above: Lines = {}
    for line, row in islice(((line, row) for line, row in rows if any(row)), SEARCHED_ROWS):
        if _filled_count(row) > 1 and any(map(is_recording, row)):
            break
        above[line] = row
    else:
        return None

    def likeness_to_a_header(line: int) -> tuple[bool, int, int]:
        """A header has a familiar name, more distinct names than a title, and comes last."""
        names = {cell for cell in above[line] if re.match(r"[^\W\d]", cell) and cell not in row}
        is_familiar = any(HEADER_WORDS.intersection(words(cell)[:1]) for cell in names)
        return is_familiar and len(names) > 1, len(names), line

    candidates = [line for line in above if _filled_count(above[line]) > 1]
    return max(candidates, key=likeness_to_a_header) if candidates else None


def _tabulate(
    path: Path, rows: Lines, header_line: int, is_recording: IsRecording, separator: str
) -> Table:
    header, other = rows[header_line], {}
    body: Lines = {}
    for line, row in rows.items():
        if not any(row):
            other[line] = "empty"
        elif line < header_line:
            other[line] = "a title above the header"
        elif line > header_line and row == header:  # tables that were pasted together
            other[line] = "the header again"
        elif line > header_line:
            is_too_wide = any(row[len(header) :])
            for cell in (cell for cell in row if "\n" in cell or "\r" in cell):
                if is_too_wide or _contains_a_row(cell, separator, len(header)):
                    raise _unclosed_quote(path, line)
            if is_too_wide:
                raise UserError(
                    f"{path}, line {line}: more values than the header has columns. "
                    "Put quotes around any value that contains the separator."
                )
            body[line] = row + [""] * (len(header) - len(row))

    names = _distinct_names(header)
    units: dict[str, str] = {}
    for line in _remarks(body, is_recording):
        row = body.pop(line)
        other[line] = "units or remarks, and no recording"
        if not body or line < next(iter(body)):  # only a row above all data can give units
            units = dict(zip(names, row, strict=False))
    columns = {name: [row[index] for row in body.values()] for index, name in enumerate(names)}
    other_lines = {f"line {line}": other[line] for line in sorted(other)}
    header_lines = [f"line {header_line}"] if header_line else []
    table = Table(str(path), [f"line {n}" for n in body], columns, other_lines, header_lines, units)
    heading = ""
    for line, row in rows.items():
        if line in body:
            table.headings.append(heading)
        elif row != header and is_part_heading(text := " ".join(row).strip()):
            heading = text
    return table


def _contains_a_row(cell: str, separator: str, width: int) -> bool:
    """Whether a cell's later lines look like the table's rows, and not like a note's text."""
    if separator not in SEPARATORS or not separator:
        return False
    for line in cell.splitlines()[1:]:
        pieces = line.split(separator)
        names_a_file = any(has_audio_suffix(piece.strip(' "')) for piece in pieces)
        # In a sentence, a space follows each comma.
        is_as_wide = len(pieces) == width and separator != " " and f"{separator} " not in line
        if (len(pieces) > 1 and names_a_file) or is_as_wide:
            return True
    return False


def _distinct_names(header: list[str]) -> list[str]:
    names: list[str] = []
    for number, name in enumerate(header, 1):
        name = " ".join(name.split()) or f"(column {number})"
        names.append(f"{name} ({number})" if name in names else name)
    return names


def _remarks(body: Lines, is_recording: IsRecording) -> list[int]:
    """Lines such as units, totals and comments. They name no recording and repeat no value."""
    suspects = [line for line, row in body.items() if not any(map(is_recording, row))]
    if not suspects:
        return []
    lines = set(suspects)
    values = [set(cells) for cells in zip(*(row for n, row in body.items() if n not in lines))]  # noqa: B905
    ends = (next(iter(body)), next(reversed(body)))
    return [
        line
        for line in suspects
        if not any(cell and cell in known for cell, known in zip(body[line], values, strict=False))
        and (line in ends or _filled_count(body[line]) == 1 or body[line][0].startswith("#"))
    ]
