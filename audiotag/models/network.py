"""What training and scoring expect of a network."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from audiotag.audio.waveforms import IGNORED_TAIL
from audiotag.errors import UserError


@dataclass(frozen=True)
class Patching:
    """How a window is cut into patches: their length, and the frames from one to the next."""

    frames: int
    train_hop: int
    valid_hop: int  # for validation between epochs
    score_hop: int

    @classmethod
    def side_by_side(cls, frames: int, clip_frames: int) -> "Patching":
        """Patches that overlap only where more than a tiny tail of the window would go unheard."""
        count = math.ceil((1 - IGNORED_TAIL) * clip_frames / frames)
        hop = min(frames, (clip_frames - frames) // (count - 1)) if count > 1 else frames
        return cls(frames, hop, hop, hop)

    def starts(self, clip_frames: int, hop: int) -> range:
        return range(0, clip_frames - self.frames + 1, hop)

    def cut(self, features: Tensor, hop: int) -> Tensor:
        """(windows, frames, bins) -> (windows, patches, patch frames, bins), as a view"""
        return features.unfold(1, self.frames, hop).mT

    def each(self, apply: Callable[[Tensor], Tensor], features: Tensor, hop: int) -> Tensor:
        """All patches as one batch: (windows, frames, bins) -> (windows, patches, values)"""
        patches = self.cut(features, hop)
        return apply(patches.flatten(0, 1)).unflatten(0, patches.shape[:2])


@dataclass(frozen=True)
class Stage:
    """One stage of training: what trains, at what rates and for how long."""

    title: str = "the whole network"
    # Factors on the learning rate, by the name of a part of the network; 0 freezes the part.
    # The longest name that fits counts, and "" fits everything, the front end too.
    rates: Mapping[str, float] = field(default_factory=dict)
    # None: `trainer.max_epochs` for the first stage, and `recipe.stage2_epochs` for a later one.
    epochs: int | None = None
    # If given, only this part runs in training, on outputs of `encode` that are computed once.
    head: str | None = None

    def rate_of(self, name: str) -> float:
        """For the layer or weight with this name."""
        fitting = [part for part in self.rates if not part or f"{name}.".startswith(f"{part}.")]
        return self.rates[max(fitting, key=len)] if fitting else 1


class Network(nn.Module):
    """Maps patches, (batch, frames, bins), to logits, (batch, classes).

    Define `forward`, or else `embed` and `classify`. A constructor gets `classes`, `streams` and
    `clip_frames` by naming them as arguments.
    """

    takes_any_length = False  # so training may crop its patches
    knows_mono = False  # it has also learnt without spatial cues, so it can score any audio
    ignores_filter_length = False
    needs_encoder = False  # as its front end
    stages: Sequence[Stage] = (Stage(),)

    def __init__(self, patching: Patching) -> None:
        super().__init__()
        self.patching = patching
        self.stage: int | None = None  # the number of the latest one to train; None: the last

    def forward(self, patches: Tensor) -> Tensor:
        return self.classify(self.embed(patches))

    def embed(self, patches: Tensor) -> Tensor:
        """(batch, frames, bins) -> (batch, values). By default, what the last linear layer gets."""
        if type(self).forward is Network.forward:
            raise UserError(f"{type(self).__name__} must define forward, or embed and classify.")
        inputs: list[Tensor] = []
        with ExitStack() as hooks:
            for layer in self.modules():
                if isinstance(layer, nn.Linear):
                    hook = layer.register_forward_pre_hook(lambda _, got: inputs.extend(got))
                    hooks.enter_context(hook)
            self(patches)
        if not inputs:
            raise UserError("This network has no linear layer to take embeddings from.")
        return inputs[-1].reshape(len(patches), -1, inputs[-1].shape[-1]).mean(1)

    def classify(self, embeddings: Tensor) -> Tensor:
        """(batch, values) -> (batch, classes)"""
        raise NotImplementedError

    def encode(self, patches: Tensor) -> Tensor:
        """What the `head` of a stage gets: (batch, frames, bins) -> (batch, values)"""
        return self.embed(patches)

    def slide(self, features: Tensor, hop: int) -> Tensor:
        """Logits of every patch: (windows, frames, bins) -> (windows, patches, classes)"""
        return self.patching.each(self, features, hop)

    def slide_with_embeddings(self, features: Tensor, hop: int) -> tuple[Tensor, Tensor]:
        """Those logits, and every patch's embedding: (windows, patches, values)"""
        embeddings = self.patching.each(self.embed, features, hop)
        if type(self).forward is Network.forward:
            logits = self.classify(embeddings.flatten(0, 1))
            return logits.unflatten(0, embeddings.shape[:2]), embeddings
        return self.slide(features, hop), embeddings


class TwoStageNetwork(Network):
    """Stage 1 trains the network through `first_head`, and stage 2 only `second_head`."""

    first_head: Any
    second_head: Any
    stages = (
        Stage("the whole network", rates={"second_head": 0}),
        Stage("a new head on frozen embeddings", {"": 0, "second_head": 1}, head="second_head"),
    )

    @property
    def current_head(self) -> Any:
        return self.first_head if self.stage == 1 else self.second_head

    def classify(self, embeddings: Tensor) -> Tensor:
        return self.current_head(embeddings)
