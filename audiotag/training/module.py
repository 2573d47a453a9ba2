"""The LightningModule. It adds augmentation, a loss and an optimiser to a Tagger."""

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.callbacks import StochasticWeightAveraging, WeightAveraging
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from audiotag.augment.batch import Augmentation, Batch, OnPatches
from audiotag.augment.mixup import Mixup
from audiotag.corpora.fold_audio import FoldAudio
from audiotag.data.seen import Seen
from audiotag.detection.thresholds import choose_thresholds
from audiotag.errors import UserError
from audiotag.inference.model_file import model_bytes, reloads_faithfully
from audiotag.inference.tagger import Tagger, scoring
from audiotag.instantiate import build_with_parts, is_given
from audiotag.metrics import METRICS, Judged, mean_of_defined
from audiotag.models.network import Stage
from audiotag.runs.identity import system_name
from audiotag.runs.output_guard import OutputGuard
from audiotag.runs.scores import ScoredClips
from audiotag.task import Task
from audiotag.training.callbacks.ema import RecentAverage
from audiotag.training.cuda_graphs import Replayer, replayer_for
from audiotag.training.data.batches import epoch_seed
from audiotag.training.data.patches import with_features
from audiotag.training.distributed import Processes
from audiotag.training.losses import Objective
from audiotag.training.schedules import schedulers
from audiotag.training.settings import PRECISIONS, Settings


class Clips(NamedTuple):
    """A batch of whole clips, which may differ in length."""

    waveforms: list[np.ndarray]  # (channels, samples) each
    targets: np.ndarray | None  # (clips, classes); None where labels are not public
    are_encoded: bool = False  # then each is (windows, patches, values), for a stage's head


