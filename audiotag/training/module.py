"""LightningModules: they add loss, augmentation, mixup and an optimiser."""

from functools import partial

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from audiotag.features.augment import with_mixtures
from audiotag.inference.tagger import Tagger
from audiotag.task import Task
from audiotag.training.batches import Batch
from audiotag.training.patches import Excerpts
from audiotag.training.peers import shared_out
from audiotag.training.settings import Recipe


class StageModule(LightningModule):
    """One stage of training. `forward` gives logits; validation adds to `valid_scores`."""

    stage: int

    def __init__(self, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe

    def prepare_inputs(self, inputs: Tensor | Excerpts) -> Tensor:
        assert isinstance(inputs, Tensor)
        return inputs

    def on_train_epoch_start(self) -> None:
        self.valid_scores: list[Tensor] = []

    def training_step(self, batch: Batch) -> dict[str, Tensor | int]:
        inputs, targets = self.prepare_inputs(batch.inputs), batch.targets
        if self.recipe.mixup:
            inputs, targets = with_mixtures(inputs, targets)
        loss = self.task.loss(self(inputs), targets)
        examples = len(inputs) if batch.weight else 0
        return {"loss": batch.weight * loss, "mean_loss": loss.detach(), "examples": examples}

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Lightning cannot clip the gradients of a fused optimiser.
        fused = not self.trainer.gradient_clip_val
        return self.recipe.build_optimizer(list(self.parameters()), fused)


class TaggerModule(StageModule):
    """Trains a whole Tagger on patches."""

    stage = 1

    def __init__(self, tagger: Tagger, recipe: Recipe, augment: nn.Module) -> None:
        super().__init__(tagger.task, recipe)
        self.tagger, self.augment = tagger, augment

    def prepare_inputs(self, inputs: Tensor | Excerpts) -> Tensor:
        if isinstance(inputs, Excerpts):  # a front end with trainable weights
            inputs = inputs.patches(self.tagger.front_end)
        return self.augment(inputs)

    def forward(self, patches: Tensor) -> Tensor:
        return self.tagger.network(patches)

    def validation_step(self, recordings: list[np.ndarray]) -> None:
        hop = self.tagger.network.patching.valid_hop
        scores = shared_out(partial(self.tagger.score, hop=hop), recordings)
        self.valid_scores.append(torch.stack(scores))


class HeadModule(StageModule):
    """Trains a two-stage network's second head on frozen embeddings."""

    stage = 2

    def __init__(self, head: nn.Module, task: Task, recipe: Recipe) -> None:
        super().__init__(task, recipe)
        self.head = head

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings)

    def validation_step(self, recordings: list[Tensor]) -> None:
        """Each recording is (clips, patches, values)."""
        with torch.autocast(self.device.type, enabled=False):
            scores = self.task.pool_patches(self(torch.cat(recordings))).cpu()
        by_recording = scores.split([len(clips) for clips in recordings])
        self.valid_scores.append(torch.stack(list(map(self.task.pool_clips, by_recording))))
