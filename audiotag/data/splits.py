"""Training, validation and test parts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from audiotag.data.clips import Clip
from audiotag.errors import UserError

# Leaving a class out of validation is as bad as missing its share by this much.
ABSENCE_COST = 0.4**2
# The search tries as many orders of the groups as fit in this many steps.
SEARCH_STEPS = 5_000
DRAWN_FOLDS = 5


@dataclass(frozen=True)
class Split:
    train: list[Clip]
    valid: list[Clip]
    test: list[Clip]

    def __iter__(self) -> Iterator[tuple[str, Clip]]:
        """Every clip, after the name of its part."""
        for part in ("train", "valid", "test"):
            for clip in getattr(self, part):
                yield part, clip


def _shares(
    labels: Sequence[tuple[str, ...]], groups: Sequence[str]
) -> tuple[list[str], np.ndarray]:
    """The groups, and the share that each has of every class and, last, of all clips."""
    rows = {name: row for row, name in enumerate(sorted(set(groups)))}
    columns = {name: column for column, name in enumerate(sorted(set().union(*labels)))}
    counts = np.zeros((len(rows), len(columns) + 1))
    for names, group in zip(labels, groups, strict=True):
        counts[rows[group], [*map(columns.__getitem__, names), -1]] += 1
    return list(rows), counts / counts.sum(0)


def draw_folds(labels: Sequence[tuple[str, ...]], groups: Sequence[str], seed: int) -> list[str]:
    """A fold for each clip: groups stay whole, and each class is spread as evenly as they allow."""
    names, shares = _shares(labels, groups)
    order = np.random.default_rng(seed).permutation(len(names))
    order = order[np.argsort(-shares[order].max(1), kind="stable")]  # the hardest to place first
    held, folds = np.zeros((DRAWN_FOLDS, shares.shape[1])), {}
    for group in order:
        fold = int((held @ shares[group]).argmin())
        held[fold] += shares[group]
        folds[names[group]] = str(fold)
    return [folds[group] for group in groups]


def joined_groups(links: Sequence[tuple[str, str]]) -> list[str]:
    """For each (group, file), the group after those that share a file have been joined."""
    leaders: dict[str, str] = {}
    first_of_file: dict[str, str] = {}

    def leader(group: str) -> str:
        while leaders.setdefault(group, group) != group:
            group = leaders[group]
        return group

    for group, file in links:
        leaders[leader(group)] = leader(first_of_file.setdefault(file, group))
    return [leader(group) for group, _ in links]


def hold_out_validation(
    clips: list[Clip], test: list[Clip], fraction: float, seed: int, untagged: tuple[str, ...] = ()
) -> Split:
    """Move whole groups into validation: near `fraction` of each class, and never all of one.

    A clip without labels counts as having those in `untagged`.
    """
    labels = [clip.labels or untagged for clip in clips]
    groups, shares = _shares(labels, [clip.group for clip in clips])
    # A group that also has test clips would let them steer the choice of epoch.
    tested = {clip.group for clip in test}
    candidates = [index for index, group in enumerate(groups) if group not in tested]
    rng = np.random.default_rng(seed)
    tries = max(1, min(100, SEARCH_STEPS // max(1, len(candidates))))
    _, chosen = min(_choose(shares, rng.permutation(candidates), fraction) for _ in range(tries))
    if not chosen:
        raise UserError(
            f"The {len(clips)} training clips lie in {len(groups)} group(s), and none can be held "
            "out for validation without taking a whole class away. "
            "Add clips from other groups, or say data.group=none if these are independent."
        )
    held_out = {groups[index] for index in chosen}
    return Split(
        train=[clip for clip in clips if clip.group not in held_out],
        valid=[clip for clip in clips if clip.group in held_out],
        test=test,
    )


def _choose(shares: np.ndarray, order: np.ndarray, fraction: float) -> tuple[float, list[int]]:
    """Take each group in turn if that brings the held-out shares nearer to `fraction`."""
    held, cost, chosen = np.zeros(shares.shape[1]), np.inf, []
    for group in order:
        trial = held + shares[group]
        trial_cost = ((trial - fraction) ** 2).sum() + ABSENCE_COST * (trial == 0).sum()
        if trial_cost < cost and trial.max() < 1 - 1e-9:
            held, cost = trial, trial_cost
            chosen.append(int(group))
    return cost, chosen


def without_repeats(split: Split, digests: Mapping[Path, str]) -> Split:
    """Leave out of training and validation the audio that a later part holds under another name."""
    held = {digests[clip.path] for clip in split.test}
    valid = [clip for clip in split.valid if digests[clip.path] not in held]
    held |= {digests[clip.path] for clip in valid}
    train = [clip for clip in split.train if digests[clip.path] not in held]
    if not train or not valid:
        raise UserError(
            "So many files hold the same audio that, without the repeats, nothing is left for "
            f"{'validation' if train else 'training'}. List each recording once."
        )
    return Split(train, valid, split.test)


def classes_tested_on_seen_groups(split: Split) -> list[str]:
    """Classes whose every test clip shares its group with training clips."""
    trained = {clip.group for clip in split.train}
    tested = {label for clip in split.test for label in clip.labels or ()}
    unseen = {
        label for clip in split.test if clip.group not in trained for label in clip.labels or ()
    }
    return sorted(tested - unseen)
