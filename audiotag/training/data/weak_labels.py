"""Tagged recordings of several clips, whose tags need not hold for each of them.

Such a recording is trained as a bag: the loss is taken of its clips' highest scores, as in testing.
All else is trained patch by patch, as in the papers. That includes a long scene, which lasts
throughout: through its mean score it is learnt less well.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from audiotag.task import Task

# An untrained network's highest clip is seldom the one with the sound, and it would never learn.
# So for this share of training, a tag's bag is chosen without it.
COLD_START = 1 / 3

# For the numbered recordings, each one's (clips, values).
ByClip = Callable[[list[int]], Sequence[Tensor]]


class Bags:
    """`clip_counts` and `targets` are by recording; patches are numbered clip by clip.

    `peaks` gives each clip's highest value of each feature.
    """

    def __init__(
        self,
        task: Task,
        clip_counts: list[int],
        targets: Tensor,
        per_window: int,
        peaks: ByClip,
    ) -> None:
        self.task, self.targets, self.peaks = task, targets, peaks
        self.patches = (
            torch.arange(sum(clip_counts) * per_window).view(-1, per_window).split(clip_counts)
        )
        is_bag = [task.kind == "tags" and count > 1 for count in clip_counts]
        lone = [clips.flatten() for clips, bag in zip(self.patches, is_bag, strict=True) if not bag]
        self.singles = torch.cat(lone) if lone else torch.empty(0, dtype=torch.long)
        self.short = [row for row, count in enumerate(clip_counts) if is_bag[row] and count == 2]
        self.long = [row for row, count in enumerate(clip_counts) if is_bag[row] and count > 2]
        rows, classes = targets.nonzero().T
        weights = torch.tensor(clip_counts).float()[rows]
        self.class_shares = classes.bincount(weights, targets.shape[1]).float() / sum(clip_counts)

    def draw(self, progress: float, score: ByClip) -> list[Tensor]:
        """An epoch's bags, each as its patches' numbers. `progress` runs from 0 to 1.

        A maximum depends only on the highest clips, which `score` finds, so only those are taken.
        """
        bags = [self.patches[row] for row in self.short]
        if self.long:
            scores = [None] * len(self.long) if progress < COLD_START else score(self.long)
            for row, novelty, found in zip(self.long, self.novelty, scores, strict=True):
                bags.append(self.patches[row][_choose(novelty, found, self.targets[row].bool())])
        return [clips.flatten() for clips in bags]

    @cached_property
    def novelty(self) -> list[Tensor]:
        return [novelty_of(peaks) for peaks in self.peaks(self.long)]


def rises_of(peaks: Tensor) -> Tensor:
    """(clips, features): how far each clip's peaks lie above those of the recording's usual clip"""
    return (peaks - peaks.median(0).values).relu()


def novelty_of(peaks: Tensor) -> Tensor:
    return rises_of(peaks).square().sum(1)


def _choose(novelty: Tensor, scores: Tensor | None, present: Tensor) -> Tensor:
    """Each present tag, novelty, and the absent tags together take turns to pick a clip."""
    tags = max(1, int(present.sum()))
    if scores is None:
        return novelty.argsort(descending=True, stable=True)[: tags + 1]
    absent = (scores * ~present).amax(1, keepdim=True)
    pickers = torch.cat([scores[:, present], novelty[:, None], absent], dim=1)
    ranks = pickers.argsort(dim=0, descending=True, stable=True).argsort(0)
    return ranks.amin(1).argsort(stable=True)[: tags + 2]
