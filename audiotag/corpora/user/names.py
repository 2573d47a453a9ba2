"""Names as people write them: of labels, columns, folders and the parts of a split."""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import lru_cache

from audiotag.errors import UserError, suggest


@lru_cache(maxsize=4096)
def words(name: str) -> tuple[str, ...]:
    """A name's words in lower case. `isTest` and `Is Test` have the same, and `fold1` has two."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return tuple(re.findall(r"\d+|[^\W\d_]+", spaced.casefold()))


def fold_order(name: str) -> tuple[list[str], str]:
    """The key that sorts folds' names: `2` before `10`, `fold2` before `fold10`, numbers first."""
    return [word.zfill(12) if word.isdecimal() else word for word in words(name)], name


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


def spelling(name: str) -> str:
    """A form that is equal for names that differ in case, spacing, encoding or a final dot."""
    letters = unicodedata.normalize("NFKC", whole_number(name)).casefold()
    return re.sub(r"[\s_\x00-\x1f\u200b]|\.$", "", letters)


def name_finder(names: Collection[str]) -> Callable[[str], str | None]:
    """Finds a name among these: exactly, or else by its `spelling`."""
    known = {spelling(name): name for name in names} | {name: name for name in names}
    return lambda name: known.get(name) or known.get(spelling(name))


def whole_number(cell: str) -> str:
    """Turns 1.0 into 1, because a spreadsheet may write a whole number in either way."""
    return match[1] if (match := re.fullmatch(r"(-?\d+)[.,]0+", cell)) else cell


def are_numbered(names: Collection[str]) -> bool:
    """Whether they differ only in numbers or single letters, as site1 and site2 do."""
    stems = {tuple(w for w in words(name) if len(w) > 1 and not w.isdecimal()) for name in names}
    return len(stems) == 1


def pick(key: str, value: str | None, choices: Collection[str], what: str) -> list[str]:
    """The choices that a key names, with commas between them and in any letter case."""
    if not value:
        return []
    known = {spelling(choice): choice for choice in choices}
    names = [value] if spelling(value) in known else value.strip("[]").split(",")
    picked = []
    for name in (name.strip().rstrip("/") for name in names):
        if name not in choices and spelling(name) not in known:
            raise UserError(f"data.{key}={name}: there is no such {what}. {suggest(name, choices)}")
        picked.append(name if name in choices else known[spelling(name)])
    return picked
