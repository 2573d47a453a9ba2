"""What happens around each epoch: its seed, its row of history, and the choice of the best."""

import math
import time
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from audiotag.console import console
from audiotag.errors import UserError
from audiotag.metrics import task_metric
from audiotag.results.scores import defined
from audiotag.task import METRIC_TITLES, Task
from audiotag.training.datamodule import epoch_seed
from audiotag.training.module import TaggerModule

# Reading the loss waits for the device, so it is not done at every step.
CHECK_LOSS_EVERY = 25


class EpochRecord(Callback):
    """Calls `on_epoch` after each epoch, once `history` and `best_weights` include it."""

    def __init__(
        self, task: Task, valid_targets: Tensor, seed: int, on_epoch: Callable[[Trainer], None]
    ) -> None:
        self.task, self.valid_targets, self.seed = task, valid_targets, seed
        self.on_epoch = on_epoch
        self.history: list[dict[str, Any]] = []
        self.best_weights: dict[str, Tensor] = {}

    @property
    def best(self) -> dict[str, Any]:
        """The epoch with the best validation score; the loss decides ties and undefined scores."""
        return min(
            self.history,
            key=lambda row: (self.task.error(row["valid_score"] or 0), row["valid_loss"]),
        )

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.history, "best_weights": self.best_weights}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.history, self.best_weights = state_dict["history"], state_dict["best_weights"]
        console.print(f"Resuming after epoch {len(self.history)}")

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        torch.manual_seed(epoch_seed(self.seed, trainer.current_epoch) + 1)
        self.loss_sum = torch.zeros((), device=module.device)
        self.examples = 0
        self.started = time.perf_counter()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        self.loss_sum += outputs["mean_loss"] * outputs["examples"]
        self.examples += outputs["examples"]
        if index % CHECK_LOSS_EVERY == 0:
            self._require_finite(float(self.loss_sum))

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._require_finite(float(self.loss_sum))
        self.seconds = time.perf_counter() - self.started

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, TaggerModule)
        if not module.valid_scores:  # trainer.max_steps cut the epoch short
            return
        scores = torch.cat(module.valid_scores)
        valid_loss = float(self.task.loss_of_scores(scores, self.valid_targets))
        self._require_finite(valid_loss)
        row: dict[str, Any] = {
            "stage": 1,
            "epoch": len(self.history) + 1,
            "examples": self.examples,
            "seconds": round(self.seconds, 3),
            "train_loss": float(self.loss_sum) / self.examples,
            "valid_loss": valid_loss,
            "valid_score": defined(task_metric(self.task, scores, self.valid_targets).nanmean()),
        }
        self.history.append(row)
        if self.best is row:
            weights = module.state_dict().items()
            self.best_weights = {name: tensor.to("cpu", copy=True) for name, tensor in weights}
        self.on_epoch(trainer)
        score = "undefined" if row["valid_score"] is None else f"{row['valid_score']:.3f}"
        console.print(
            f"Epoch {row['epoch']:>2}/{trainer.max_epochs}  {row['seconds']:5.1f} s  "
            f"loss {row['train_loss']:.3f}  validation loss {valid_loss:.3f}  "
            f"{METRIC_TITLES[self.task.metric]} {score}{'  best so far' * (self.best is row)}"
        )

    def _require_finite(self, loss: float) -> None:
        if not math.isfinite(loss):
            raise UserError(
                f"The loss is not finite in epoch {len(self.history) + 1}, so the run stops and "
                "writes no result. Lower recipe.optimizer.lr, or set trainer.gradient_clip_val=1."
            )
