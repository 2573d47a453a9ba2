"""The LightningModule. It adds augmentation, a loss and an optimiser to a Tagger."""

import math
import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.callbacks import ModelPruning, StochasticWeightAveraging, WeightAveraging
from torch import Tensor, nn
from torch.optim.lr_scheduler import ReduceLROnPlateau

from audiotag.augment.batch import Augmentation, Batch, OnPatches
from audiotag.augment.mixup import Mixup
from audiotag.corpora.fold_audio import FoldAudio
from audiotag.data.seen import Seen
from audiotag.errors import UserError, suggest
from audiotag.inference.model_file import model_bytes, reloads_faithfully
from audiotag.inference.tagger import Tagger, scoring
from audiotag.instantiate import build_with_parts, is_given
from audiotag.metrics import METRICS, Judged, mean_of_defined
from audiotag.models.network import Network, Stage
from audiotag.runs.identity import flatten
from audiotag.runs.output_guard import OutputGuard
from audiotag.runs.scores import ScoredClips
from audiotag.task import Task
from audiotag.training.callbacks.configured import require_right_modes
from audiotag.training.callbacks.ema import EMA
from audiotag.training.cuda_graphs import Replayer, replayer_for
from audiotag.training.data.batches import EpochSampler, epoch_seed
from audiotag.training.data.patches import with_features
from audiotag.training.distributed import Processes
from audiotag.training.fine_tuning import fine_tuning_stages
from audiotag.training.losses import Objective
from audiotag.training.schedules import schedulers
from audiotag.training.settings import PRECISIONS, Settings


