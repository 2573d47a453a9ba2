"""A table's start and end times."""

import re

from audiotag.corpora.user.table import Table
from audiotag.errors import UserError

IN_SECONDS = r"([ _-]?time)?([ _-]?\(?(s|secs?|seconds)\)?)?"
START = re.compile(f"(start|begin|onset){IN_SECONDS}", re.IGNORECASE)
END = re.compile(f"(end|stop|offset){IN_SECONDS}", re.IGNORECASE)
TIME_LIKE = re.compile(r"(start|begin|onset|end|offset)([ _(-].*|time)?", re.IGNORECASE)
CLOCK = re.compile(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:[eE][-+]?\d\d?)?|[.,]\d+)", re.ASCII)


def time_columns(table: Table, start: str | None, end: str | None) -> list[str]:
    """Both, or neither."""
    if "none" in (start, end):
        return []
    found = [
        table.find("data.start", start, START.fullmatch),
        table.find("data.end", end, END.fullmatch),
    ]
    columns = [column for column in found if column]
    unclear = columns or [column for column in table.header if TIME_LIKE.fullmatch(column)]
    if len(columns) < 2 and unclear:
        raise UserError(
            f"{table.path} has times ({', '.join(unclear)}), but not plainly a start and an end in "
            "seconds. Name those with data.start=COLUMN data.end=COLUMN, or use whole files with "
            "data.start=none."
        )
    return columns


def read_times(table: Table, columns: list[str]) -> list[tuple[float | None, float | None]]:
    """A row without either stands for its whole file."""
    if not columns:
        return [(None, None)] * len(table.rows)
    times: list[tuple[float | None, float | None]] = []
    for line, start, end in zip(table.rows, *map(table.cells, columns), strict=True):
        span = _seconds(start), _seconds(end)
        if (start or end) and (span[0] is None or span[1] is None or span[0] >= span[1]):
            raise UserError(
                f"{table.path}, line {line}: {start!r} to {end!r} is not a stretch of time. "
                "Write seconds, or h:mm:ss, from the start of the file."
            )
        times.append(span)
    return times


def _seconds(cell: str) -> float | None:
    if not (match := CLOCK.fullmatch(cell)):
        return None
    hours, minutes, seconds = (float(part.replace(",", ".")) for part in match.groups("0"))
    return 3600 * hours + 60 * minutes + seconds
