"""A table's start and end times."""

import re
from collections.abc import Collection, Mapping, Sequence
from itertools import permutations

from audiotag.corpora.user.columns import Columns, is_named_ordinary
from audiotag.corpora.user.locating import FileColumn
from audiotag.corpora.user.names import spelling, word_set, words
from audiotag.corpora.user.table import Table
from audiotag.data.recordings import OVERHANG_SECONDS, lies_within
from audiotag.errors import UserError, some

START = word_set("start starts begin beginning onset from tmin tstart starttime")
END = word_set("end ends stop offset to until tmax tend endtime")
UNITS = dict.fromkeys(word_set("s sec secs second seconds"), 1.0)
UNITS |= dict.fromkeys(word_set("ms msec millis millisecond milliseconds"), 0.001)
NEUTRAL = word_set("t time timestamp at in clip segment event call") | UNITS.keys()
CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?([\d.,]*\d[.,]?(?:[eE][-+]?\d\d?)?)", re.ASCII)
MOST_COLUMNS = 20  # at most this many unnamed columns are tried as a start and an end

Span = tuple[float | None, float | None]
Lengths = Mapping[int, float]  # by row, for a sample of rows: the file's length in seconds


def read_times(columns: Columns, file_column: FileColumn) -> list[Span] | None:
    """Each row's start and end, or None if the rows are whole files."""
    keys, free, table = columns.keys, columns.free, columns.table
    time_names = [
        name for name in free if _mentions_start_or_end(name) and _holds_times(free[name])
    ]
    if "none" in (keys["start"], keys["end"]):
        columns.leave_out(time_names, "times, but data.start=none")
        return None
    if not (time_names or keys["start"] or keys["end"] or keys["duration"]):
        return None
    starts = columns.named("start") or [name for name in free if _named_for(START, name)]
    ends = [*columns.named("end"), *columns.named("duration")]
    ends = ends or [name for name in free if _named_for(END, name)]
    if len(starts) != 1 or len(ends) != 1:
        unclear = list(dict.fromkeys([*starts, *ends, *time_names]))
        raise columns.question(
            unclear,
            f"{table.name} has times ({some(unclear)}), but it is unclear which are the start and "
            "the end. Name them with data.start=COLUMN, and data.end=COLUMN or "
            "data.duration=COLUMN. Or use whole files with data.start=none.",
        )

    (start,), (end,), lengths = starts, ends, file_column.lengths
    # Raven counts its times through a whole sequence of files, and adds the start within the file.
    offsets = [] if keys["start"] else [n for n in time_names if words(n)[:2] == ("file", "offset")]
    with columns.reading([start, end, *offsets[:1]], "the times"):
        spans = _read_spans(table, start, end, bool(keys["duration"]), lengths)
        if offsets:
            spans = list(map(_starting_at, spans, table.filled_cells(offsets[0])))
        is_each_once = len(set(file_column.files)) == len(spans)
        is_cut = is_each_once and not keys["start"] and _are_cut_already(spans, lengths)
        if not is_cut and _share_within(spans, lengths) < 0.5:
            raise UserError(
                f"{table.name}: most times in {start} and {end} lie past the end of their files. "
                "If the files are already cut to these times, add data.start=none. Otherwise write "
                "seconds from the start of each file."
            )
        if not keys["start"] and _may_be_minutes(table, end, spans, lengths):
            raise UserError(
                f"{table.name}: all times in {start} and {end} lie in the first sixtieth of their "
                "files, so they may be minutes. If so, write seconds or m:ss. If they are seconds, "
                f"add data.start={start}."
            )
    if is_cut:
        reason = "times in a longer recording; the files are cut already, as with data.start=none"
        columns.leave_out([start, end], reason)
        return None
    return spans


def _starting_at(span: Span, cell: str) -> Span:
    start, end, new_start = *span, _seconds(cell, 1, " ")
    if start is None or end is None or new_start is None:
        return span
    return new_start, new_start + end - start


def ask_about_unnamed_times(columns: Columns, file_column: FileColumn) -> None:
    """Asks about two columns, whatever their names, whose numbers could be times in the files."""
    numeric = [
        name
        for name, cells in columns.free.items()
        if _holds_times(cells) and not is_named_ordinary(name) and set(cells) != {"0", "1"}
    ]
    if len(numeric) < 2 or columns.keys["start"] or columns.keys["end"] or not file_column.lengths:
        return
    sample = columns.table.only(list(file_column.lengths))
    lengths = dict(enumerate(file_column.lengths.values()))
    for start, end in permutations(numeric[:MOST_COLUMNS], 2):
        try:
            spans = _read_spans(sample, start, end, False, lengths)
        except UserError:
            continue
        if _share_within(spans, lengths) == 1 and any(first is not None for first, _ in spans):
            raise columns.question(
                [start, end],
                f"The columns {start} and {end} of {sample.name} may be times in the files. If so, "
                f"add data.start={start} data.end={end}. If not, add data.start=none.",
            )


