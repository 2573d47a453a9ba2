"""After each epoch of a job: its row of history, the best weights so far, and a checkpoint."""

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
        self.has_stopped = False  # Lightning does not remember early stopping when it resumes

    def state_dict(self) -> dict[str, Any]:
        names = ("history", "best_epoch", "best_weights", "has_stopped")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
        console.print(f"Resuming after epoch {len(self.history)}")

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        trainer.should_stop = self.has_stopped

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        self.loss_sum = torch.zeros((), device=module.device)
        self.examples = 0
        self.validated: dict[str, Tensor] = {}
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
            weights = module.state_dict().items()
            self.validated = {n: w.to("cpu", copy=True) for n, w in weights if module.rate_of(n)}

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if not self.validated:  # trainer.max_steps cut the epoch short
            return
        recipe, metric = module.settings.recipe, METRICS[module.task.metric]
        self.history.append(row := self._row(trainer, module))

        def error(row: Row) -> tuple[float, float]:
            """The loss decides ties and undefined scores."""
            return metric.error(row["valid_score"] or 0), row["valid_loss"]

        is_best = min(self.history, key=error) is row
        if is_best or recipe.keep == "last":
            self.best_epoch, self.best_weights = row["epoch"], self.validated
        if recipe.patience and row["epoch"] - self.best_epoch >= recipe.patience:
            trainer.should_stop = True
        self.has_stopped = trainer.should_stop
        trainer.save_checkpoint(self.run.checkpoint(module.stage_number), weights_only=False)
        self._write_history(trainer, module)
        self.after_epoch()
        score = "undefined" if row["valid_score"] is None else f"{row['valid_score']:.3f}"
        console.print(
            f"Epoch {row['epoch']:>2}/{trainer.max_epochs}  {row['seconds']:5.1f} s  "
            f"loss {row['train_loss']:.3f}  validation loss {row['valid_loss']:.3f}  "
            f"{metric.title} {score}{'  best so far' if is_best else ''}"
        )

    def finish(self, trainer: Trainer, module: Any) -> None:
        """Leaves the kept epoch's weights in the module."""
        if not self.history:
            raise UserError("Training stopped within its first epoch. Raise trainer.max_steps.")
        self._write_history(trainer, module)
        module.load_state_dict(module.state_dict() | self.best_weights)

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


def _total(value: Tensor | int, trainer: Trainer) -> float:
    return sum(Processes.of(trainer).gathered(float(value)))
