"""Learning-rate schedules, as Lightning's scheduler configs."""

import math
from typing import Any, Literal

import torch
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from audiotag.errors import UserError
from audiotag.instantiate import build_with_parts, checked_value, is_given, locate, parameters_of
from audiotag.training.settings import Recipe

WARM_UP = 0.1  # the share of a linear schedule in which the rate rises
# A scheduler that has one of these arguments is meant to be stepped after each batch.
COUNTED_IN_STEPS = {"total_steps", "step_size_up", "num_training_steps", "num_warmup_steps"}
KEY = "recipe.scheduler"


def schedulers(
    recipe: Recipe, optimizer: Optimizer, steps: float, epochs: float, lower_is_better: bool
) -> list[dict[str, Any]]:
    """`steps` and `epochs` are negative or infinite if training has no such limit."""
    if is_given(recipe.scheduler):
        return [_named_scheduler(recipe, optimizer, steps, epochs, lower_is_better)]
    if not 0 < steps < math.inf:
        raise UserError(
            "recipe.schedule=linear needs to know when training ends. Give the Trainer max_epochs "
            "or max_steps, or set recipe.schedule=constant."
        )

    def factor(step: int) -> float:
        done = (step + 0.5) / steps
        return max(0, min(done / WARM_UP, (1 - done) / (1 - WARM_UP)))

    return [{"scheduler": LambdaLR(optimizer, factor), "interval": "step"}]


def _named_scheduler(
    recipe: Recipe, optimizer: Optimizer, steps: float, epochs: float, lower_is_better: bool
) -> dict[str, Any]:
    """Arguments that follow from the run, such as its length, need not be given."""
    spec = dict(recipe.scheduler)
    in_steps = COUNTED_IN_STEPS & parameters_of(locate(KEY, spec)).keys()
    interval = spec.pop("interval", "step" if in_steps else "epoch")
    checked_value(f"{KEY}.interval", interval, Literal["step", "epoch"])
    defaults: dict[str, Any] = {
        "max_lr": [group["lr"] for group in optimizer.param_groups],
        "mode": "min" if lower_is_better else "max",
        "cycle_momentum": bool({"momentum", "betas"} & optimizer.defaults.keys()),
    }
    if "step_size_up" in in_steps:  # in CyclicLR, `mode` is the shape of the cycle
        del defaults["mode"]
    if 0 < (length := steps if interval == "step" else epochs) < math.inf:
        defaults |= dict.fromkeys(["T_max", "total_steps", "num_training_steps"], int(length))
    if "steps_per_epoch" in spec:  # OneCycleLR's other way to state its length
        defaults.pop("total_steps", None)
    scheduler = build_with_parts(KEY, spec, defaults, optimizer=optimizer)
    if not all(hasattr(scheduler, name) for name in ("step", "state_dict", "optimizer")):
        raise UserError(f"{KEY}._target_={spec['_target_']} is not a learning-rate scheduler.")
    # The module steps a ReduceLROnPlateau, so that it is up to date in each epoch's checkpoint.
    return {"scheduler": scheduler, "interval": interval, "reduce_on_plateau": False}


def try_scheduler(recipe: Recipe) -> Any:
    """Builds it for a stand-in optimiser, so that a mistake shows before the data is read."""
    if not is_given(recipe.scheduler):
        return None
    optimizer = recipe.build_optimizer([torch.zeros(1, requires_grad=True)])
    return _named_scheduler(recipe, optimizer, 1000, 10, lower_is_better=True)["scheduler"]
