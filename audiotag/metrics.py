"""Metrics per class, for training and for reports. They need no torch.

A class that the clips cannot judge is NaN, and is left out of the mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np


class Judged(NamedTuple):
    """What a model made of some labelled clips. Each array is (clips, classes)."""

    truth: np.ndarray  # boolean
    scores: np.ndarray
    detected: np.ndarray  # boolean: the task's decisions


class Tally:
    """Counts each clip once. A report's bootstrap has one that counts many replicates at once."""

    replicates = 1

    def totals(self, bins: np.ndarray, count: int, clips: Any = slice(None)) -> np.ndarray:
        """How many of the `clips` lie in each of `count` bins: (count, replicates)"""
        return np.bincount(bins, minlength=count)[:, None].astype(float)

    def running(self, totals: np.ndarray) -> np.ndarray:
        return totals.cumsum(0)


@dataclass(frozen=True)
class Metric:
    name: str
    title: str
    compute: Callable[[Judged, Tally], np.ndarray]  # -> (classes, replicates)
    lower_is_better: bool = False
    in_percent: bool = False  # how papers print it
    needs_negatives: bool = True  # clips without a class also count in its value

    def per_class(self, judged: Judged) -> np.ndarray:
        return self.replicated(judged, Tally())[0]

    def replicated(self, judged: Judged, tally: Tally) -> np.ndarray:
        """(replicates, classes)"""
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.compute(judged, tally).T

    def error(self, value: float) -> float:
        """The value turned so that lower is better."""
        return value if self.lower_is_better else -value


def mean_of_defined(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """NaN, without a warning, where no value is defined."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.isfinite(values).sum(axis)


def confusion(judged: Judged) -> np.ndarray:
    """Counts of clips with one label each, shaped (true class, chosen class)."""
    classes = judged.truth.shape[1]
    pairs = judged.truth.argmax(1) * classes + judged.detected.argmax(1)
    return np.bincount(pairs, minlength=classes**2).reshape(classes, classes)


def _count(marks: np.ndarray, tally: Tally) -> np.ndarray:
    """The marked clips of each class: (clips, classes) -> (classes, replicates)"""
    clips, classes = marks.nonzero()
    return tally.totals(classes, marks.shape[1], clips).astype(float)


def _recall(judged: Judged, tally: Tally) -> np.ndarray:
    return _count(judged.truth & judged.detected, tally) / _count(judged.truth, tally)


def _precision(judged: Judged, tally: Tally) -> np.ndarray:
    """0 for a class that is never detected: leaving it out of the mean would reward that."""
    hits, detected = _count(judged.truth & judged.detected, tally), _count(judged.detected, tally)
    return np.where(_count(judged.truth, tally) > 0, np.nan_to_num(hits / detected), np.nan)


def _f1(judged: Judged, tally: Tally) -> np.ndarray:
    hits, positives = _count(judged.truth & judged.detected, tally), _count(judged.truth, tally)
    return np.where(positives > 0, 2 * hits / (positives + _count(judged.detected, tally)), np.nan)


def _from_curves(
    read: Callable[[np.ndarray, np.ndarray], np.ndarray], every_positive: bool = False
) -> Callable[[Judged, Tally], np.ndarray]:
    """`read` gets a class's false and true positives at falling thresholds: (points, replicates)"""

    def compute(judged: Judged, tally: Tally) -> np.ndarray:
        values = np.full((judged.truth.shape[1], tally.replicates), np.nan)
        for column, (truth, scores) in enumerate(zip(judged.truth.T, judged.scores.T, strict=True)):
            if truth.any() and not truth.all():
                points = _curve_points(truth, scores, every_positive)
                count = points.max() + 1
                totals = tally.totals(2 * points + truth, 2 * count).reshape(count, 2, -1)
                false, true = tally.running(totals).swapaxes(0, 1)
                values[column] = np.where(false[-1] > 0, read(false, true), np.nan)
        return values

    return compute


def _curve_points(truth: np.ndarray, scores: np.ndarray, every_positive: bool) -> np.ndarray:
    """The point of the curve at which each clip is accepted. Point 0 accepts none.

    Tied scores are one point. So are neighbouring scores that only negatives have, or only
    positives, since the ROC curve is straight between them.
    """
    levels = np.unique(-scores, return_inverse=True)[1]
    shares = np.bincount(levels, truth) / np.bincount(levels)  # of positives, at each level
    stands_alone = shares > 0 if every_positive else shares % 1 != 0
    is_new = (shares[1:] != shares[:-1]) | stands_alone[1:]
    return np.append(True, is_new).cumsum()[levels]


def _equal_error_rate(false: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Where the ROC curve crosses FPR = FNR, interpolated as in DCASE 2016 Task 4."""
    after = (false / false[-1] + true / true[-1] < 1).sum(0)
    replicates = np.arange(false.shape[1])
    (x0, x1), (y0, y1) = (
        counts[[after - 1, after], replicates].astype(float) / counts[-1]
        for counts in (false, true)
    )
    return x0 + (x1 - x0) * (1 - x0 - y0) / (x1 - x0 + y1 - y0)


def _area_under_roc(false: np.ndarray, true: np.ndarray) -> np.ndarray:
    return np.trapezoid(true.astype(float) / true[-1], false.astype(float) / false[-1], axis=0)


def _average_precision(false: np.ndarray, true: np.ndarray) -> np.ndarray:
    precisions = true[1:].astype(float) / (true + false)[1:]
    return np.nansum(precisions * np.diff(true, axis=0), axis=0) / true[-1]


METRICS = {
    metric.name: metric
    for metric in (
        Metric("eer", "EER", _from_curves(_equal_error_rate), lower_is_better=True),
        Metric("accuracy", "accuracy", _recall, in_percent=True, needs_negatives=False),
        Metric("ap", "AP", _from_curves(_average_precision, every_positive=True)),
        Metric("auc", "AUC", _from_curves(_area_under_roc)),
        Metric("f1", "F1", _f1),
        Metric("precision", "precision", _precision),
        Metric("recall", "recall", _recall, needs_negatives=False),
    )
}


def __getattr__(name: str) -> Any:
    """`EqualErrorRate` is imported on first use, as torchmetrics takes seconds to import."""
    if name != "EqualErrorRate":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from audiotag.torch_metrics import EqualErrorRate

    return EqualErrorRate
