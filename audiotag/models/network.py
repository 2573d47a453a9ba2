"""What training and scoring expect of a network."""

from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Patching:
    """How a clip is cut into patches: their length, and the frames from one to the next."""

    frames: int
    train_hop: int
    valid_hop: int  # for validation between epochs
    score_hop: int

    def starts(self, clip_frames: int, hop: int) -> range:
        return range(0, clip_frames - self.frames + 1, hop)

    def cut(self, features: Tensor, hop: int) -> Tensor:
        """(clips, frames, bins) -> (clips, patches, patch frames, bins), as a view"""
        return features.unfold(1, self.frames, hop).mT


class Network(nn.Module):
    """`forward` maps patches, (batch, frames, bins), to logits, (batch, classes).

    A constructor gets `classes`, `streams` and `clip_frames` by naming them as arguments.
    """

    def __init__(self, patching: Patching) -> None:
        super().__init__()
        self.patching = patching

    def slide(self, features: Tensor, hop: int) -> Tensor:
        """Logits of every patch: (clips, frames, bins) -> (clips, patches, classes)"""
        patches = self.patching.cut(features, hop)
        return self(patches.flatten(0, 1)).unflatten(0, patches.shape[:2])
