"""EMA of the weights. The average is validated and kept, as it is steadier than the latest step."""

from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import WeightAveraging
from torch import Tensor

STEPS_APART = 4
SPAN = 12  # the average lags by about a twelfth of the steps so far, however many there will be


class EMA(WeightAveraging):
    def __init__(self) -> None:
        super().__init__(multi_avg_fn=_add_to_average)

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self._average_model = None  # after training, the module holds the weights to score
        super().setup(trainer, module, stage)

    def on_load_checkpoint(
        self, trainer: Trainer, module: LightningModule, checkpoint: Any
    ) -> None:
        if self._average_model is not None:
            super().on_load_checkpoint(trainer, module, checkpoint)

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        assert self._average_model is not None
        self._average_model.to(module.device)  # Lightning copies the module before it moves it

    def should_update(self, step_idx: int | None = None, epoch_idx: int | None = None) -> bool:
        return step_idx is not None and step_idx % STEPS_APART == 0


def _add_to_average(averages: Any, latest: Any, count: Tensor) -> None:
    if averages[0].is_floating_point():  # not batch norm's counter
        with torch.no_grad():
            torch._foreach_lerp_(averages, latest, SPAN / (int(count) + SPAN))
