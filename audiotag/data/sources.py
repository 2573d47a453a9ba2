"""Places clips in the recordings that they come from, so that a split can keep them apart."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from audiotag.audio.fingerprint import Fingerprint
from audiotag.audio.inspection import FileFacts
from audiotag.data.clips import Clip
from audiotag.data.relatives import Link, find_links, find_places

# A recording that is split by time is cut into blocks, which then serve as groups.
FEWEST_BLOCKS, MOST_BLOCKS, SHORTEST_BLOCK_SECONDS, FEWEST_BLOCK_CLIPS = 5, 20, 10, 8
# The gap between a held-out clip and training is a tenth of a block, limited to these seconds.
SHORTEST_GAP, LONGEST_GAP = 1.0, 30.0


class HasFingerprints(Protocol):
    def fingerprint(self, facts: FileFacts) -> Fingerprint: ...


class Span(NamedTuple):
    source: int
    start: float  # seconds
    end: float


class Sources:
    """A source is one recording: a file with its relatives, and the pieces that follow it."""

    def __init__(
        self,
        facts: Mapping[Path, FileFacts],
        store: HasFingerprints | None,
        series: Iterable[Sequence[Path]] = (),
    ) -> None:
        """Without a `store`, no relatives are found. Each of `series` lists consecutive pieces."""
        self.facts, paths = facts, sorted(facts, key=str)
        numbers = {path: number for number, path in enumerate(paths)}
        links = _links([facts[path] for path in paths], store) if store else []
        self.relatives = [(paths[link.first], paths[link.second]) for link in links]
        for pieces in series:
            for one, other in pairwise(pieces):
                links.append(Link(numbers[one], numbers[other], facts[one].seconds))

        self.places = dict(zip(paths, find_places(len(paths), links), strict=True))
        extents: dict[int, list[float]] = defaultdict(list)
        for path, (source, start) in self.places.items():
            extents[source] += [start, start + facts[path].seconds]
        self.lengths = {source: max(times) - min(times) for source, times in extents.items()}

    def source(self, clip: Clip) -> int:
        return self.places[clip.path].source

    def span(self, clip: Clip) -> Span:
        source, origin = self.places[clip.path]
        end = self.facts[clip.path].seconds if clip.end is None else clip.end
        return Span(source, origin + (clip.start or 0), origin + end)

    def gap(self, source: int) -> float:
        return min(max(self.lengths[source] / MOST_BLOCKS / 10, SHORTEST_GAP), LONGEST_GAP)

    def too_close(
        self, held_out: Iterable[Clip], clips: Sequence[Clip], part: str
    ) -> dict[Clip, str]:
        """The clips that share audio with a held-out one, or lie within the gap around it."""
        spans, shared = defaultdict(list), set(map(self.source, clips))
        for source, start, end in sorted(map(self.span, held_out)):
            if source in shared:
                spans[source].append((start, end))
        starts, latest_ends = {}, {}
        for source, times in spans.items():
            starts[source], ends = np.array(times).T
            latest_ends[source] = np.maximum.accumulate(ends)

        def is_near(clip: Clip) -> bool:
            source, start, end = self.span(clip)
            gap = self.gap(source) - 1e-3  # a clip exactly one gap away is not too close
            earlier = starts[source].searchsorted(end + gap)
            return bool(earlier and latest_ends[source][earlier - 1] > start - gap)

        near = (clip for clip in clips if self.source(clip) in spans and is_near(clip))
        return dict.fromkeys(near, f"shares audio with a {part} clip, or lies next to one")

    def time_blocks(self, clips: Sequence[Clip]) -> list[int]:
        """For the clips of one source, the number of the block in which each lies."""
        starts = np.array([self.span(clip).start for clip in clips]).round(1)
        times, ranks = np.unique(starts, return_inverse=True)
        count = min(
            self._block_count(clips[0]), max(FEWEST_BLOCKS, len(times) // FEWEST_BLOCK_CLIPS)
        )
        return (ranks * min(count, len(times)) // len(times)).tolist()

    def cut_up(self, clip: Clip) -> list[Clip]:
        """Cuts a long clip into one for each block, with gaps between. A short one stays whole."""
        start, end = clip.start or 0, clip.end or self.facts[clip.path].seconds
        count, gap = self._block_count(clip), self.gap(self.source(clip))
        step = (end - start + gap) / count
        if step < 3 * gap:
            return [clip]
        starts = [start + number * step for number in range(count)]
        return [replace(clip, start=round(at, 4), end=round(at + step - gap, 4)) for at in starts]

    def _block_count(self, clip: Clip) -> int:
        fitting = int(self.lengths[self.source(clip)] // SHORTEST_BLOCK_SECONDS)
        return min(max(fitting, FEWEST_BLOCKS), MOST_BLOCKS)


def _links(files: Sequence[FileFacts], store: HasFingerprints) -> list[Link]:
    first_with: dict[str, int] = {}
    copies = []
    for number, facts in enumerate(files):
        first = first_with.setdefault(facts.digest, number)
        if first != number and not facts.is_silent:  # silent files are equal, but unrelated
            copies.append(Link(first, number, 0))
    distinct = list(first_with.values())
    found = find_links([store.fingerprint(files[number]) for number in distinct])
    return copies + [Link(distinct[one], distinct[other], seconds) for one, other, seconds in found]
