"""Where a score becomes a detection, and what follows from that."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from audiotag.detection.uncertainty import lowest_likely_share
from audiotag.errors import some

NEVER = 1.01  # for a class that cannot reach the precision asked for
USUAL = 0.5
# With this many clips on the rarer side, a threshold moves halfway from the usual one to the best.
HALF_TRUST_CLIPS = 5
FEW_CLIPS = 10


def choose_thresholds(
    scores: np.ndarray, truth: np.ndarray, precision: float | None = None
) -> list[float]:
    """Per class, for a good F1, or the most recall at `precision`. Arrays: (clips, classes)."""
    columns = zip(scores.T, truth.T.astype(bool), strict=True)
    if precision is None:
        return [_for_f1(column, present) for column, present in columns]
    return [_for_precision(column, present, precision) for column, present in columns]


class _Cuts(NamedTuple):
    """Each way to cut the scores, from accepting all of them to only the highest."""

    lowest: np.ndarray  # the lowest score that is accepted
    halfway: np.ndarray  # between that and the next lower
    accepted: np.ndarray
    hits: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, present: np.ndarray) -> "_Cuts":
        levels, level_of_clip = np.unique(scores.astype(float), return_inverse=True)
        accepted, hits = (
            np.bincount(found, minlength=len(levels))[::-1].cumsum()[::-1]
            for found in (level_of_clip, level_of_clip[present])
        )
        return cls(levels, (levels + np.append(0, levels[:-1])) / 2, accepted, hits)

    def most_recall(self, allowed: np.ndarray) -> int:
        """Of equal recalls, the cut with the fewest false alarms."""
        return int((allowed * (self.hits + self.hits / self.accepted / 2)).argmax())


def _for_f1(scores: np.ndarray, present: np.ndarray) -> float:
    """The best threshold for a few clips overfits them, so with few it stays near 0.5."""
    count = int(min(present.sum(), (~present).sum()))
    if not count:
        return USUAL
    cuts = _Cuts.of(scores, present)
    best = cuts.halfway[(cuts.hits / (cuts.accepted + present.sum())).argmax()].clip(1e-9, 1 - 1e-9)
    odds = (best / (1 - best)) ** (count**2 / (count**2 + HALF_TRUST_CLIPS**2))
    return float(odds / (1 + odds))


def _for_precision(scores: np.ndarray, present: np.ndarray, precision: float) -> float:
    # If the clips cannot confirm the precision, the score itself must be that high.
    unproven = max(USUAL, min(precision, 0.99))
    if present.all() or not present.any():
        return unproven
    cuts = _Cuts.of(scores, present)
    if (is_shown := lowest_likely_share(cuts.hits, cuts.accepted) >= precision).any():
        return float(cuts.halfway[cuts.most_recall(is_shown)])
    if (is_met := cuts.hits >= precision * cuts.accepted - 1e-9).any():
        return max(unproven, float(cuts.lowest[cuts.most_recall(is_met)]))
    return NEVER


def threshold_notes(
    thresholds: dict[str, float], scores: np.ndarray, truth: np.ndarray, precision: float | None
) -> list[str]:
    """What the validation clips, on which the thresholds were chosen, cannot support."""
    never, unjudged, few, unproven = [], [], [], []
    columns = zip(thresholds.items(), scores.T, truth.T.astype(bool), strict=True)
    for (name, threshold), column, present in columns:
        accepted = (column >= threshold).sum()
        hits = ((column >= threshold) & present).sum()
        if threshold == NEVER:
            never.append(f"{name} ({present.sum()} clips)")
        elif present.all() or not present.any():
            unjudged.append(name)
        elif precision and (not accepted or lowest_likely_share(hits, accepted) < precision):
            unproven.append(f"{name} ({hits} of {accepted} right)")
        elif present.sum() < FEW_CLIPS:
            few.append(f"{name} ({present.sum()})")
    notes = {
        "Validation does not reach that precision, so these are never detected": never,
        "Validation cannot judge these, so their thresholds are not tuned": unjudged,
        "Too few validation clips to confirm that precision, so thresholds are high for": unproven,
        "Few validation clips, so these thresholds stay near 0.5": few,
    }
    return [f"{what}: {some(names, 20)}." for what, names in notes.items() if names]


def stretches(active: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The class, first window and last window of each unbroken run in (windows, classes)."""
    columns, edges = np.diff(active.T, prepend=False, append=False).nonzero()
    return columns[::2], edges[::2], edges[1::2] - 1


def false_alarms(active: Sequence[np.ndarray], truth: np.ndarray) -> np.ndarray:
    """(classes,): the runs of detections in clips that lack the class.

    `active` is (windows, classes) for each clip, and `truth` is (clips, classes).
    """
    runs = [np.bincount(stretches(windows)[0], minlength=truth.shape[1]) for windows in active]
    return (np.array(runs) * ~truth).sum(0)
