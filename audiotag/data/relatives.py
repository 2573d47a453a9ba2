"""Finds relatives: files that share audio, such as overlapping slices and altered copies.

Groups of three neighbouring spectral peaks are hashed and sorted, which finds equal hashes without
comparing all pairs of files. Two equal hashes propose a pair of files and a shift in time. The
proposal is confirmed by comparing the fingerprints' words: 64 bits for each frame.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from audiotag.audio import fingerprint
from audiotag.audio.fingerprint import Fingerprint

# Which of the following peaks make a hash with a peak. A copy may gain or lose a peak.
PEAK_PATTERNS = ((1, 2), (1, 3), (2, 3), (2, 4))
TIME_STEP = 2  # frames; times enter a hash only coarsely
NEIGHBOURS = 4  # a peak is paired with this many others of its hash, so the cost stays linear
# Unrelated sound differs in half of the bits, and even a poor copy in under a third.
MOST_BIT_ERRORS, QUICK_BIT_ERRORS = 0.35, 0.42
QUICK_FRAMES, CHECKED_FRAMES, FEWEST_FRAMES = 12, 128, 14
# One call may be mixed into many recordings. It fills only part of their overlap, or a short one.
MOST_BIT_ERRORS_IN_A_THIRD = 0.42
SHORT_OVERLAP_FRAMES, SHORT_OVERLAP_SHARE = 55, 0.35  # an overlap must reach one of these
# Two different sounds over one background agree in their bits, but not in their strongest bins.
LEAST_STRONGEST_AGREEMENT = 0.25
# A hum or a train of clicks fits about as well at other shifts. Shared audio fits at only one.
OTHER_SHIFTS, LEAD_OVER_OTHER_SHIFTS = range(4, 33), 0.07
BIN_BITS, CHUNK_VALUES = 7, 1 << 19


class Link(NamedTuple):
    first: int
    second: int
    seconds: float  # how long after the first file's start the second's lies


class Place(NamedTuple):
    """Where a file lies in the recording that it was cut or copied from."""

    source: int  # the number of one of that recording's files
    seconds: float  # after the start of that file


def find_places(count: int, links: Iterable[Link]) -> list[Place]:
    """The place of each of `count` files. Where links disagree, the earlier ones decide."""
    from scipy.cluster.hierarchy import DisjointSet

    joined, neighbours = DisjointSet(range(count)), defaultdict(list)
    for first, second, seconds in links:
        if joined.merge(first, second):
            neighbours[first].append((second, seconds))
            neighbours[second].append((first, -seconds))
    places: dict[int, Place] = {}
    for source in range(count):
        waiting = [(source, 0.0)]
        while waiting:
            file, start = waiting.pop()
            if file not in places:
                places[file] = Place(source, start)
                waiting += [(other, start + seconds) for other, seconds in neighbours[file]]
    return [places[file] for file in range(count)]


def find_links(prints: Sequence[Fingerprint]) -> list[Link]:
    """Enough pairs, by number, to connect each file with all of its relatives."""
    if sum(len(one.words) > 0 for one in prints) < 2:
        return []
    words, links = _Words(prints), {}
    for proposed in _proposals(prints, words):
        for first, second, shift in words.confirmed(proposed).tolist():
            links[first, second] = shift / fingerprint.FRAMES_PER_SECOND
    return [Link(*pair, seconds) for pair, seconds in sorted(links.items())]


def _proposals(prints: Sequence[Fingerprint], words: "_Words") -> Iterator[np.ndarray]:
    """Chunks of rows, each a first file, a later file and a shift in frames."""
    times = np.concatenate([one.peaks["time"] for one in prints])
    bins = np.concatenate([one.peaks["bin"] for one in prints])
    files = np.repeat(np.arange(len(prints), dtype=np.int32), [len(one.peaks) for one in prints])
    index_bits = len(times).bit_length()
    for pattern in PEAK_PATTERNS:
        keys = _sorted_keys(times, bins, files, pattern, index_bits)
        for start in range(0, len(keys), CHUNK_VALUES):
            chunk = keys[start : start + CHUNK_VALUES + NEIGHBOURS]
            hashes, peaks = chunk >> (index_bits + BIN_BITS), chunk & ((1 << index_bits) - 1)
            pairs = []
            for step in range(1, NEIGHBOURS + 1):
                equal = np.flatnonzero(hashes[step:] == hashes[:-step])
                pairs.append(np.stack([peaks[equal], peaks[equal + step]]).view(np.int64))
            pair = np.concatenate(pairs, axis=1)  # (2, pairs)
            pair = np.stack([pair.min(0), pair.max(0)])
            of_files, at = files[pair], times[pair]
            kept = (of_files[0] != of_files[1]) & words.agree_at(of_files, at)
            shifts = np.rint(at[0, kept] - at[1, kept]).astype(np.int32)
            yield np.stack([*of_files[:, kept], shifts], axis=1)


def _sorted_keys(
    times: np.ndarray,
    bins: np.ndarray,
    files: np.ndarray,
    pattern: tuple[int, int],
    index_bits: int,
) -> np.ndarray:
    """For each peak, one number that holds its hash, the next peak's bin and its own index.

    In a large corpus many peaks share a hash. The next bin then keeps true matches side by side.
    """
    last = pattern[-1]
    count = max(0, len(times) - last - 1)
    hashes = bins[:count].astype(np.uint32)
    for step in pattern:
        apart = ((times[step : step + count] - times[:count]) / TIME_STEP + 0.5).astype(np.int32)
        for values in (bins[step : step + count], apart.view(np.uint32)):
            hashes *= np.uint32(1_000_003)
            hashes += values
    keys = hashes.astype(np.uint64)
    keys <<= BIN_BITS
    keys |= bins[last + 1 :]
    keys <<= index_bits
    keys |= np.arange(count, dtype=np.uint32)
    keys = keys[files[:count] == files[last : last + count]]
    keys.sort()
    return keys


class _Words:
    """All files' words in one array, so that many proposals are checked at once."""

    def __init__(self, prints: Sequence[Fingerprint]) -> None:
        self.words = np.concatenate([one.words for one in prints])
        self.origins = np.cumsum([0, *(len(one.words) for one in prints)])
        sounding = (np.flatnonzero(one.words) for one in prints)
        extents = [(frames[0], frames[-1] + 1) if len(frames) else (0, 0) for frames in sounding]
        self.starts, self.stops = np.array(extents).T
        self.linked: set[tuple[int, int]] = set()

    def agree_at(self, files: np.ndarray, frames: np.ndarray) -> np.ndarray:
        """A quick test on one frame of each pair of files. Both arrays are (2, pairs)."""
        one, other = self.words.take(self.origins[files] + (frames - 1).astype(int), mode="clip")
        return ~(_bit_errors(one[:, None], other[:, None]) > QUICK_BIT_ERRORS)

    def confirmed(self, proposals: np.ndarray) -> np.ndarray:
        """The proposals that hold over all of the stretch that the two files would share."""
        proposals = proposals[np.lexsort(proposals.T)]
        proposals = proposals[np.diff(proposals, axis=0, prepend=-1).any(1)]
        likely = [
            chunk[~(_bit_errors(*self._overlap(chunk, QUICK_FRAMES)) > QUICK_BIT_ERRORS)]
            for chunk in _chunks(proposals, QUICK_FRAMES)
        ]
        rows = np.concatenate(likely)
        rows = rows[[(first, second) not in self.linked for first, second, _ in rows.tolist()]]
        rows = np.concatenate(
            [self._passing_full_test(chunk) for chunk in _chunks(rows, CHECKED_FRAMES)]
        )
        self.linked.update((first, second) for first, second, _ in rows.tolist())
        return rows

    def _passing_full_test(self, rows: np.ndarray) -> np.ndarray:
        one, other = self._overlap(rows, CHECKED_FRAMES)
        errors, both = _bit_errors(one, other), (one != 0) & (other != 0)
        strongest = [(words >> fingerprint.STRONGEST_SHIFT).astype(int) for words in (one, other)]
        agreeing = (both & (np.abs(strongest[0] - strongest[1]) <= 1)).sum(1)
        lengths, extents = self._overlap_range(rows)[1], self.stops - self.starts
        shorter = np.minimum(extents[rows[:, 0]], extents[rows[:, 1]])
        thirds = 3 * np.arange(CHECKED_FRAMES) // lengths.clip(1, CHECKED_FRAMES)[:, None]
        by_third = [_bit_errors(np.where(thirds == third, one, 0), other) for third in range(3)]
        fits = (
            (errors <= MOST_BIT_ERRORS)
            & ~(np.array(by_third) > MOST_BIT_ERRORS_IN_A_THIRD).any(0)
            & (lengths >= np.minimum(SHORT_OVERLAP_FRAMES, SHORT_OVERLAP_SHARE * shorter))
            & (both.sum(1) >= FEWEST_FRAMES)
            & (agreeing >= LEAST_STRONGEST_AGREEMENT * both.sum(1))
        )
        rows, errors = rows[fits], errors[fits]
        for distance in OTHER_SHIFTS:
            # Shift in the direction that makes the files overlap more.
            shifted = rows - np.outer(np.where(rows[:, 2] > 0, 1, -1), [0, 0, distance])
            rival = _bit_errors(*self._overlap(shifted, CHECKED_FRAMES // 2))
            fits = ~(rival < errors + LEAD_OVER_OTHER_SHIFTS)
            rows, errors = rows[fits], errors[fits]
        return rows

    def _overlap_range(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The start, in the first file, and the length of the sound that each pair would share."""
        first, second, shifts = rows.T
        starts = np.maximum(self.starts[first], self.starts[second] + shifts)
        return starts, np.minimum(self.stops[first], self.stops[second] + shifts) - starts

    def _overlap(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Both files' words at evenly spread frames of their overlap: (rows, count), 0 past it."""
        first, second, shifts = rows.T
        starts, lengths = self._overlap_range(rows)
        steps = np.arange(count) * np.maximum(lengths, count)[:, None] // count
        inside = steps < lengths[:, None]
        one, other = (
            np.where(inside, self.words.take(origins[:, None] + steps, mode="clip"), 0)
            for origins in (self.origins[first] + starts, self.origins[second] + starts - shifts)
        )
        return one, other


def _bit_errors(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each row, the share of bits that differ where both have sound; NaN if that is nowhere."""
    both = (one != 0) & (other != 0)
    differing = (np.bitwise_count((one ^ other) & fingerprint.BIT_MASK) * both).sum(1)
    with np.errstate(invalid="ignore"):
        return differing / (fingerprint.BITS * both.sum(1))


def _chunks(rows: np.ndarray, values_per_row: int) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) * values_per_row // CHUNK_VALUES)
