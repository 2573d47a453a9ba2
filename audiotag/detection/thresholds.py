"""Where a score becomes a detection, and what follows from that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

NEVER = 1.01  # for a class that cannot reach the precision asked for


def choose_thresholds(
    scores: np.ndarray, truth: np.ndarray, precision: float | None = None
) -> list[float]:
    """Per class, for the best F1, or else the most recall at `precision`; 0.5 where undefined.

    Arrays are (clips, classes). A threshold lies halfway from the last score accepted to the next.
    """
    thresholds = []
    for column, present in zip(scores.T, truth.T.astype(bool), strict=True):
        if present.all() or not present.any():
            thresholds.append(0.5)
            continue
        levels, level_of_clip = np.unique(column, return_inverse=True)
        accepted, hits = (
            np.bincount(found, minlength=len(levels))[::-1].cumsum()[::-1]
            for found in (level_of_clip, level_of_clip[present])
        )
        if precision is None:
            merit = hits / (accepted + present.sum())
        else:  # of equal recalls, the one with the fewest false alarms
            merit = (hits >= precision * accepted - 1e-9) * (hits + hits / accepted / 2)
        best = int(merit.argmax())
        halfway = (float(levels[best]) + float(levels[best - 1] if best else 0)) / 2
        thresholds.append(halfway if merit[best] else NEVER)
    return thresholds


def threshold_notes(thresholds: dict[str, float], truth: np.ndarray) -> list[str]:
    never = [name for name, level in thresholds.items() if level == NEVER]
    judged = [column.any() and not column.all() for column in truth.T]
    unjudged = [name for name, known in zip(thresholds, judged, strict=True) if not known]
    notes = {
        "cannot reach that precision on validation, and will never be detected": never,
        "cannot be judged on the validation clips, so the threshold is 0.5": unjudged,
    }
    return [f"{', '.join(names)} {what}." for what, names in notes.items() if names]


def stretches(active: np.ndarray) -> list[tuple[int, int]]:
    """The first and last index of each unbroken run of true values."""
    edges = np.flatnonzero(np.diff(active, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), (edges[1::2] - 1).tolist(), strict=True))


def measure_detection(
    thresholds: dict[str, float],
    clip_scores: Sequence[np.ndarray],
    truth: np.ndarray,
    seconds: Sequence[float],
) -> dict[str, dict[str, Any]]:
    """Per tag. `clip_scores` is (clips, classes) for each recording.

    A false alarm is an unbroken stretch of detection in a recording that lacks the tag.
    """
    levels, truth = np.array(list(thresholds.values())), truth.astype(bool)
    onsets = [np.diff((s >= levels).astype(int), axis=0, prepend=0) > 0 for s in clip_scores]
    alarms = np.array([found.sum(0) for found in onsets]).reshape(truth.shape)
    hits, hours = ((alarms > 0) & truth).sum(0), np.array(seconds) @ ~truth / 3600

    def ratio(top: np.ndarray, bottom: np.ndarray) -> dict[str, float | None]:
        pairs = zip(thresholds, top, bottom, strict=True)
        return {name: float(a / b) if b else None for name, a, b in pairs}

    return {
        "precision": ratio(hits, (alarms > 0).sum(0)),
        "recall": ratio(hits, truth.sum(0)),
        "false_alarms_per_hour": ratio((alarms * ~truth).sum(0), hours),
        "hours_without": dict(zip(thresholds, hours.tolist(), strict=True)),
    }
