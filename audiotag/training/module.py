"""Adds loss, augmentation and an optimiser to a Tagger."""

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from audiotag.inference.tagger import Tagger
from audiotag.training.batches import Batch
from audiotag.training.patches import Excerpts
from audiotag.training.settings import Recipe


class TaggerModule(LightningModule):
    def __init__(self, tagger: Tagger, recipe: Recipe, augment: nn.Module) -> None:
        super().__init__()
        self.tagger, self.recipe, self.augment = tagger, recipe, augment

    def training_step(self, batch: Batch) -> dict[str, Tensor | int]:
        patches = batch.inputs
        if isinstance(patches, Excerpts):  # a front end with trainable weights
            patches = patches.patches(self.tagger.front_end)
        logits = self.tagger.network(self.augment(patches))
        loss = self.tagger.task.loss(logits, batch.targets)
        return {"loss": batch.weight * loss, "mean_loss": loss.detach(), "examples": len(logits)}

    def on_train_epoch_start(self) -> None:
        self.valid_scores: list[Tensor] = []

    def validation_step(self, recordings: list[np.ndarray]) -> None:
        hop = self.tagger.network.patching.valid_hop
        self.valid_scores.append(self.tagger.score(recordings, hop))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Lightning cannot clip the gradients of a fused optimiser.
        fused = not self.trainer.gradient_clip_val
        return self.recipe.build_optimizer(list(self.tagger.parameters()), fused)
