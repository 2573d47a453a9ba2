"""LightningModules: they add augmentation, an objective and an optimiser."""

from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from audiotag.augment.vary import Vary
from audiotag.inference.tagger import Tagger
from audiotag.models.network import TwoStageNetwork
from audiotag.task import Task
from audiotag.training.cuda_graphs import Replayer, can_record
from audiotag.training.data.batches import Batch
from audiotag.training.data.patches import Excerpts
from audiotag.training.distributed import shared_out
from audiotag.training.losses import Objective
from audiotag.training.settings import Recipe

WARM_UP = 0.1  # the share of a linear schedule in which the rate rises


def _is_built_in(module: nn.Module) -> bool:
    packages = {type(layer).__module__.partition(".")[0] for layer in module.modules()}
    return packages <= {"audiotag", "torch", "torchaudio"}


class StageModule(LightningModule):
    """One stage of training. `forward` gives logits; validation adds to `valid_scores`."""

    stage: int
    objective: Objective  # once the data is known
    is_built_in: bool  # a user's own layers may decide things in Python, or take no part at all
    has_idle_weights = False  # DDP must be told

    def __init__(self, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe
        self.replayer: Replayer | None = None

    def augmented(self, batch: Batch) -> Batch:
        return batch

    def on_train_epoch_start(self) -> None:
        self.valid_scores: list[Tensor] = []

    def on_train_batch_start(self, batch: Batch, index: int) -> None:
        if self.recipe.schedule == "linear":
            trainer = self.trainer
            epochs = trainer.current_epoch + (index + 0.5) / trainer.num_training_batches
            done = epochs / (trainer.max_epochs or 1)
            for group in trainer.optimizers[0].param_groups:
                peak = group.setdefault("initial_lr", group["lr"])
                group["lr"] = peak * min(done / WARM_UP, (1 - done) / (1 - WARM_UP))

    def on_train_start(self) -> None:
        data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
        self.objective = Objective(self.task, self.recipe, data.bags.class_shares.to(self.device))
        wanted = self.recipe.cuda_graphs
        if can_record(self.trainer) and (self.is_built_in if wanted == "auto" else wanted):
            self.replayer = Replayer(self, self._loss)

    def on_train_end(self) -> None:
        self.replayer = None

    def training_step(self, batch: Batch) -> dict[str, Tensor | int]:
        if self.replayer and (replayed := self.replayer.replay(batch)):
            loss, examples = replayed
            return {"loss": loss, "mean_loss": loss, "examples": examples}
        loss, examples = self._loss(batch)
        examples *= bool(batch.weight)
        return {"loss": batch.weight * loss, "mean_loss": loss.detach(), "examples": examples}

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.replayer and not loss.requires_grad:
            self.replayer.set_gradients()
        else:
            super().backward(loss, *args, **kwargs)

    def _loss(self, batch: Batch) -> tuple[Tensor, int]:
        return self.objective(self, self.augmented(batch))

    def configure_optimizers(self) -> torch.optim.Optimizer:
        # Lightning cannot clip the gradients of a fused optimiser.
        fused = not self.trainer.gradient_clip_val
        return self.recipe.build_optimizer([p for p in self.parameters() if p.requires_grad], fused)


class TaggerModule(StageModule):
    """Trains a whole Tagger on patches."""

    stage = 1

    def __init__(self, tagger: Tagger, recipe: Recipe, augment: nn.Module) -> None:
        super().__init__(tagger.task, recipe)
        self.tagger, self.augment = tagger, augment
        self.is_built_in = _is_built_in(tagger.network) and _is_built_in(augment)
        # A second head takes no part in the first stage.
        self.has_idle_weights = isinstance(tagger.network, TwoStageNetwork) or not self.is_built_in

    def augmented(self, batch: Batch) -> Batch:
        inputs, targets = batch.inputs, batch.targets
        if isinstance(inputs, Excerpts):  # a front end with trainable weights
            inputs = inputs.patches(self.tagger.front_end)
        inputs = self.augment(inputs)
        if isinstance(self.augment, Vary):
            # Nobody knows which patch of a bag holds its tags, so none can lend them to another.
            inputs, targets = self.augment.mix(inputs, targets, len(inputs) - sum(batch.bags))
        return batch._replace(inputs=inputs, targets=targets)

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
        self.head, self.is_built_in = head, _is_built_in(head)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.head(embeddings)

    def validation_step(self, recordings: list[Tensor]) -> None:
        """Each recording is (clips, patches, values)."""
        with torch.autocast(self.device.type, enabled=False):
            scores = self.task.pool_patches(self(torch.cat(recordings))).cpu()
        by_recording = scores.split([len(clips) for clips in recordings])
        self.valid_scores.append(self.task.pool_recordings(by_recording))
