"""`recipe.solver=ridge`: the linear classifier on a frozen encoder, solved in closed form.

That takes seconds, so it can be cross-validated. With a handful of clips a class there is too
little to hold out. Each clip is instead scored by a classifier that has not seen it, and those
scores choose the penalty, the calibration and the thresholds. The final classifier uses all clips.
"""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from audiotag.task import Task

PENALTIES = (0.01, 0.03, 0.1, 0.3, 1, 3)  # for values whose squares add up to about 1
USUAL_PENALTY = 0.1
DEVIATION_FLOOR = 0.1  # as a share of a stream's mean deviation; it quietens nearly dead channels
WEAK_LABEL_ROUNDS = 3
CHUNK_ROWS = 2048


class Values:
    """Every window's standardised embedding. They lie in a file, so memory does not grow."""

    def __init__(self, clips: Iterable[np.ndarray], sizes: Sequence[int], folder: Path) -> None:
        """Each of `clips` is (windows, values). `sizes` are those of the streams."""
        self.counts: list[int] = []  # each clip's windows
        self.file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        sums, squares = np.zeros((2, sum(sizes)))
        for windows in clips:
            self.file.write(windows.tobytes())
            self.counts.append(len(windows))
            sums += windows.sum(0, float)
            squares += np.square(windows, dtype=float).sum(0)
        self.file.flush()
        self.shape = (sum(self.counts), sum(sizes))
        mean = sums / self.shape[0]
        self.mean = torch.tensor(mean).float()
        self.deviation = torch.tensor(squares / self.shape[0] - mean**2).clamp(min=0).sqrt().float()
        # Each stream counts equally, however many values it has.
        self.scale = torch.cat(
            [
                (one + DEVIATION_FLOOR * one.mean() + 1e-6) * (len(one) * len(sizes)) ** 0.5
                for one in self.deviation.split(list(sizes))
            ]
        )

    def take(self, rows: Tensor) -> Tensor:
        """(rows, values + 1). The last column is 1, for the bias."""
        stored = np.memmap(self.file, np.float32, "r", shape=self.shape)
        values = (torch.from_numpy(stored[rows.numpy()]) - self.mean) / self.scale
        return torch.nn.functional.pad(values, (0, 1), value=1)

    def times(self, rows: Tensor, weights: Tensor) -> Tensor:
        return torch.cat([self.take(chunk) @ weights for chunk in rows.split(CHUNK_ROWS)])


class Regression:
    """Weighted ridge regression on some rows. It keeps the smaller of the two Gram matrices."""

    def __init__(self, values: Values, rows: Tensor, importance: Tensor) -> None:
        self.values, self.rows, self.roots = values, rows, importance.sqrt()[:, None]
        self.is_dual = len(rows) <= values.shape[1]
        if self.is_dual:
            weighted = self._weighted(rows)
            self.gram = weighted @ weighted.T
        else:
            self.gram = torch.zeros(values.shape[1] + 1, values.shape[1] + 1)
            for weighted in map(self._weighted, rows.split(CHUNK_ROWS)):
                self.gram.addmm_(weighted.T, weighted)

    def _weighted(self, rows: Tensor) -> Tensor:
        return self.values.take(rows) * self.roots[rows]

    def solve(self, targets: Tensor, penalty: float) -> Tensor:
        """`targets` is (all windows, classes). Gives (values + 1, classes)."""
        matrix = self.gram.double()
        matrix.diagonal().add_(penalty)
        factor, rows = torch.linalg.cholesky(matrix), self.rows
        if self.is_dual:
            dual = torch.cholesky_solve((targets[rows] * self.roots[rows]).double(), factor)
            return self._weighted(rows).T @ dual.float()
        chunks = rows.split(CHUNK_ROWS)
        right = sum(
            self._weighted(chunk).T @ (targets[chunk] * self.roots[chunk]) for chunk in chunks
        )
        return torch.cholesky_solve(torch.as_tensor(right).double(), factor).float()


class Solution(NamedTuple):
    weights: Tensor  # (values, classes), for values less their mean
    bias: Tensor
    held_out: list[np.ndarray]  # for each clip in a fold: probabilities, (windows, classes)
    penalty: float
    loss: float  # on those clips


