"""Draws folds and validation sets that hardly change when a label is corrected or files are added.

A group's part follows from a hash of its key alone. A group is moved from there only where a class
would otherwise be spread too unevenly.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from audiotag.data.clips import Clip

DRAWN_FOLDS = 5
# A part may miss its fair share of a class by a quarter of that share, or by a group and a half.
TOLERANCE, TOLERANCE_IN_GROUPS = 0.25, 1.5


def draw_folds(clips: Sequence[Clip], keys: Mapping[str, str], seed: int) -> dict[str, str]:
    """Each group's fold. There are fewer than five folds only if there are fewer groups."""
    count = min(DRAWN_FOLDS, len({clip.group for clip in clips}))
    draw = _Draw(clips, keys, [1 / count] * count, f"folds {seed}")
    draw.spread_classes(groups_for_first_part=2)
    draw.fill_empty_parts()
    return {group: str(part) for group, part in zip(draw.groups, draw.parts.tolist(), strict=True)}


def draw_validation(
    clips: Sequence[Clip], keys: Mapping[str, str], fraction: float, seed: int
) -> set[str]:
    """Groups with about `fraction` of each class. Empty if training needs every group."""
    draw = _Draw(clips, keys, [fraction, 1 - fraction], f"validation {seed}")
    draw.spread_classes(groups_for_first_part=3)
    for members, _ in draw.classes:
        if not draw.parts[members].any():  # training must keep every class
            draw.parts[members] = 1
    return {group for group, part in zip(draw.groups, draw.parts, strict=True) if part == 0}


class _Draw:
    def __init__(
        self, clips: Sequence[Clip], keys: Mapping[str, str], shares: list[float], seed: str
    ) -> None:
        self.groups, self.shares = sorted({clip.group for clip in clips}), np.array(shares)
        numbers = {group: number for number, group in enumerate(self.groups)}
        counts: dict[str, Counter[int]] = defaultdict(Counter)
        for clip in clips:
            for label in clip.labels or [""]:  # background is spread like a class
                counts[label][numbers[clip.group]] += 1
        # For each class, the rarest first: its groups, and the share of its clips that each has.
        self.classes = []
        for label in sorted(counts, key=lambda label: (len(counts[label]), label)):
            members, sizes = np.array(sorted(counts[label].items())).T
            self.classes.append((members, sizes / sizes.sum()))

        texts = (f"{seed} {keys[group]}".encode(errors="surrogateescape") for group in self.groups)
        hashes = b"".join(
            hashlib.blake2b(text, digest_size=4 * len(shares)).digest() for text in texts
        )
        chances = (np.frombuffer(hashes, "<u4").reshape(-1, len(shares)) + 0.5) / 2**32
        # Rendezvous hashing: a group goes to its nearest part, and each part gets its share.
        # The distances are (groups, parts).
        self.distances = -np.log(chances) / self.shares
        self.parts = self.distances.argmin(1)
        self.is_settled = np.zeros(len(self.groups), bool)  # placed for a rarer class already

    def spread_classes(self, groups_for_first_part: int) -> None:
        """Evens out each class. The first part (default test set or validation) has priority."""
        for members, weights in self.classes:
            while self._move_one(members, weights):
                pass
            free = ~self.is_settled[members]
            in_first_part = (self.parts[members] == 0).any()
            if len(members) == 1 and free[0] and in_first_part:  # training needs its only group
                self.parts[members] = 1 + self.distances[members, 1:].argmin()
            elif len(members) >= groups_for_first_part and not in_first_part and free.any():
                self.parts[self._group_for_first_part(members, weights)] = 0
            self.is_settled[members] = True

    def _group_for_first_part(self, members: np.ndarray, weights: np.ndarray) -> int:
        """Which of a class's groups to move to the first part, which has none of them.

        In order of importance, it should not be settled, not be the class's only group in its
        part, be small, and be near to the first part.
        """
        is_alone = np.bincount(self.parts[members])[self.parts[members]] == 1
        criteria = [self.is_settled[members], is_alone, weights, self.distances[members, 0]]
        return members[_lowest(criteria)]

    def _move_one(self, members: np.ndarray, weights: np.ndarray) -> bool:
        """Moves a group to the part that lacks the class most, if that is needed and helps."""
        parts = self.parts[members]
        held = np.bincount(parts, weights, len(self.shares))
        excess = np.round(held - self.shares, 9)
        tolerance = max(TOLERANCE * self.shares.min(), TOLERANCE_IN_GROUPS / len(members))
        if held.all() and np.abs(excess).max() <= tolerance + 1e-8:
            return False
        target = excess.argmin()
        helps = ~self.is_settled[members] & (weights < excess[parts] - excess[target] - 1e-8)
        if not helps.any():
            return False
        from_fullest = members[helps & (excess[parts] == excess[parts[helps]].max())]
        self.parts[from_fullest[self.distances[from_fullest, target].argmin()]] = target
        return True

    def fill_empty_parts(self) -> None:
        for part in range(len(self.shares)):
            sizes = np.bincount(self.parts, minlength=len(self.shares))
            if not sizes[part]:
                spare = np.flatnonzero(sizes[self.parts] > 1)
                is_in_first_part = self.parts[spare] == 0  # which gives up a group last
                self.parts[spare[_lowest([is_in_first_part, self.distances[spare, part]])]] = part


def _lowest(criteria: list[np.ndarray]) -> int:
    """The index that is lowest in the first criterion. Each later one breaks ties."""
    return int(np.lexsort(criteria[::-1])[0])
