"""Learning-rate schedules, as Lightning's scheduler configs."""

import math
from typing import Any

from pytorch_lightning import Trainer
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from audiotag.errors import UserError
from audiotag.training.settings import Recipe

WARM_UP = 0.1  # the share of a linear schedule in which the rate rises


def schedulers(recipe: Recipe, optimizer: Optimizer, trainer: Trainer) -> list[dict[str, Any]]:
    if recipe.schedule == "constant":
        return []
    steps = trainer.estimated_stepping_batches
    if not 0 < steps < math.inf:
        raise UserError(
            "recipe.schedule=linear needs to know when training ends. Give the Trainer max_epochs "
            "or max_steps, or set recipe.schedule=constant."
        )

    def factor(step: int) -> float:
        done = (step + 0.5) / steps
        return max(0, min(done / WARM_UP, (1 - done) / (1 - WARM_UP)))

    return [{"scheduler": LambdaLR(optimizer, factor), "interval": "step"}]
