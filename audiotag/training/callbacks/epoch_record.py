"""After each epoch of a job: its history, the best weights, early stopping and a checkpoint."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import Checkpoint
from torch import Tensor

from audiotag.errors import UserError
from audiotag.metrics import METRICS
from audiotag.runs.run_folder import RunFolder
from audiotag.runs.scores import defined
from audiotag.training.distributed import Processes
from audiotag.utils.console import console

# Reading the loss waits for the device, so it is not done at every step.
CHECK_LOSS_EVERY = 100

Row = dict[str, Any]


class EpochRecord(Checkpoint):
    """Follows one stage of a `TaggerModule`. `earlier` holds the rows of the stages before it.

    As a Checkpoint it runs after all other callbacks, so it saves their state for this epoch too.
    """

    def __init__(self, run: RunFolder, after_epoch: Callable[[], None], earlier: list[Row]) -> None:
        self.run, self.after_epoch, self.earlier = run, after_epoch, earlier
        self.history: list[Row] = []
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}
        self.validated: dict[str, Tensor] = {}  # the weights that this epoch's validation scored
        self.was_cut_short = False  # by trainer.max_steps, so that Lightning did not validate
        self.has_stopped = False  # Lightning does not remember early stopping when it resumes

    def state_dict(self) -> dict[str, Any]:
        names = ("history", "best_epoch", "best_weights", "has_stopped")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
        if self.history:
            console.print(f"Resuming after epoch {len(self.history)}")

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        trainer.should_stop = self.has_stopped

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.loss_sum = torch.zeros((), device=module.device)
        self.examples = 0
        self.validated = {}
        self.started = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int
    ) -> None:
        self.loss_sum.add_(outputs["mean_loss"], alpha=outputs["examples"])
        self.examples += outputs["examples"]
        if index % CHECK_LOSS_EVERY == 0:
            self._require_finite(_total(self.loss_sum, trainer))

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        self._require_finite(_total(self.loss_sum, trainer))
        self.seconds = time.perf_counter() - self.started

    def on_validation_batch_start(
        self, trainer: Trainer, module: Any, batch: Any, index: int, dataloader_idx: int = 0
    ) -> None:
        """Only now does the module hold the weights that are scored, which may be an average."""
        if index == 0:
            self.validated = _trained_weights(module)

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if not self.validated:
            self.was_cut_short = True
            return
        recipe, monitor = module.settings.recipe, module.monitor
        column = "valid_score" if monitor == module.task.metric else f"valid_{monitor}"
        row: Row = self._row(trainer, module) | {column: defined(module.measured[monitor])}
        self.history.append(row := row | _logged_by_callbacks(trainer, module, taken=row))

        def error(row: Row) -> tuple[float, float]:
            """The loss decides ties and undefined scores."""
            value = row[column] or 0
            return value if module.lower_is_better else -value, row["valid_loss"]

        is_best = min(self.history, key=error) is row
        if is_best or recipe.keep == "last":
            self.best_epoch, self.best_weights = row["epoch"], self.validated
        if recipe.patience and row["epoch"] - self.best_epoch >= recipe.patience:
            trainer.should_stop = True  # early stopping
        self.has_stopped = trainer.should_stop
        # A callback may yet change the weights as training ends, so `finish` saves the last epoch.
        is_last = self.has_stopped or row["epoch"] == trainer.max_epochs
        if not (is_last and module.settings.callbacks):
            self._save_checkpoint(trainer, module)
        self._write_history(trainer, module)
        self.after_epoch()
        metric = METRICS[module.task.metric if monitor == "loss" else monitor]
        value = defined(module.measured[metric.name])
        score = "undefined" if value is None else f"{value:.3f}"
        console.print(
            f"Epoch {row['epoch']:>2}/{trainer.max_epochs}  {row['seconds']:5.1f} s  "
            f"loss {row['train_loss']:.3f}  validation loss {row['valid_loss']:.3f}  "
            f"{metric.title} {score}{'  best so far' if is_best else ''}"
        )

    def finish(self, trainer: Trainer, module: Any) -> None:
        """Leaves the kept epoch's weights in the module."""
        if not self.history:
            raise UserError(
                "Training stopped within its first epoch. Raise its limit on steps or time."
            )
        self._write_history(trainer, module)
        if module.settings.callbacks and self._was_changed_at_the_end(module):
            console.print("A callback changed the weights as training ended, so those are kept.")
            self.best_epoch, self.best_weights = len(self.history), _trained_weights(module)
        elif self.was_cut_short and module.settings.recipe.keep == "last":
            self.best_epoch, self.best_weights = len(self.history) + 1, _trained_weights(module)
        elif self.was_cut_short:
            console.print("The last steps made no whole epoch, so they were not validated or kept.")
        if module.settings.callbacks and self.validated:
            self._save_checkpoint(trainer, module)
        module.load_state_dict(module.state_dict() | self.best_weights)

    def _save_checkpoint(self, trainer: Trainer, module: Any) -> None:
        if not module.is_pruned:  # Lightning does not save the masks, so such a stage cannot resume
            trainer.save_checkpoint(self.run.checkpoint(module.stage_number), weights_only=False)

    def _was_changed_at_the_end(self, module: Any) -> bool:
        """As by stochastic weight averaging, or by pruning."""
        before, now = self.validated, _trained_weights(module)
        is_same = now.keys() == before.keys() and all(now[n].equal(before[n]) for n in now)
        return bool(before) and not is_same

    def _write_history(self, trainer: Trainer, module: Any) -> None:
        # A run that resumes in its second stage passes through the first again.
        if trainer.is_global_zero and not self.run.checkpoint(module.stage_number + 1).exists():
            self.run.write_history(self.earlier + self.history)

    def _row(self, trainer: Trainer, module: Any) -> Row:
        self._require_finite(module.measured["loss"])
        examples = round(_total(self.examples, trainer))
        return {
            "stage": module.stage_number,
            "epoch": len(self.history) + 1,
            "examples": examples,
            "seconds": round(self.seconds, 3),
            "train_loss": _total(self.loss_sum, trainer) / examples,
            "valid_loss": module.measured["loss"],
            "valid_score": defined(module.measured["score"]),
        }

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise UserError(
                f"The loss is not finite in epoch {len(self.history) + 1}, so the run stops and "
                "writes no result. Lower recipe.optimizer.lr, or set trainer.gradient_clip_val=1."
            )


def _trained_weights(module: Any) -> dict[str, Tensor]:
    weights = module.state_dict().items()
    return {name: weight.to("cpu", copy=True) for name, weight in weights if module.rate_of(name)}


def _logged_by_callbacks(trainer: Trainer, module: Any, taken: Row) -> Row:
    """Each one's latest value, such as the learning rate."""
    measured = {f"valid/{name}" for name in module.measured}
    ours = {*taken, *measured, "train/loss"}
    return {n: defined(float(v)) for n, v in trainer.callback_metrics.items() if n not in ours}


def _total(value: Tensor | int, trainer: Trainer) -> float:
    return sum(Processes.of(trainer).gathered(float(value)))
