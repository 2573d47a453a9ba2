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
    """Lightning would find a mistyped name only after an epoch."""
    with torch.random.fork_rng(devices=[]):
        callbacks = build_callbacks(settings)
    require_right_modes(callbacks, task)
    if not all(type(one).__module__.startswith("pytorch_lightning.") for one in callbacks):
        return  # the user's own may log any name
    modes = _modes(task)
    for owner, name, _ in _monitors(callbacks):
        if name not in (*modes, "epoch", "step"):
            logged = ", ".join(modes)
            raise UserError(f"{owner} monitors {name}, which is not logged. Choose from: {logged}.")


def require_right_modes(callbacks: list[Callback], task: Task) -> None:
    """Lightning's default is `min`, which suits the score of tags but not that of scenes."""
    modes = _modes(task)
    for owner, name, mode in _monitors(callbacks):
        if mode != modes.get(name, mode):
            raise UserError(f"{owner} has the wrong mode for {name}. Give it mode={modes[name]}.")


def _monitors(callbacks: list[Callback]) -> list[tuple[str, str, str]]:
    watching = (one for one in callbacks if isinstance(one, EarlyStopping | ModelCheckpoint))
    return [(type(one).__name__, one.monitor, one.mode) for one in watching if one.monitor]


def _modes(task: Task) -> dict[str, str]:
    """For each value that is logged in training, whether its best is the `min` or the `max`."""
    metrics = {"score": task.metric} | {name: name for name in task.metrics}
    modes = {
        f"valid/{k}": "min" if METRICS[n].lower_is_better else "max" for k, n in metrics.items()
    }
    return modes | {"train/loss": "min", "valid/loss": "min"}
