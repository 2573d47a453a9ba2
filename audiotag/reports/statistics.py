"""Intervals and paired tests. `experiments/calibration.py` measures how well they hold.

Arrays end in an axis of the classes and then their mean.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from audiotag.metrics import Metric, mean_of_defined
from audiotag.reports.bootstrap import Resampling
from audiotag.runs.predictions import Predictions

ALPHA = 0.05
MIN_GROUPS = 10  # that contain a class; a tag needs as many without it
# A class in one group shows no spread at all, so a mean may include only a few of those.
MAX_LONE_SHARE = 0.1
# The share of the clips' variance that is subtracted from the variance between folds. A few folds
# measure their own variance poorly, and subtracting all would hide the randomness of training.
EXPLAINED = 0.5

Runs = Mapping[str, Mapping[int, Predictions]]  # by fold, then seed


class Interval(NamedTuple):
    value: float  # NaN if undefined
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan  # of a difference


class Variance(NamedTuple):
    value: np.ndarray
    freedom: np.ndarray

    def plus(self, other: "Variance") -> "Variance":
        """Welch and Satterthwaite's rule."""
        total = self.value + other.value
        spread = self.value**2 / self.freedom + other.value**2 / other.freedom
        return Variance(total, np.maximum((total**2 + 1e-30) / (spread + 1e-30), 1))


@dataclass(frozen=True)
class Sample:
    """What one system's runs show."""

    replicates: dict[str, np.ndarray]  # by fold, the mean over seeds: (1 + replicates, classes)
    seeds: dict[str, dict[int, np.ndarray]]  # by fold and seed: (classes,)
    clips: dict[str, Predictions]  # by fold
    metric: Metric

    @classmethod
    def of(cls, runs: Runs, resampling: Resampling, metric: Metric) -> "Sample":
        replicates, seeds = {}, {}
        for fold, by_seed in runs.items():
            scores = {seed: resampling.scores(run, metric) for seed, run in by_seed.items()}
            replicates[fold] = np.mean(list(scores.values()), axis=0)
            seeds[fold] = {seed: values[0].copy() for seed, values in scores.items()}
        clips = {fold: next(iter(by_seed.values())) for fold, by_seed in runs.items()}
        return cls(replicates, seeds, clips, metric)

    def only(self, folds: Collection[str]) -> "Sample":
        def kept(by_fold: dict) -> dict:
            return {fold: by_fold[fold] for fold in folds}

        return Sample(kept(self.replicates), kept(self.seeds), kept(self.clips), self.metric)

    def seed_variance(self) -> Variance | None:
        """The variance of the mean over seeds. None unless every fold has several seeds.

        A seed's folds start from the same weights, so they may not be independent. The result is
        the larger of two estimates: one treats each run as a draw, and the other each seed.
        """
        repeated = [by_seed for by_seed in self.seeds.values() if len(by_seed) > 1]
        if len(repeated) < len(self.seeds):
            return None
        offsets: dict[int, list[np.ndarray]] = {}
        of_folds = []
        for by_seed in repeated:
            values = _with_mean(np.stack(list(by_seed.values())))
            of_folds.append(values.var(0, ddof=1) / len(values))
            for seed, offset in zip(by_seed, values - values.mean(0), strict=True):
                offsets.setdefault(seed, []).append(offset)
        means = np.stack([mean_of_defined(np.stack(rows)) for rows in offsets.values()])
        shared = means.var(0, ddof=1) / min(map(len, repeated))
        value = np.nan_to_num(np.fmax(shared, mean_of_defined(np.stack(of_folds)) / len(repeated)))
        return Variance(value, np.full_like(value, sum(len(runs) - 1 for runs in repeated)))