def _named_for(edge_words: Collection[str], column: str) -> bool:
    """Whether the name says that it holds a start, or an end, and says nothing else."""
    own = set(words(column)) - NEUTRAL
    return spelling(column) in edge_words or (len(own) == 1 and own <= set(edge_words))


def _mentions_start_or_end(column: str) -> bool:
    return bool((START | END).intersection([*words(column), spelling(column)]))


def _holds_times(cells: Sequence[str]) -> bool:
    return any(cells) and all(CLOCK.fullmatch(cell) for cell in set(cells) if cell)


def _read_spans(
    table: Table, start: str, end: str, end_is_length: bool, lengths: Lengths
) -> list[Span]:
    """Tries each possible decimal mark. A row without times means its whole file."""
    readings, errors = [], []
    for decimal_mark in _decimal_marks([*table.columns[start], *table.columns[end]]):
        try:
            readings.append(_spans(table, start, end, end_is_length, decimal_mark))
        except UserError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    readings = [spans for spans in readings if _share_within(spans, lengths) == 1] or readings[:1]
    if len(readings) > 1 and readings[0] != readings[1]:
        row = next(row for row, (a, b) in enumerate(zip(*readings, strict=True)) if a != b)
        raise UserError(
            f"{table.at(row)}: in {table.columns[start][row]!r} to {table.columns[end][row]!r}, a "
            "comma may mark thousands or decimals. Write times as 1200 or as 1.2."
        )
    return readings[0]


def _decimal_marks(cells: Collection[str]) -> str:
    """The decimal marks that fit all the numbers: `1,200` alone may be either 1.2 or 1200."""
    numbers = {cell for cell in cells if CLOCK.fullmatch(cell)}
    allowed = ""
    for decimal, thousands in (".,", ",."):
        grouped = re.compile(rf"[1-9]\d{{0,2}}(\{thousands}\d{{3}})+(\{decimal}\d*)?")
        if all(grouped.fullmatch(number) for number in numbers if thousands in number):
            allowed += decimal
    if not any("," in number for number in numbers):
        return "."
    return allowed or " "  # then each number has a decimal mark of its own


def _spans(
    table: Table, start: str, end: str, end_is_length: bool, decimal_mark: str
) -> list[Span]:
    is_range = "max" in words(end)  # `min` then means minimum, not minutes
    units = [_unit(table, start, is_range), _unit(table, end, is_range)]
    spans: list[Span] = []
    for row, cells in enumerate(zip(table.columns[start], table.columns[end], strict=True)):
        first, last = (
            _seconds(c, unit, decimal_mark) for c, unit in zip(cells, units, strict=True)
        )
        if end_is_length and first is not None and last is not None:
            last += first
        if any(cells) and (first is None or last is None or first >= last):
            raise UserError(
                f"{table.at(row)}: {cells[0]!r} to {cells[1]!r} is not a valid time range. Write "
                "seconds, or h:mm:ss, from the start of the file, or use whole files with "
                "data.start=none."
            )
        spans.append((first, last))
    return spans


def _unit(table: Table, column: str, is_range: bool) -> float:
    own = [word for word in words(column) if not (is_range and word == "min")]
    named = [*words(table.units.get(column, "")), *own]
    if unsupported := {"min", "minutes", "samples", "sample", "frames", "frame"}.intersection(
        named
    ):
        raise UserError(
            f"{table.name} gives {column} in {unsupported.pop()}. Write seconds or milliseconds, "
            "or use whole files with data.start=none."
        )
    return next((UNITS[word] for word in named if word in UNITS), 1.0)


def _seconds(cell: str, unit: float, decimal_mark: str) -> float | None:
    if not (match := CLOCK.fullmatch(cell)):
        return None
    hours, minutes, number = match.groups("0")
    number = number.replace({".": ",", ",": "."}.get(decimal_mark, " "), "").replace(",", ".")
    if number.count(".") > 1:
        return None
    return 3600 * int(hours) + 60 * int(minutes) + float(number) * (1 if ":" in cell else unit)


def _share_within(spans: Sequence[Span], lengths: Lengths) -> float:
    fits = [lies_within(*spans[row], seconds) for row, seconds in lengths.items()]
    return sum(fits) / len(fits) if fits else 1


def _may_be_minutes(table: Table, end: str, spans: Sequence[Span], lengths: Lengths) -> bool:
    """Whether the times are so small that they may be minutes, or fractions of a day."""
    has_unit = UNITS.keys() & {*words(end), *words(table.units.get(end, ""))}
    if has_unit or any(":" in cell for cell in table.columns[end]):
        return False
    ends = [(last, seconds) for row, seconds in lengths.items() if (last := spans[row][1])]
    return bool(ends) and all(60 * last <= seconds + OVERHANG_SECONDS for last, seconds in ends)


def _are_cut_already(spans: Sequence[Span], lengths: Lengths) -> bool:
    """Whether each file is as long as its time range, which then refers to a longer recording."""
    matches = []
    for row, seconds in lengths.items():
        start, end = spans[row]
        if start is not None and end is not None:
            matches.append(abs(end - start - seconds) <= OVERHANG_SECONDS)
    return _share_within(spans, lengths) < 1 and sum(matches) >= 0.8 * len(matches)
