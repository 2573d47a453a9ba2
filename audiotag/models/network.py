"""What training and scoring expect of a network."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from audiotag.audio.waveforms import IGNORED_TAIL


@dataclass(frozen=True)
class Patching:
    """How a clip is cut into patches: their length, and the frames from one to the next."""

    frames: int
    train_hop: int
    valid_hop: int  # for validation between epochs
    score_hop: int

    @classmethod
    def side_by_side(cls, frames: int, clip_frames: int) -> "Patching":
        """Patches that overlap only where more than a tiny tail of the clip would go unheard."""
        count = math.ceil((1 - IGNORED_TAIL) * clip_frames / frames)
        hop = min(frames, (clip_frames - frames) // (count - 1)) if count > 1 else frames
        return cls(frames, hop, hop, hop)

    def starts(self, clip_frames: int, hop: int) -> range:
        return range(0, clip_frames - self.frames + 1, hop)

    def cut(self, features: Tensor, hop: int) -> Tensor:
        """(clips, frames, bins) -> (clips, patches, patch frames, bins), as a view"""
        return features.unfold(1, self.frames, hop).mT

    def each(self, apply: Callable[[Tensor], Tensor], features: Tensor, hop: int) -> Tensor:
        """Apply to all patches as one batch: (clips, frames, bins) -> (clips, patches, values)"""
        patches = self.cut(features, hop)
        return apply(patches.flatten(0, 1)).unflatten(0, patches.shape[:2])


class Network(nn.Module):
    """`forward` maps patches, (batch, frames, bins), to logits, (batch, classes).

    A constructor gets `classes`, `streams` and `clip_frames` by naming them as arguments.
    """

    takes_any_length = False  # so training may crop its patches
    knows_mono = False  # it has also learnt without spatial cues, so it can score any audio

    def __init__(self, patching: Patching) -> None:
        super().__init__()
        self.patching = patching

    def slide(self, features: Tensor, hop: int) -> Tensor:
        """Logits of every patch: (clips, frames, bins) -> (clips, patches, classes)"""
        return self.patching.each(self, features, hop)


class TwoStageNetwork(Network):
    """Stage 1 trains `embed` through `first_head`; stage 2 trains `second_head` on its output."""

    first_head: nn.Module
    second_head: nn.Module
    stage = 2  # whose head gives the logits

    def embed(self, patches: Tensor) -> Tensor:
        """(batch, frames, bins) -> (batch, values)"""
        raise NotImplementedError

    def forward(self, patches: Tensor) -> Tensor:
        return (self.first_head if self.stage == 1 else self.second_head)(self.embed(patches))