def solve(
    values: Values, labels: Tensor, folds: Tensor, task: Task, balance: bool, use_all: bool
) -> Solution:
    """`labels` is (clips, classes). `folds` numbers each clip's fold, with -1 for never held out.

    Unless it may `use_all`, the final classifier learns only from the clips with -1.
    """
    counts = torch.tensor(values.counts)
    targets = labels.float().repeat_interleave(counts, dim=0)  # (windows, classes)
    importance = torch.ones(len(targets))
    if balance and task.one_label:
        importance = (targets / targets.sum(0).clamp(min=1)).sum(1)
        importance /= importance.mean()
    of_window, every = folds.repeat_interleave(counts), torch.arange(len(targets))
    parts = [
        (Regression(values, every[of_window != fold], importance), every[of_window == fold])
        for fold in folds[folds >= 0].unique().tolist()
    ]

    def outputs(penalty: float, held_out_only: bool = False) -> Tensor:
        """(windows, classes): each from the regression that has not seen it, if there is one"""
        found = torch.zeros_like(targets)
        for regression, rows in parts:
            weights = regression.solve(targets, penalty)
            found[rows] = values.times(rows, weights)
        if not held_out_only and len(rest := every[of_window < 0]):
            found[rest] = values.times(rest, weights)
        return found

    if task.weak_labels and counts.max() > 1:
        for _ in range(WEAK_LABEL_ROUNDS):
            targets = _where_tags_sound(outputs(USUAL_PENALTY), labels, counts)

    trials = []
    for penalty in PENALTIES:
        by_clip = [
            c
            for c, fold in zip(
                outputs(penalty, held_out_only=True).split(values.counts), folds, strict=True
            )
            if fold >= 0
        ]
        pooled = torch.stack([task.pool_windows(windows) for windows in by_clip])
        trials.append((*_calibration(pooled, labels[folds >= 0], task), penalty, by_clip))
        trials = [min(trials, key=lambda trial: trial[0])]
    ((loss, slope, offset, penalty, by_clip),) = trials

    rows = every if use_all else every[of_window < 0]
    final = parts[0][0] if parts[0][0].rows.equal(rows) else Regression(values, rows, importance)
    weights = slope * final.solve(targets, penalty)
    held_out = [task.probabilities(slope * windows + offset).numpy() for windows in by_clip]
    return Solution(
        weights[:-1] / values.scale[:, None], weights[-1] + offset, held_out, penalty, loss
    )


def _where_tags_sound(outputs: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """Weak labels: a clip's tag goes to the windows that reach half of its best score."""
    present = labels.repeat_interleave(counts, dim=0)
    usual = (outputs * ~present).sum(0) / (~present).sum(0).clamp(min=1)
    rises = outputs - usual
    best = torch.stack([clip.amax(0) for clip in rises.split(counts.tolist())])
    best = best.repeat_interleave(counts, dim=0)
    return (present & (rises >= torch.minimum(best, best / 2))).float()


def _calibration(outputs: Tensor, labels: Tensor, task: Task) -> tuple[float, Tensor, Tensor]:
    """Platt scaling: the loss, slope and offsets that make logits of `outputs`, (clips, classes).

    Targets stop short of 0 and 1, so that clips without a mistake give a finite slope.
    """
    outputs, truth = outputs.double(), labels.double()
    if task.one_label:
        truth = truth.lerp(torch.full_like(truth, 1 / truth.shape[1]), 1 / (len(truth) + 2))
    else:
        positives = truth.sum(0)
        truth = torch.where(labels, 1 - 1 / (positives + 2), 1 / (len(truth) - positives + 2))
    slope = torch.ones((), dtype=torch.float64, requires_grad=True)
    offset = torch.zeros(truth.shape[1], dtype=torch.float64, requires_grad=True)
    # An offset for each scene would undo `recipe.balance`.
    learnt = [slope] if task.one_label else [slope, offset]
    optimizer = torch.optim.LBFGS(learnt, max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> Any:
        optimizer.zero_grad()
        # The slope stays above 1, or clips that teach nothing could turn the ranking round.
        value = task.loss((1 + slope.square()) * outputs + offset, truth)
        value.backward()
        return value

    with torch.enable_grad():
        optimizer.step(loss)
        value = float(loss().detach())
    return value, (1 + slope.detach().square()).float(), offset.detach().float()
