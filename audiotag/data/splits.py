"""Training, validation and test parts."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from audiotag.data.clips import Clip
from audiotag.errors import UserError, some

# Leaving a class out of validation is as bad as missing its share by this much.
ABSENCE_COST = 0.4**2
# The search tries as many orders of the groups as fit in this many steps.
SEARCH_STEPS = 5_000


@dataclass(frozen=True)
class Split:
    train: list[Clip]
    valid: list[Clip]
    test: list[Clip]
    left_out: dict[Clip, str] = field(default_factory=dict)  # each with the reason

    @property
    def parts(self) -> dict[str, list[Clip]]:
        return {"train": self.train, "valid": self.valid, "test": self.test}

    def __iter__(self) -> Iterator[tuple[str, Clip]]:
        """The name of the part and the clip, for every clip that is used."""
        for part, clips in self.parts.items():
            for clip in clips:
                yield part, clip

    def notes(self, classes: Collection[str] = ()) -> list[str]:
        counts = Counter(self.left_out.values())
        notes = [f"{count} clip(s) were left out: {reason}." for reason, count in counts.items()]
        trained = {label for clip in self.train for label in clip.labels or ()}
        if untrained := sorted(set(classes) - trained):
            notes.append(f"No training clip has {some(untrained)}, so the model cannot learn it.")
        return notes

    def without(self, reasons: Mapping[Clip, str]) -> "Split":
        if not reasons:
            return self
        train, valid, test = ([c for c in of if c not in reasons] for of in self.parts.values())
        return Split(train, valid, test, {**self.left_out, **reasons})


def _shares(
    labels: Sequence[tuple[str, ...]], groups: Sequence[str]
) -> tuple[list[str], np.ndarray]:
    """The groups, and the share that each has of every class and, last, of all clips."""
    rows = {name: row for row, name in enumerate(sorted(set(groups)))}
    columns = {name: column for column, name in enumerate(sorted(set().union(*labels)))}
    counts = np.zeros((len(rows), len(columns) + 1))
    for names, group in zip(labels, groups, strict=True):
        counts[rows[group], [*(columns[name] for name in names), -1]] += 1
    return list(rows), counts / counts.sum(0)


def hold_out_validation(clips: list[Clip], test: list[Clip], fraction: float, seed: int) -> Split:
    """Move whole groups into validation: near `fraction` of each class, and never all of one.

    This searches for the best balance, so any change to the clips may change all of it. That suits
    a fixed corpus; `drawing.py` is for one that is still being edited.
    """
    labels = [clip.labels or () for clip in clips]
    groups, shares = _shares(labels, [clip.group for clip in clips])
    # A group that also has test clips would let them influence the choice of epoch.
    tested = {clip.group for clip in test}
    candidates = [index for index, group in enumerate(groups) if group not in tested]
    rng = np.random.default_rng(seed)
    tries = max(1, min(100, SEARCH_STEPS // max(1, len(candidates))))
    _, chosen = min(_choose(shares, rng.permutation(candidates), fraction) for _ in range(tries))
    if not chosen:
        raise UserError(
            f"The {len(clips)} training clips lie in {len(groups)} group(s), and none can be held "
            "out for validation without removing a whole class from training. "
            "Add clips from other groups."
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


def classes_tested_on_seen_groups(split: Split) -> list[str]:
    """Classes whose every test clip shares its group with training clips."""
    trained = {clip.group for clip in split.train}
    tested = {label for clip in split.test for label in clip.labels or ()}
    unseen = {
        label for clip in split.test if clip.group not in trained for label in clip.labels or ()
    }
    return sorted(tested - unseen)
