"""The callbacks that the user names under `callbacks` in the config."""

import torch
from pytorch_lightning import Callback
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint

from audiotag.errors import UserError
from audiotag.instantiate import build_with_parts
from audiotag.metrics import METRICS
from audiotag.task import Task
from audiotag.training.settings import Settings


def build_callbacks(settings: Settings) -> list[Callback]:
    """New ones for each stage, so that early stopping, say, starts to count again."""
    callbacks = []
    for name, spec in settings.callbacks.items():
        if spec is not None:
            callbacks.append(build_with_parts(f"callbacks.{name}", spec))
            if not isinstance(callbacks[-1], Callback):
                raise UserError(
                    f"callbacks.{name}._target_={spec['_target_']} must be a subclass of "
                    "pytorch_lightning.Callback."
                )
    return callbacks


def check_callbacks(settings: Settings, task: Task) -> None:
    """Lightning would find a mistyped name, or stop on the wrong side, only after an epoch."""
    metrics = {"score": task.metric} | {name: name for name in task.metrics}
    lower_is_better = {
        f"valid/{key}": METRICS[name].lower_is_better for key, name in metrics.items()
    }
    lower_is_better |= {"train/loss": True, "valid/loss": True}
    with torch.random.fork_rng(devices=[]):
        callbacks = build_callbacks(settings)
    all_are_stock = all(type(one).__module__.startswith("pytorch_lightning.") for one in callbacks)
    for callback in callbacks:
        if not isinstance(callback, EarlyStopping | ModelCheckpoint) or not callback.monitor:
            continue
        name, kind = callback.monitor, type(callback).__name__
        if name in lower_is_better:
            if callback.mode != (mode := "min" if lower_is_better[name] else "max"):
                raise UserError(f"{kind} would prefer a worse {name}. Give it mode={mode}.")
        elif all_are_stock and name not in ("epoch", "step"):  # the user's may log any name
            logged = ", ".join(lower_is_better)
            raise UserError(f"{kind} monitors {name}, which is not logged. Choose from: {logged}.")
