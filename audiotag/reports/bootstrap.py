"""Scores under resampling of recording groups: clips of one group are not independent."""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from audiotag.runs.predictions import Predictions

REPLICATES = 1000


class Resampling:
    """How often each group counts in each replicate. Systems that share one are paired."""

    def __init__(self, groups: Iterable[str], replicates: int = REPLICATES, seed: int = 0) -> None:
        self.rows = {group: row for row, group in enumerate(sorted(set(groups)))}
        self.counts = np.ones((len(self.rows), 1 + replicates), np.uint8)  # first, as they are
        rng = np.random.default_rng(seed)
        for counts in self.counts:
            counts[1:] = rng.poisson(size=replicates)

    def scores(self, predictions: Predictions) -> np.ndarray:
        """(1 + replicates, classes); NaN where a replicate cannot judge a class."""
        present, groups = np.unique([self.rows[g] for g in predictions.groups], return_inverse=True)
        weights = self.counts[present].astype(np.float32)  # (groups, 1 + replicates)
        truth, scores = predictions.truth, predictions.scores
        with np.errstate(invalid="ignore", divide="ignore"):
            if predictions.metric == "eer":
                pairs = zip(truth.T, scores.T, strict=True)
                return np.stack([_eer(*pair, groups, weights) for pair in pairs], axis=1)
            scenes, classes = truth.argmax(1), truth.shape[1]
            right = scores.argmax(1) == scenes
            hits = _totals(scenes[right], classes, groups[right], weights)
            return (hits.astype(float) / _totals(scenes, classes, groups, weights)).T


def _totals(bins: np.ndarray, count: int, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weight of the clips in each bin: (count, replicates)"""
    ones = np.ones(len(bins), np.float32)
    return sparse.coo_array((ones, (bins, groups)), shape=(count, len(weights))).tocsr() @ weights


def _eer(
    truth: np.ndarray, scores: np.ndarray, groups: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """`audiotag.metrics.EqualErrorRate` for weighted clips, all replicates at once."""
    levels = np.unique(-scores, return_inverse=True)[1]
    # Neighbouring levels that hold only positives, or only negatives, are one stretch of the ROC.
    shares = np.bincount(levels, truth) / np.bincount(levels)
    turns = (shares[1:] != shares[:-1]) | (shares[1:] % 1 != 0)
    corners = np.cumsum([1, *turns])[levels]  # corner 0 is the origin
    count = corners.max() + 1
    curve = _totals(2 * corners + truth, 2 * count, groups, weights).reshape(count, 2, -1)
    for corner in range(1, count):  # several times as fast as cumsum along this axis
        curve[corner] += curve[corner - 1]
    negatives, positives = curve[-1]
    after = (curve[:, 0] / negatives + curve[:, 1] / positives < 1).sum(0)
    replicates = np.arange(weights.shape[1])
    start, end = (curve[at, :, replicates].T.astype(float) / curve[-1] for at in (after - 1, after))
    return start[0] + (end[0] - start[0]) * (1 - start.sum(0)) / (end - start).sum(0)
