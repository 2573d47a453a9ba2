"""Weak labels: clips of several windows, whose tags need not hold for each window.

Such a clip is trained as a bag (multiple-instance learning): the loss is taken of its windows'
highest scores, as in testing. All else is trained patch by patch, as in the papers. That includes
a long scene, which lasts throughout and is learnt less well through its mean score.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from audiotag.task import Task

# An untrained network's highest window is seldom the one with the sound, so it would never learn.
# For this share of training, a bag's windows are therefore chosen by how unusual they sound.
COLD_START = 1 / 3

# For the numbered clips, each one's (windows, values).
ByWindow = Callable[[list[int]], Sequence[Tensor]]


class Bags:
    """`window_counts` and `targets` are by clip. Patches are numbered window by window."""

    def __init__(
        self, task: Task, window_counts: list[int], targets: Tensor, per_window: int
    ) -> None:
        self.task, self.targets, self.per_window = task, targets, per_window
        numbers = torch.arange(sum(window_counts) * per_window).view(-1, per_window)
        self.patches = numbers.split(window_counts)  # (windows, patches) for each clip
        counts = torch.tensor(window_counts)
        is_bag = (counts > 1) & task.weak_labels
        self.singles = numbers[~is_bag.repeat_interleave(counts)].flatten()
        self.short = (is_bag & (counts == 2)).nonzero().flatten().tolist()
        self.long = (is_bag & (counts > 2)).nonzero().flatten().tolist()
        self.novelty: list[Tensor] = []  # (windows,) for each long clip
        rows, classes = targets.nonzero().T
        windows_by_class = classes.bincount(counts[rows].float(), targets.shape[1])
        self.class_shares = windows_by_class.float() / sum(window_counts)

    @property
    def largest_sizes(self) -> list[int]:
        """The most patches that `draw` puts in each bag."""
        long = [min(len(self.patches[r]), _tag_count(self.targets[r]) + 2) for r in self.long]
        return [windows * self.per_window for windows in [2] * len(self.short) + long]

    def draw(self, progress: float, peaks: ByWindow, score: ByWindow) -> list[Tensor]:
        """An epoch's bags, each as its patches' numbers. `progress` runs from 0 to 1.

        A maximum depends only on the highest windows, which `score` finds, so only those are
        taken. `peaks` gives each window's highest value of each feature.
        """
        bags = [self.patches[row] for row in self.short]
        if self.long:
            self.novelty = self.novelty or [novelty_of(values) for values in peaks(self.long)]
            scores = [None] * len(self.long) if progress < COLD_START else score(self.long)
            for row, novelty, found in zip(self.long, self.novelty, scores, strict=True):
                bags.append(self.patches[row][_choose(novelty, found, self.targets[row].bool())])
        return [windows.flatten() for windows in bags]


def _tag_count(present: Tensor) -> int:
    return max(1, int(present.sum()))


def rises_of(peaks: Tensor) -> Tensor:
    """(windows, features): how far each window's peaks lie above those of the usual window"""
    return (peaks - peaks.median(0).values).relu()


def novelty_of(peaks: Tensor) -> Tensor:
    return rises_of(peaks).square().sum(1)


def _choose(novelty: Tensor, scores: Tensor | None, present: Tensor) -> Tensor:
    """Each present tag, novelty, and the absent tags together take turns to pick a window."""
    tags = _tag_count(present)
    if scores is None:
        return novelty.argsort(descending=True, stable=True)[: tags + 1]
    absent = (scores * ~present).amax(1, keepdim=True)
    pickers = torch.cat([scores[:, present], novelty[:, None], absent], dim=1)
    ranks = pickers.argsort(dim=0, descending=True, stable=True).argsort(0)
    return ranks.amin(1).argsort(stable=True)[: tags + 2]