class Clips(NamedTuple):
    """A batch of whole clips, which may differ in length."""

    waveforms: list[np.ndarray]  # (channels, samples) each
    targets: np.ndarray | None  # (clips, classes); None where labels are not public
    audio: FoldAudio  # the fold that they come from
    part: str  # valid or test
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
        _check_stages(self.tagger.network)
        self.stages = self.tagger.network.stages
        if settings.fine_tune.blocks:
            self.stages = fine_tuning_stages(self.tagger, settings)
        self.monitor = _monitor(settings.recipe.monitor, self.task)
        self.lr = settings.recipe.optimizer.get("lr")  # the learning-rate finder sets it
        self.replayer: Replayer | None = None
        self._scored: list[tuple[list[np.ndarray], np.ndarray | None]] = []  # by batch
        self._measured: dict[str, float] = {}
        self._frozen: list[str] = []  # the weights that this stage has frozen
        self.tagger.call_on_parts("start_caching")
        self._optimizers_lr = self.lr
        self._built_in_eval_mode = [n for n, layer in self.named_modules() if not layer.training]
        self.start_stage(1)

    # Stages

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
        for name, layer in self.named_modules():
            if name in self._built_in_eval_mode:  # such as a backbone that the network has frozen
                layer.training = False

    def rate_of(self, name: str) -> float:
        """This stage's factor on the learning rate, for a weight or a layer of this module."""
        if not name.startswith("tagger."):
            return 1
        return self.stage.rate_of(name.removeprefix("tagger.").removeprefix("network."))

    # Training

    def setup(self, stage: str) -> None:
        if self.trainer.precision not in PRECISIONS.values():
            choices = ", ".join(PRECISIONS.values())
            raise UserError(f"precision={self.trainer.precision} cannot be used. Choose {choices}.")
        require_right_modes(self._callbacks, self.task)
        if self.is_pruned:  # torch cannot prune channels-last weights
            self.to(memory_format=torch.contiguous_format)

    @property
    def _callbacks(self) -> list[Callback]:
        return self.trainer.callbacks  # type: ignore[attr-defined]

    @property
    def is_pruned(self) -> bool:
        return any(isinstance(callback, ModelPruning) for callback in self._callbacks)

    def configure_callbacks(self) -> list[Callback]:
        """EMA, unless one of the user's callbacks averages the weights itself, or prunes them."""
        rivals = WeightAveraging | StochasticWeightAveraging | ModelPruning
        has_rival = any(isinstance(c, rivals) and not isinstance(c, EMA) for c in self._callbacks)
        return (
            [EMA()] if self.settings.recipe.average and self._is_fitting and not has_rival else []
        )

    def configure_optimizers(self) -> Any:
        by_rate = defaultdict(list)
        for name, weight in self.named_parameters():
            if weight.requires_grad:
                by_rate[self.rate_of(name)].append(weight)
        groups = [{"params": weights} for weights in by_rate.values()]
        # Lightning cannot clip the gradients of a fused optimiser.
        fused = not self.trainer.gradient_clip_val
        optimizer = self.settings.recipe.build_optimizer(groups, fused, self.lr)
        self._optimizers_lr = self.lr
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
        # A loader that was made without this Trainer cannot share out its batches.
        sampler = getattr(self.trainer.train_dataloader, "sampler", None)
        fits = isinstance(sampler, EpochSampler) and sampler.attach(self.trainer)
        if not fits and not self.trainer.overfit_batches:  # type: ignore[attr-defined]
            raise UserError(
                "Give the Trainer the data module that audiotag.build made, as in "
                "trainer.fit(module, data). For recordings of your own, build with data=folder."
            )
        if self.lr != self._optimizers_lr and not self.global_step:
            # LearningRateFinder has run since, and a schedule would go on from the old rate.
            self.trainer.strategy.setup_optimizers(self.trainer)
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
        self._require_held_out(clips)
        if clips.part == "test" and self._is_fitting:
            raise UserError(
                "Test clips must not choose an epoch. Validate on data.val_dataloader()."
            )
        hop = self.tagger.network.patching.valid_hop
        self._scored.append((self._score(clips, hop), clips.targets))

    def test_step(self, clips: Clips) -> None:
        self._require_held_out(clips)
        self._scored.append((self._score(clips), clips.targets))

    @property
    def _is_fitting(self) -> bool:
        return self.trainer.state.fn == "fit"

    def _require_held_out(self, clips: Clips) -> None:
        if not isinstance(clips, Clips):
            raise UserError("Validation and testing need the data that audiotag.build gives.")
        if clips.part == "test" and not self._scored:
            clips.audio.require_unseen_tests(self.tagger.seen)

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
        return Processes.of(self.trainer).map_across_ranks(work, clips.waveforms)

    def score_encoded(self, embeddings: Tensor) -> Tensor:
        """(windows, patches, values) -> (windows, classes), on the CPU"""
        with scoring(self.tagger):
            logits = self(embeddings.to(self.device).flatten(0, 1))
            return self.task.pool_patches(logits.unflatten(0, embeddings.shape[:2])).cpu()

    def on_validation_epoch_end(self) -> None:
        self._log_scores("valid")
        if self._is_fitting and not self.trainer.sanity_checking:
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
        known = [targets for _, targets in self._scored if targets is not None]
        if len(known) < len(self._scored):  # the labels are not public
            return
        truth = np.concatenate(known)
        scores = self.task.pool_recordings(self.window_scores)
        if self._is_fitting and not self.task.one_label and not self.trainer.sanity_checking:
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
        self.tagger.choose_thresholds(scores, truth, self.settings.thresholds.precision)

    def calibrate(self, audio: FoldAudio, processes: Processes) -> ScoredClips:
        """Scores the validation clips as `predict` would, and chooses the thresholds on them."""
        recordings = audio.recordings["valid"]
        window_scores = processes.map_across_ranks(self.tagger.score_windows, recordings, "Scoring")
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
            "module.save", overwrite, remedy="Choose another name, or pass overwrite=True."
        )
        guard.claim([path])
        if not reloads_faithfully(self.tagger):
            raise UserError(
                "The module was changed in a way that cannot be saved in a model file. Make the "
                "change in a class that the config names, with model._target_."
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

    # Checkpoints

    def get_extra_state(self) -> Tensor:
        """The list of seen clips is in `state_dict`, so that it goes wherever the weights go."""
        return torch.frombuffer(bytearray(self.tagger.seen.text.encode()), dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        self.tagger.seen |= Seen.from_text(state.numpy(force=True).tobytes().decode())

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        tagger = self.tagger
        checkpoint["tagger"] = {
            "stage": self.stage_number,
            "thresholds": tagger.thresholds,
            "silence": tagger.silence,
            "lr": self.lr,
            "system": tagger.system,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        stored, built_with = checkpoint["tagger"], checkpoint["hyper_parameters"]
        theirs = built_with["config"] | {"classes": tuple(built_with["task"]["classes"])}
        ours = self.hparams["config"] | {"classes": self.task.classes}
        for key in ("classes", "features", "spatial"):
            if dict(flatten({key: theirs[key]})) != dict(flatten({key: ours[key]})):
                raise UserError(
                    f"The checkpoint was trained with other {key} than this module has. Use "
                    "TaggerModule.load_from_checkpoint, or build with the same overrides."
                )
        if stored["stage"] != self.stage_number:
            self.start_stage(stored["stage"])
        self.tagger.thresholds = stored["thresholds"]
        self.tagger.system = stored["system"]
        self.lr = stored["lr"]
        if stored["silence"] is not None:
            self.tagger.silence = stored["silence"].to(self.tagger.device)


def _check_stages(network: Network) -> None:
    known = {name for name, _ in (*network.named_modules(), *network.named_parameters())}
    for stage in network.stages:
        for name in {*stage.rates, stage.head or ""} - known:
            raise UserError(
                f"The stage '{stage.title}' names {name}, but the network has no such part. "
                + suggest(name, (part for part in known if part and "." not in part))
            )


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
