"""Mistakes that the user can fix."""

import difflib
import sys
from collections.abc import Iterable, Sequence


class UserError(Exception):
    """Names the file or key at fault and the remedy. Commands print it without a traceback.

    `key` is the config key at fault, such as `data.root`, for code that handles the error.
    """

    def __init__(self, message: str, *, key: str | None = None) -> None:
        super().__init__(message)
        self.key = key


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choice nearest to a mistyped word, or else all of them."""
    choices = sorted(choices)
    if nearest := difflib.get_close_matches(word, choices, n=1):
        return f"Did you mean {nearest[0]}?"
    return f"Choose from: {', '.join(choices)}." if choices else "Remove it."


def listing(problems: Sequence[str], most: int = 10) -> str:
    """Indented lines for an error message, cut short where there are many."""
    lines = list(problems[:most])
    if len(problems) > most:
        lines.append(f"and {len(problems) - most} more")
    return "".join(f"\n  {line}" for line in lines)


def some(items: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    """The first few items and a count of the rest, for use within a sentence."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + more


def describe(error: BaseException) -> str:
    """What went wrong, without a traceback."""
    if isinstance(error, OSError) and error.errno is not None:
        place = f"{error.filename}: " if error.filename else ""
        return (
            f"{place}{error.strerror}. Runs are written to output=DIR, and data to AUDIOTAG_CACHE."
        )
    return str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"


def print_error(error: object) -> None:
    print(f"Error: {error}", file=sys.stderr, flush=True)


def print_note(note: str) -> None:
    print(f"Note: {note}", file=sys.stderr, flush=True)
