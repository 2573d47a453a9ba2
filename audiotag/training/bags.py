"""Recordings of several clips, whose label need not hold for each of them.

Such a recording is trained as a bag: its clips' scores are pooled as they are in testing, and the
loss is taken of that. A recording of one clip is trained patch by patch, as in the papers.
"""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from audiotag.task import Task

SCENE_BAGS_PER_BATCH = 4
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
        per_clip: int,
        batch_size: int,
        peaks: ByClip,
    ) -> None:
        self.task, self.targets, self.peaks = task, targets, peaks
        self.patches = (
            torch.arange(sum(clip_counts) * per_clip).view(-1, per_clip).split(clip_counts)
        )
        lone = [clips[0] for clips in self.patches if len(clips) == 1]
        self.singles = torch.cat(lone) if lone else torch.empty(0, dtype=torch.long)
        self.scene_clips = max(2, batch_size // SCENE_BAGS_PER_BATCH // per_clip)
        self.long = [row for row, count in enumerate(clip_counts) if count > 2]

    def draw(self, seed: int, progress: float, score: ByClip) -> list[Tensor]:
        """An epoch's bags, each as its patches' numbers. `progress` runs from 0 to 1.

        A scene's mean is estimated from random shares of a recording's clips. A tag's maximum
        depends only on the highest ones, which `score` finds, so only those are trained on.
        """
        bags = [clips for clips in self.patches if len(clips) == 2]
        if self.task.kind == "scenes":
            generator = torch.Generator().manual_seed(seed)
            for clips in map(self.patches.__getitem__, self.long):
                shuffled = clips[torch.randperm(len(clips), generator=generator)]
                bags += shuffled.tensor_split(-(-len(clips) // self.scene_clips))
        elif self.long:
            scores = [None] * len(self.long) if progress < COLD_START else score(self.long)
            for row, novelty, found in zip(self.long, self.novelty, scores, strict=True):
                bags.append(self.patches[row][_choose(novelty, found, self.targets[row].bool())])
        return [clips.flatten() for clips in bags]

    @cached_property
    def novelty(self) -> list[Tensor]:
        """For each long recording, how far each clip rises above its usual clip."""
        rises = (peaks - peaks.median(0).values for peaks in self.peaks(self.long))
        return [rise.relu().square().sum(1) for rise in rises]


def _choose(novelty: Tensor, scores: Tensor | None, present: Tensor) -> Tensor:
    """Each present tag, novelty, and the absent tags together take turns to pick a clip."""
    tags = max(1, int(present.sum()))
    if scores is None:
        return novelty.argsort(descending=True, stable=True)[: tags + 1]
    absent = (scores * ~present).amax(1, keepdim=True)
    pickers = torch.cat([scores[:, present], novelty[:, None], absent], dim=1)
    ranks = pickers.argsort(dim=0, descending=True, stable=True).argsort(0)
    return ranks.amin(1).argsort(stable=True)[: tags + 2]