class TaggerModule(LightningModule):
    """Its arguments are plain values, so that a checkpoint can hold them.

    It logs train/loss, and under valid/ and test/ the loss, the score and each of the task's
    metrics.
    """

    def __init__(self, config: dict[str, Any], task: dict[str, Any]) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.settings = settings = Settings(**config)
        self.task = Task(**task)
        self.tagger = Tagger(self.task, config)
        self.augment = _build_augment(settings, self.tagger)
        self.mixup = Mixup() if settings.recipe.mixup else nn.Identity()
        self.objective = Objective(self.task, settings.recipe)
        self.monitor = _monitor(settings.recipe.monitor, self.task)
        self.lr = settings.recipe.optimizer.get("lr")  # the learning-rate finder sets it
        self.replayer: Replayer | None = None
        self._scored: list[tuple[list[np.ndarray], np.ndarray | None]] = []  # by batch
        self._measured: dict[str, float] = {}
        self._frozen: list[str] = []  # the weights that this stage has frozen
        self.tagger.system = system_name(config)
        self.tagger.tell_parts("start_caching")
        self.start_stage(1)

    # Stages

    @property
    def stages(self) -> Sequence[Stage]:
        return self.tagger.network.stages

    @property
    def stage_number(self) -> int:
        return self.tagger.network.stage or len(self.stages)

    @property
    def stage(self) -> Stage:
        return self.stages[self.stage_number - 1]

    def start_stage(self, number: int) -> None:
        """Freezes what that stage does not train. Each stage needs a Trainer of its own."""
        if not 1 <= number <= len(self.stages):
            raise UserError(f"This network has {len(self.stages)} stage(s), so no stage {number}.")
        self.tagger.network.stage = number
        weights = dict(self.named_parameters())
        for name in self._frozen:
            weights[name].requires_grad_(True)
        self._frozen = [n for n, w in weights.items() if w.requires_grad and not self.rate_of(n)]
        for name in self._frozen:
            weights[name].requires_grad_(False)
        self.train()

    def rate_of(self, name: str) -> float:
        """This stage's factor on the learning rate, for a weight or a layer of this module."""
        if not name.startswith("tagger."):
            return 1
        return self.stage.rate_of(name.removeprefix("tagger.network."))

    # Training

    def setup(self, stage: str) -> None:
        if self.trainer.precision not in PRECISIONS.values():
            choices = ", ".join(PRECISIONS.values())
            raise UserError(f"precision={self.trainer.precision} cannot be used. Choose {choices}.")

    def configure_callbacks(self) -> list[Callback]:
        """EMA, unless one of the user's callbacks already averages the weights."""
        others = (one for one in self.trainer.callbacks if not isinstance(one, RecentAverage))  # type: ignore[attr-defined]
        has_own = any(
            isinstance(one, WeightAveraging | StochasticWeightAveraging) for one in others
        )
        wanted = self.settings.recipe.average and self.trainer.state.fn == "fit"
        return [RecentAverage()] if wanted and not has_own else []

    def configure_optimizers(self) -> Any:
        by_rate = defaultdict(list)
        for name, weight in self.named_parameters():
            if weight.requires_grad:
                by_rate[self.rate_of(name)].append(weight)
        groups = [{"params": weights} for weights in by_rate.values()]
        # Lightning cannot clip the gradients of a fused optimiser.
        fused = not self.trainer.gradient_clip_val
        optimizer = self.settings.recipe.build_optimizer(groups, fused, self.lr)
        for group, factor in zip(optimizer.param_groups, by_rate, strict=False):
            if factor != 1:
                group["lr"] *= factor
        recipe = self.settings.recipe
        if recipe.schedule == "constant" and not is_given(recipe.scheduler):
            return optimizer
        steps = self.trainer.estimated_stepping_batches
        epochs = self.trainer.max_epochs or -1  # which is Lightning's sign for no limit
        return [optimizer], schedulers(recipe, optimizer, steps, epochs, self.lower_is_better)

    @property
    def lower_is_better(self) -> bool:
        """For the metric that is monitored."""
        return self.monitor == "loss" or METRICS[self.monitor].lower_is_better

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_train_start(self) -> None:
        self.replayer = replayer_for(self, self._loss, self.settings.recipe.cuda_graphs)

    def on_train_epoch_start(self) -> None:
        torch.manual_seed(epoch_seed(self.settings.seed, self.current_epoch) + 1 + self.global_rank)
        # A frozen layer also keeps its batch norm's statistics, and uses no dropout.
        for name, layer in self.named_modules():
            if not self.rate_of(name):
                layer.training = False

    def on_train_end(self) -> None:
        self.replayer = None

    def forward(self, patches: Tensor) -> Tensor:
        """Logits of training inputs: (patches, frames, bins) -> (patches, classes)"""
        return self.tagger.network.get_submodule(self.stage.head or "")(patches)

    def training_step(self, batch: Batch) -> dict[str, Any]:
        if not isinstance(batch, Batch):
            raise UserError("This module needs the data module that audiotag.build gives.")
        batch = with_features(batch, self.tagger.front_end)
        if self.replayer and (replayed := self.replayer.replay(batch)):
            loss, examples = replayed
            weighted = loss
        else:
            loss, examples = self._loss(batch)
            weighted = batch.weight * loss
        examples = examples if batch.weight else 0
        by_epoch: dict[str, Any] = {"on_step": False, "on_epoch": True, "sync_dist": True}
        self.log("train/loss", loss, prog_bar=True, batch_size=examples, **by_epoch)
        return {"loss": weighted, "mean_loss": loss.detach(), "examples": examples}

    def _loss(self, batch: Batch) -> tuple[Tensor, int]:
        """The mean loss, and the number of patches behind it."""
        if not self.stage.head:  # embeddings are not features, and cannot be augmented as such
            batch = self.augment(batch)
        batch = self.mixup(batch)
        return self.objective(self(batch.inputs), batch), len(batch.inputs)

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        if self.replayer and not loss.requires_grad:
            self.replayer.set_gradients()
        else:
            super().backward(loss, *args, **kwargs)

    # Validation, testing and prediction

    def on_validation_epoch_start(self) -> None:
        Processes.of(self.trainer).share_buffers(self)
        self._scored = []

    on_test_epoch_start = on_predict_epoch_start = on_validation_epoch_start

    def validation_step(self, clips: Clips) -> None:
        hop = self.tagger.network.patching.valid_hop
        self._scored.append((self._score(clips, hop), clips.targets))

    def test_step(self, clips: Clips) -> None:
        self._scored.append((self._score(clips), clips.targets))

    def predict_step(self, batch: Any) -> Tensor:
        """(clips, classes). A batch from a loader of the user's own holds files or waveforms."""
        if isinstance(batch, Clips):
            return torch.from_numpy(self.task.pool_recordings(self._score(batch)))
        return torch.tensor(np.array([self.tagger.timeline(source).pooled for source in batch]))

    def _score(self, clips: Clips, hop: int | None = None) -> list[np.ndarray]:
        """(windows, classes) for each clip"""
        if clips.are_encoded:
            scores = self.score_encoded(torch.from_numpy(np.concatenate(clips.waveforms)))
            return [part.numpy() for part in scores.split(list(map(len, clips.waveforms)))]
        work = partial(self.tagger.score_windows, hop=hop)
        return Processes.of(self.trainer).shared_out(work, clips.waveforms)

    def score_encoded(self, embeddings: Tensor) -> Tensor:
        """(windows, patches, values) -> (windows, classes), on the CPU"""
        with scoring(self.tagger):
            logits = self(embeddings.to(self.device).flatten(0, 1))
            return self.task.pool_patches(logits.unflatten(0, embeddings.shape[:2])).cpu()

    def on_validation_epoch_end(self) -> None:
        self._log_scores("valid")
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            value = self.measured[self.monitor]
            for config in self.trainer.lr_scheduler_configs:
                if isinstance(config.scheduler, ReduceLROnPlateau) and not math.isnan(value):
                    config.scheduler.step(value)

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    @property
    def window_scores(self) -> list[np.ndarray]:
        """Of each clip of the latest validation or test."""
        return [scores for batch, _ in self._scored for scores in batch]

    @property
    def measured(self) -> dict[str, float]:
        """What the latest validation or test logged, without rounding to float32."""
        return self._measured

    def _log_scores(self, part: str) -> None:
        if any(targets is None for _, targets in self._scored):
            return
        truth = np.concatenate([targets for _, targets in self._scored])
        scores = self.task.pool_recordings(self.window_scores)
        if part == "valid" and not self.task.one_label and not self.trainer.sanity_checking:
            self._choose_thresholds(scores, truth)
        judged = Judged(truth, scores, self.task.decide(scores, self.tagger.threshold_array))
        logits = self.task.logits(torch.from_numpy(scores))
        measured = {"loss": float(self.task.loss(logits, torch.from_numpy(truth).float()))}
        for name in self.task.metrics:
            measured[name] = float(mean_of_defined(METRICS[name].per_class(judged)))
        self._measured = measured | {"score": measured[self.task.metric]}
        for name, value in self._measured.items():
            self.log(f"{part}/{name}", value, prog_bar=name == "score", sync_dist=True)

    # From a trained module to a model

    def _choose_thresholds(self, scores: np.ndarray, truth: np.ndarray) -> None:
        chosen = choose_thresholds(scores, truth, self.settings.thresholds.precision)
        self.tagger.thresholds = dict(zip(self.task.classes, chosen, strict=True))

    def calibrate(self, audio: FoldAudio, processes: Processes) -> ScoredClips:
        """Scores the validation clips as `predict` would, and chooses the thresholds on them."""
        recordings = audio.recordings["valid"]
        window_scores = processes.shared_out(self.tagger.score_windows, recordings, "Scoring")
        truth = self.task.targets(clip.labels for clip in recordings.clips)
        self._choose_thresholds(self.task.pool_recordings(window_scores), truth)
        return self.scored_clips(audio, "valid", window_scores)

    def save(self, path: str | os.PathLike[str], data: Any = None, overwrite: bool = False) -> None:
        """Writes the present weights as a model file, for `audiotag.load` and every command.

        Thresholds are chosen on the validation clips of `data`, by default the trainer's. Without
        either, as after `load_from_checkpoint`, they are those of the latest validation.
        """
        trainer = self._trainer
        if trainer and not trainer.is_global_zero:
            return
        path = Path(path).expanduser()
        guard = OutputGuard(
            "training", overwrite, remedy="Choose another name, or pass overwrite=True."
        )
        guard.claim([path])
        if not reloads_faithfully(self.tagger):
            raise UserError(
                "The module was changed in a way that a model file cannot hold. Make the change "
                "in a class that the config names, with model._target_."
            )
        if data := data or (trainer and trainer.datamodule):  # type: ignore[attr-defined]
            data.prepare_module(self)
            self.calibrate(data.audio, Processes())
        with guard.open(path) as file:
            file.write(model_bytes(self.tagger))

    def scored_clips(
        self, audio: FoldAudio, part: str, window_scores: list[np.ndarray]
    ) -> ScoredClips:
        if not all(np.isfinite(scores).all() for scores in window_scores):
            raise UserError(
                "Some scores are not finite, so no result is written. Look for audio far beyond "
                "full scale, or lower recipe.optimizer.lr."
            )
        recordings, scores = audio.recordings[part], self.task.pool_recordings(window_scores)
        thresholds = self.tagger.threshold_array
        return ScoredClips(
            self.task, thresholds, recordings.clips, scores, window_scores, recordings.seconds
        )

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        tagger = self.tagger
        checkpoint["tagger"] = {
            "stage": self.stage_number,
            "thresholds": tagger.thresholds,
            "silence": tagger.silence,
            "seen": tagger.seen.text,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored = checkpoint["tagger"]
        if stored["stage"] != self.stage_number:
            self.start_stage(stored["stage"])
        self.tagger.thresholds = stored["thresholds"]
        self.tagger.seen |= Seen.from_text(stored["seen"])
        if stored["silence"] is not None:
            self.tagger.silence = stored["silence"].to(self.tagger.device)


def _monitor(asked: str | None, task: Task) -> str:
    """The name of one of the task's metrics, or `loss`. What is logged as valid/ap is `ap`."""
    name = (asked or "score").lower().removeprefix("valid/")
    choices = ("score", "loss", *task.metrics)
    if name not in choices:
        listed = ", ".join(choices)
        raise UserError(
            f"recipe.monitor={asked} is not measured for {task.kind}. Choose from: {listed}."
        )
    return task.metric if name == "score" else name


def _build_augment(settings: Settings, tagger: Tagger) -> Augmentation:
    if not settings.augment:
        return OnPatches(nn.Identity())
    augment = build_with_parts(
        "augment",
        settings.augment,
        task=tagger.task,
        front_end=tagger.front_end,
        streams=tagger.front_end.measured_streams(),
        patch_frames=tagger.network.patching.frames,
        takes_any_length=tagger.network.takes_any_length,
    )
    if not isinstance(augment, nn.Module):
        raise UserError(f"augment._target_={settings.augment['_target_']} is not a torch module.")
    return augment if isinstance(augment, Augmentation) else OnPatches(augment)
