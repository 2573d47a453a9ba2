"""What happens around each epoch: its seed, its checkpoint, its row of history, and the best."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from torch import Tensor

from audiotag.errors import UserError
from audiotag.metrics import task_metric
from audiotag.runs.run_folder import METRIC_TITLES, RunFolder
from audiotag.runs.scores import defined
from audiotag.training import distributed as peers
from audiotag.training.data.datamodule import epoch_seed
from audiotag.utils.console import console

# Reading the loss waits for the device, so it is not done at every step.
CHECK_LOSS_EVERY = 100

Row = dict[str, Any]


class EpochRecord(Callback):
    """Follows one stage of a `StageModule`. `earlier` holds the rows of the stages before it."""

    def __init__(
        self,
        run: RunFolder,
        after_epoch: Callable[[], None],
        valid_targets: Tensor,
        seed: int,
        earlier: list[Row],
    ) -> None:
        self.run, self.after_epoch, self.valid_targets = run, after_epoch, valid_targets
        self.seed, self.earlier = seed, earlier
        self.history: list[Row] = []
        self.best_epoch = 0
        self.best_weights: dict[str, Tensor] = {}

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("history", "best_epoch", "best_weights")}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)
        console.print(f"Resuming after epoch {len(self.history)}")

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        self._stop_without_gain(trainer, module.recipe.patience)

    def on_train_epoch_start(self, trainer: Trainer, module: Any) -> None:
        torch.manual_seed(epoch_seed(self.seed, trainer) + 1 + peers.rank())
        self.loss_sum = torch.zeros((), device=module.device)
        self.examples = 0
        self.started = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: Any, index: int
    ) -> None:
        self.loss_sum.add_(outputs["mean_loss"], alpha=outputs["examples"])
        self.examples += outputs["examples"]
        if index % CHECK_LOSS_EVERY == 0:
            self._require_finite(self._total(self.loss_sum))

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        self._require_finite(self._total(self.loss_sum))
        self.seconds = time.perf_counter() - self.started

    def on_validation_epoch_start(self, trainer: Trainer, module: Any) -> None:
        """Only now does the module hold the weights that are scored, which may be an average."""
        peers.share_buffers(module)
        weights = module.state_dict().items()
        self.validated = {name: tensor.to("cpu", copy=True) for name, tensor in weights}

    def on_train_epoch_end(self, trainer: Trainer, module: Any) -> None:
        if not module.valid_scores:  # trainer.max_steps cut the epoch short
            return
        row = self._row(module)
        self.history.append(row)

        def badness(row: Row) -> tuple[float, float]:
            """The loss decides ties and undefined scores."""
            return module.task.error(row["valid_score"] or 0), row["valid_loss"]

        if (is_best := min(self.history, key=badness) is row) or module.recipe.keep == "last":
            self.best_epoch, self.best_weights = row["epoch"], self.validated
        trainer.save_checkpoint(self.run.checkpoint(module.stage), weights_only=False)
        self.write_history(module.stage)
        self.after_epoch()
        score = "undefined" if row["valid_score"] is None else f"{row['valid_score']:.3f}"
        console.print(
            f"Epoch {row['epoch']:>2}/{trainer.max_epochs}  {row['seconds']:5.1f} s  "
            f"loss {row['train_loss']:.3f}  validation loss {row['valid_loss']:.3f}  "
            f"{METRIC_TITLES[module.task.metric]} {score}{'  best so far' * is_best}"
        )
        self._stop_without_gain(trainer, module.recipe.patience)

    def write_history(self, stage: int) -> None:
        # A run that resumes in its second stage passes through the first again.
        if peers.rank() == 0 and not self.run.checkpoint(stage + 1).exists():
            self.run.write_history(self.earlier + self.history)

    def _total(self, value: Tensor | int) -> float:
        return sum(peers.gathered(float(value)))

    def _row(self, module: Any) -> Row:
        scores = torch.cat(module.valid_scores)
        valid_loss = float(module.task.loss_of_scores(scores, self.valid_targets))
        self._require_finite(valid_loss)
        examples = round(self._total(self.examples))
        return {
            "stage": module.stage,
            "epoch": len(self.history) + 1,
            "examples": examples,
            "seconds": round(self.seconds, 3),
            "train_loss": self._total(self.loss_sum) / examples,
            "valid_loss": valid_loss,
            "valid_score": defined(task_metric(module.task, scores, self.valid_targets).nanmean()),
        }

    def _stop_without_gain(self, trainer: Trainer, patience: int | None) -> None:
        if patience and len(self.history) - self.best_epoch >= patience:
            trainer.should_stop = True

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise UserError(
                f"The loss is not finite in epoch {len(self.history) + 1}, so the run stops and "
                "writes no result. Lower recipe.optimizer.lr, or set trainer.gradient_clip_val=1."
            )
