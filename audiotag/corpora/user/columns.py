"""Keeps track of a table's columns while each is given its purpose."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from audiotag.corpora.user.names import pick, word_set, words
from audiotag.corpora.user.table import Table
from audiotag.data.account import Account
from audiotag.errors import UserError

LABEL_WORDS = word_set("label labels class classes category categories tag tags scene")
GROUP_WORDS = word_set(
    "group site speaker recorder identifier location session src source subject patient device "
    "participant individual recordist author uploader user id"
)
ORDINARY_WORDS = word_set(
    "note notes comment comments remark remarks description caption title text transcript "
    "transcription sentence duration length dur seconds licence license rights copyright credit "
    "rate sr samplerate channels channel bits depth bitrate format codec extension size bytes "
    "quality rating confidence certainty score salience snr loudness gain frequency freq gender "
    "sex age weather temperature humidity wind verified checked reviewed annotator labeller "
    "labeler reviewer type take repetition"
)


class Columns:
    def __init__(self, table: Table, keys: Mapping[str, str | None], account: Account) -> None:
        """`keys` are the keys of `data` that name columns."""
        self.table, self.keys, self.account = table, keys, account
        self.spare = dict(table.columns)  # those that have no purpose yet
        self.leave_out(self.named("ignore"), "named by data.ignore")
        self._reserved = {column for key in keys for column in self.named(key)}

    def named(self, key: str) -> list[str]:
        value = None if self.keys[key] == "none" else self.keys[key]
        found = pick(key, value, self.table.columns, f"column in {self.table.name}")
        if len(found) > 1 and key not in ("label", "ignore"):
            raise UserError(f"data.{key}={value} names several columns. Choose one.")
        return found

    @property
    def free(self) -> dict[str, list[str]]:
        """The spare columns that hold something, and that no key names."""
        spare = self.spare.items()
        return {name: cells for name, cells in spare if name not in self._reserved and any(cells)}

    def use(self, names: Sequence[str], purpose: str) -> None:
        self.account.use("column", names, purpose)
        self._take(names)

    @contextmanager
    def reading(self, names: Sequence[str], purpose: str) -> Iterator[None]:
        """Marks the columns as used, or as needing an answer if the block raises an error."""
        self._mark_as_asked(names)
        yield
        self.use(names, purpose)

    def leave_out(self, names: Sequence[str], reason: str) -> None:
        self.account.leave_out("column", names, reason)
        self._take(names)

    def question(self, names: Sequence[str], text: str) -> UserError:
        self._mark_as_asked(names)
        return UserError(text)

    def _mark_as_asked(self, names: Sequence[str]) -> None:
        self.account.mark_as_asked("column", names)
        self._take(names)

    def _take(self, names: Sequence[str]) -> None:
        for name in names:
            self.spare.pop(name, None)


def is_named_label(column: str) -> bool:
    own = [word for word in words(column) if word not in ("name", "names") and not word.isdecimal()]
    return bool(own) and own[-1] in LABEL_WORDS


def is_named_group(column: str) -> bool:
    return bool(GROUP_WORDS.intersection(words(column))) and not is_named_ordinary(column)


def is_named_ordinary(column: str) -> bool:
    return bool(ORDINARY_WORDS.intersection(words(column)))


def follows_from(causes: Sequence[Hashable], cells: Sequence[Hashable]) -> bool:
    """Whether rows with the same cause always have the same cell."""
    return len(set(zip(causes, cells, strict=True))) == len(set(causes))


def are_equivalent(one: Sequence[Hashable], other: Sequence[Hashable]) -> bool:
    """Whether each column follows from the other, as a class's number and its name do."""
    return follows_from(one, other) and follows_from(other, one)
