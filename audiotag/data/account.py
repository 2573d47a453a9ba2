"""What became of each file, row and column that the user gave."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple, get_args

from audiotag.data.clips import Clip
from audiotag.data.splits import Split
from audiotag.errors import UserError, some

Kind = Literal["row", "column", "file", "folder"]
HEADER = "the header"  # the purpose of a table's header row
MOST_COLUMNS_SHOWN = 40


class Outcome(StrEnum):
    USED = "used"
    LEFT_OUT = "left out"
    QUESTION = "needs an answer"


class Entry(NamedTuple):
    outcome: Outcome
    detail: str  # what it is used as, or why it is left out


@dataclass
class Account:
    """Each item has exactly one entry, so the counts add up to the input's."""

    entries: dict[tuple[Kind, str], Entry] = field(default_factory=dict)
    questions: list[str] = field(default_factory=list)
    likely_answers: dict[str, str] = field(default_factory=dict)  # keys of `data`, with values

    def use(self, kind: Kind, names: Iterable[str], purpose: str) -> None:
        self._enter(kind, names, Entry(Outcome.USED, purpose))

    def leave_out(self, kind: Kind, names: Iterable[str], reason: str) -> None:
        self._enter(kind, names, Entry(Outcome.LEFT_OUT, reason))

    def ask(self, question: str, kind: Kind = "column", names: Iterable[str] = ()) -> None:
        self.questions.append(question)
        self.mark_as_asked(kind, names)

    def mark_as_asked(self, kind: Kind, names: Iterable[str]) -> None:
        self._enter(kind, names, Entry(Outcome.QUESTION, ""))

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Turns a UserError into a question, so that the user sees all questions together."""
        try:
            yield
        except UserError as error:
            self.ask(str(error))

    def _enter(self, kind: Kind, names: Iterable[str], entry: Entry) -> None:
        self.entries.update(((kind, name), entry) for name in names)

    def remark(self, kind: Kind, name: str, text: str) -> None:
        outcome, detail = self.entries[kind, name]
        self.entries[kind, name] = Entry(outcome, f"{detail}; {text}")

    def add_split(self, kind: Kind, origins: Mapping[Clip, str], split: Split) -> None:
        """`origins` names the item that each clip came from. One may have been cut into several."""
        parts = {clip: part for part, clip in split}
        used: dict[str, set[str]] = defaultdict(set)
        for clip, origin in origins.items():
            if clip in parts:
                used[origin].add(parts[clip])
            else:
                unused = f"in the held-out part {clip.fold}" if clip.fold else "not in this fold"
                self.leave_out(kind, [origin], split.left_out.get(clip, unused))
        for origin, names in used.items():
            self.use(kind, [origin], " and ".join(sorted(names)))

    def copy(self) -> "Account":
        return Account(dict(self.entries), list(self.questions), dict(self.likely_answers))

    def require_answers(self) -> None:
        if len(self.questions) > 1:
            numbered = (f"\n  {n}. {text}" for n, text in enumerate(self.questions, 1))
            raise UserError(f"{len(self.questions)} things need an answer:{''.join(numbered)}")
        if self.questions:
            raise UserError(self.questions[0])

    def rows(self) -> Iterator[tuple[str, str, str, str]]:
        """Each item's kind, name, outcome and detail."""
        return ((*item, *entry) for item, entry in self.entries.items())

    def lines(self, is_summary: bool = False) -> list[str]:
        """Counts for each kind of item, and examples of each reason. A summary is shorter."""
        grouped: dict[Kind, dict[Entry, list[str]]] = defaultdict(lambda: defaultdict(list))
        for (kind, name), entry in self.entries.items():
            grouped[kind][entry].append(name)
        lines = []
        for kind in get_args(Kind):
            if kind in grouped:
                lines += _describe(kind, grouped[kind], most_examples=3 if is_summary else 10)
        return lines


def _describe(kind: Kind, names_of: Mapping[Entry, list[str]], most_examples: int) -> list[str]:
    totals: Counter[Outcome] = Counter()
    lines = []
    for entry in sorted(names_of, key=lambda entry: list(Outcome).index(entry.outcome)):
        names = names_of[entry]
        totals[entry.outcome] += len(names)
        examples = some(names, MOST_COLUMNS_SHOWN if kind == "column" else most_examples)
        if entry.outcome != Outcome.USED:
            reason = f" ({entry.detail})" if entry.detail else ""
            lines.append(f"  {len(names)} {entry.outcome}{reason}: {examples}")
        elif kind == "column" or entry.detail == HEADER:
            lines.append(f"  {entry.detail}: {examples}")
    counts = ", ".join(f"{count} {outcome}" for outcome, count in totals.items())
    return [f"{totals.total()} {kind}(s): {counts}", *lines]