def intervals(sample: Sample) -> list[Interval]:
    """Each class, then the mean. Wilson's form, at the size that the variance implies."""
    groups = _Groups.of(sample)
    by_fold = np.stack(list(sample.replicates.values()))
    values, variance = _estimate(by_fold, groups, [sample.seed_variance()])
    t = stdtrit(variance.freedom, 1 - ALPHA / 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        size = values * (1 - values) / variance.value
    # A perfect score has no spread, but its interval still depends on the number of groups.
    size = np.where(variance.value > 1e-12, size, groups.effective)
    t = np.where(variance.value > 1e-12, t, stdtrit(groups.effective, 1 - ALPHA / 2))
    pull = t**2 / size
    centre = (values + pull / 2) / (1 + pull)
    half = np.sqrt(pull * values * (1 - values) + pull**2 / 4) / (1 + pull)
    # The EER of a fold with few groups is too low on average. Resampling shows by how much.
    bias = _with_mean(mean_of_defined(mean_of_defined(by_fold)[1:])) - values
    ends = [centre - half - np.maximum(bias, 0), centre + half - np.minimum(bias, 0)]
    low, high = np.where(groups.enough, np.clip(ends, 0, 1), np.nan)
    return [Interval(*map(float, row)) for row in zip(values, low, high, strict=True)]


def difference(first: Sample, second: Sample, comparisons: int) -> Interval:
    """Of the means, on the same clips. Bonferroni's correction, so interval and p agree."""
    groups = _Groups.of(first)
    by_fold = np.stack([first.replicates[f] - second.replicates[f] for f in first.replicates])
    values, variance = _estimate(by_fold, groups, [first.seed_variance(), second.seed_variance()])
    value, error = float(values[-1]), max(math.sqrt(variance.value[-1]), 1e-12)
    if not groups.enough[-1]:
        return Interval(value)
    half = error * float(stdtrit(variance.freedom[-1], 1 - ALPHA / 2 / comparisons))
    p = 2 * float(stdtr(variance.freedom[-1], -abs(value) / error))
    return Interval(value, value - half, value + half, min(1.0, p * comparisons))


class _Groups(NamedTuple):
    effective: np.ndarray  # Kish's count: a few large groups carry less than their number says
    enough: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> "_Groups":
        folds = list(sample.clips.values())
        counts, effective = [], []
        for column in range(len(folds[0].classes)):
            sides = [_shares(folds, column, True)]
            if sample.metric.needs_negatives:
                sides.append(_shares(folds, column, False))
            counts.append(min(map(len, sides)))
            effective.append(min(s.sum() ** 2 / (s**2).sum() if len(s) else 0 for s in sides))
        lone = counts.count(1) / max(1, len(counts) - counts.count(0))
        total = len({group for fold in folds for group in fold.groups})
        enough = [*(np.array(counts) >= MIN_GROUPS), total >= MIN_GROUPS and lone <= MAX_LONE_SHARE]
        return cls(np.maximum([*effective, total], 2), np.array(enough))


def _shares(folds: list[Predictions], column: int, side: bool) -> np.ndarray:
    """Each group's weight among the clips that have, or lack, a class."""
    shares: dict[str, float] = {}
    for fold in folds:
        rows = np.flatnonzero(fold.truth[:, column] == side).tolist()
        for group, count in Counter(map(fold.groups.__getitem__, rows)).items():
            shares[group] = shares.get(group, 0) + count / len(rows)
    return np.array(list(shares.values()))


def _estimate(
    by_fold: np.ndarray, groups: _Groups, seed_variances: list[Variance | None]
) -> tuple[np.ndarray, Variance]:
    """`by_fold` is (folds, 1 + replicates, classes). Adds the variance of clips and of training."""
    pooled = mean_of_defined(by_fold)
    values, sizes = pooled[0], groups.effective[:-1]
    # Resampling n groups shows only (n - 1) / n of their variance.
    offsets = _with_mean((pooled[1:] - values) * np.sqrt(sizes / (sizes - 1)))
    spread = np.nan_to_num(mean_of_defined((offsets - mean_of_defined(offsets)) ** 2))
    of_mean = (spread[:-1].sum() ** 2 + 1e-30) / ((spread[:-1] ** 2 / (sizes - 1)).sum() + 1e-30)
    variance = Variance(spread, np.append(sizes - 1, min(of_mean, groups.effective[-1] - 1)))

    known = [seeds for seeds in seed_variances if seeds is not None]
    for seeds in known:
        variance = variance.plus(seeds)
    if len(known) < len(seed_variances) and len(by_fold) > 1:
        # Each fold is its own training, so variance that the clips do not explain comes from it.
        folds = by_fold[:, 0]
        between = _with_mean(folds - values)
        counts = np.maximum(np.isfinite(between).sum(0), 2)
        total = np.nan_to_num(mean_of_defined(between**2)) / (counts - 1)
        of_training = np.maximum(total - EXPLAINED * variance.value, 0)
        variance = variance.plus(Variance(of_training, counts - 1))
    return _with_mean(values), variance


def _with_mean(values: np.ndarray) -> np.ndarray:
    return np.concatenate([values, mean_of_defined(values, -1)[..., None]], axis=-1)
