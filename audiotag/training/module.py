"""LightningModules: they add loss, augmentation, mixup and an optimiser."""

from functools import partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from audiotag.features.augment import with_mixtures
from audiotag.features.vary import Vary
from audiotag.inference.tagger import Tagger
from audiotag.models.network import TwoStageNetwork
from audiotag.task import Task
from audiotag.training.batches import Batch
from audiotag.training.graphs import RecordedStep
from audiotag.training.patches import Excerpts
from audiotag.training.peers import shared_out
from audiotag.training.settings import Recipe

WARM_UP = 0.1  # the share of a linear schedule in which the rate rises


class StageModule(LightningModule):
    """One stage of training. `forward` gives logits; validation adds to `valid_scores`."""

    stage: int
    has_idle_weights = False  # DDP must be told

    def __init__(self, task: Task, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe
        self.to_record = False
        self.recorded: RecordedStep | None = None

    def augmented(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Its inputs and targets."""
        assert isinstance(batch.inputs, Tensor)
        return batch.inputs, batch.targets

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

    def training_step(self, batch: Batch) -> dict[str, Tensor | int]:
        step = self._recorded_step(batch)
        self.replayed = step
        if step:
            assert isinstance(batch.inputs, Tensor)
            loss, examples = step.replay(batch.inputs, batch.targets)
            return {"loss": loss, "mean_loss": loss, "examples": examples}
        loss, examples = self._loss(batch)
        examples *= bool(batch.weight)
        return {"loss": batch.weight * loss, "mean_loss": loss.detach(), "examples": examples}

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.replayed:
            self.replayed.set_gradients()
        else:
            super().backward(loss, *args, **kwargs)

    def on_train_start(self) -> None:
        trainer = self.trainer
        self.to_record = (
            self.recipe.cuda_graphs
            and self.device.type == "cuda"
            and trainer.world_size == trainer.accumulate_grad_batches == 1
            and trainer.precision != "16-mixed"  # which scales the loss between the two passes
        )

    def on_train_end(self) -> None:
        self.recorded = self.replayed = None

    def _recorded_step(self, batch: Batch) -> RecordedStep | None:
        """A recording that fits this batch. Only the first batch is recorded."""
        to_record, self.to_record = self.to_record, False
        if batch.bags or not isinstance(batch.inputs, Tensor):
            return None
        if to_record:

            def loss(inputs: Tensor, targets: Tensor) -> tuple[Tensor, int]:
                return self._loss(batch._replace(inputs=inputs, targets=targets))

            self.recorded = RecordedStep(self, loss, batch.inputs, batch.targets)
        return self.recorded if self.recorded and self.recorded.fits(batch.inputs) else None

    def _loss(self, batch: Batch) -> tuple[Tensor, int]:
        """The mean loss, and the number of patches behind it."""
        inputs, targets = self.augmented(batch)
        sizes = [len(inputs) - sum(batch.bags), sum(batch.bags)]
        (singles, bagged), (targets, bag_targets) = inputs.split(sizes), targets.split(sizes)
        if self.recipe.mixup:
            singles, targets = with_mixtures(singles, targets)
        logits = self(torch.cat([singles, bagged]) if batch.bags else singles)
        loss = self.task.loss(logits[: len(singles)], targets) if len(singles) else 0
        if batch.bags:
            by_clip = logits[len(singles) :].float().unflatten(0, (-1, batch.per_clip))
            clips = self.task.pool_patches(by_clip).split([n // batch.per_clip for n in batch.bags])
            scores = self.task.pool_recordings(clips)
            truth = torch.stack([rows.mean(0) for rows in bag_targets.split(batch.bags)])
            # A bag counts for as much as a recording of one clip.
            share = 1 - len(singles) / (len(singles) + len(batch.bags) * batch.per_clip)
            loss = (1 - share) * loss + share * self.task.loss_of_scores(scores, truth)
        assert isinstance(loss, Tensor)
        return loss, len(logits)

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
        is_ours = type(tagger.network).__module__.startswith("audiotag.")
        # A second head takes no part in the first stage, and a user's own layer may take none.
        self.has_idle_weights = isinstance(tagger.network, TwoStageNetwork) or not is_ours

    def augmented(self, batch: Batch) -> tuple[Tensor, Tensor]:
        inputs, targets = batch.inputs, batch.targets
        if isinstance(inputs, Excerpts):  # a front end with trainable weights
            inputs = inputs.patches(self.tagger.front_end)
        inputs = self.augment(inputs)
        if not isinstance(self.augment, Vary):
            return inputs, targets
        # Nobody knows which patch of a bag holds its tags, so those cannot lend them to another.
        count = len(inputs) - sum(batch.bags) * (self.task.kind == "tags")
        mixed, labels = self.augment.mix(inputs[:count], targets[:count])
        return torch.cat([mixed, inputs[count:]]), torch.cat([labels, targets[count:]])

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
        self.valid_scores.append(self.task.pool_recordings(by_recording))
