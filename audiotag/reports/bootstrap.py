"""Scores under resampling of recording groups: clips of one group are not independent."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from audiotag.metrics import Metric, Tally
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

    def scores(self, predictions: Predictions, metric: Metric) -> np.ndarray:
        """(1 + replicates, classes); NaN where a replicate cannot judge a class."""
        present, groups = np.unique([self.rows[g] for g in predictions.groups], return_inverse=True)
        tally = _WeightedTally(groups, self.counts[present].astype(np.float32))
        return metric.replicated(predictions.judged, tally)


class _WeightedTally(Tally):
    """`groups` numbers each clip's row of `weights`, which is (groups, replicates)."""

    def __init__(self, groups: np.ndarray, weights: np.ndarray) -> None:
        self.groups, self.weights, self.replicates = groups, weights, weights.shape[1]

    def totals(self, bins: np.ndarray, count: int, clips: Any = slice(None)) -> np.ndarray:
        entries = np.ones(len(bins), np.float32), (bins, self.groups[clips])
        return sparse.coo_array(entries, shape=(count, len(self.weights))).tocsr() @ self.weights

    def running(self, totals: np.ndarray) -> np.ndarray:
        for row in range(1, len(totals)):  # several times as fast as cumsum along this axis
            totals[row] += totals[row - 1]
        return totals
