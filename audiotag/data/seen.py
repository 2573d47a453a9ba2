"""Which audio a model has learnt from, so that it is never tested on that audio."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from audiotag.audio.fingerprint import Fingerprint
from audiotag.audio.inspection import FileFacts
from audiotag.data.clips import Clip
from audiotag.data.sources import Sources
from audiotag.data.store import Index, Store


class Excerpt(NamedTuple):
    """A clip, whatever its file is called and wherever it lies."""

    digest: str  # of its file's samples
    start: float | None
    end: float | None


@dataclass(frozen=True)
class Seen:
    trained: frozenset[Excerpt] = frozenset()
    validated: frozenset[Excerpt] = frozenset()  # these chose the epoch and the thresholds
    is_complete: bool = True  # model files of formats 1 and 2 do not say

    @classmethod
    def of(cls, rows: Iterable[tuple[str, Excerpt]]) -> "Seen":
        """From each clip of a split, after the name of its part."""
        rows = list(rows)
        train, valid = (frozenset(e for of, e in rows if of == part) for part in ("train", "valid"))
        return cls(train, valid)

    @property
    def excerpts(self) -> frozenset[Excerpt]:
        return self.trained | self.validated

    def __or__(self, other: "Seen") -> "Seen":
        is_complete = self.is_complete and other.is_complete
        return Seen(self.trained | other.trained, self.validated | other.validated, is_complete)

    @cached_property
    def text(self) -> str:
        """One string loads much faster from a model file than many small values."""
        parts = (sorted(part, key=str) for part in (self.trained, self.validated))
        return json.dumps([*parts, self.is_complete], separators=(",", ":"))

    @classmethod
    def from_text(cls, text: str) -> "Seen":
        *parts, is_complete = json.loads(text)
        trained, validated = (frozenset(Excerpt(*row) for row in rows) for rows in parts)
        return cls(trained, validated, bool(is_complete))


UNKNOWN = Seen(is_complete=False)


class Overlap(NamedTuple):
    clips: set[Clip]  # that share audio with a seen excerpt, or lie right next to one
    unchecked: int  # seen files that are not at hand, so that only exact copies would be found


def find_overlap(
    excerpts: Iterable[Excerpt],
    clips: Sequence[Clip],
    facts: Mapping[Path, FileFacts],
    store: Store,
) -> Overlap:
    """Relatives are found by the seen files' fingerprints, from any store in the cache."""
    excerpts = list(excerpts)
    if not excerpts or not clips:
        return Overlap(set(), 0)
    others = map(Index, store.folder.parent.glob("*/"))
    wanted = {excerpt.digest for excerpt in excerpts}
    files = _Fingerprints(wanted | {facts[clip.path].digest for clip in clips})
    files.collect(chain([store.index], others))

    # A seen file takes part under a path of its own, as if it were one more file of the corpus.
    paths = {digest: Path("/seen", digest) for digest in wanted & files.found.keys()}
    seen = [Clip("", paths[d], None, "", start=a, end=b) for d, a, b in excerpts if d in paths]
    known = {clip.path: facts[clip.path] for clip in clips}
    known |= {path: files.found[digest][0] for digest, path in paths.items()}
    near = Sources(known, files).too_close(seen, clips, "seen") if seen else {}
    return Overlap(set(near), len(wanted) - len(paths))


class _Fingerprints:
    """Of the files with these digests, from whichever store has them."""

    def __init__(self, digests: set[str]) -> None:
        self.digests = digests
        self.found: dict[str, tuple[FileFacts, Index]] = {}

    def collect(self, indexes: Iterable[Index]) -> None:
        for index in indexes:
            for _, facts in index.files.values():
                if facts.digest in self.digests and index.has_fingerprint(facts):
                    self.found.setdefault(facts.digest, (facts, index))
            if len(self.found) == len(self.digests):
                return

    def fingerprint(self, facts: FileFacts) -> Fingerprint:
        return self.found[facts.digest][1].fingerprint(facts)
