"""audiotag as a rival in training: through the real Lightning loop, batches included."""

import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from audiotag.config import compose
from audiotag.runs.run_folder import RunFolder
from audiotag.training.job import Job
from audiotag.training.settings import has_fast_bf16
from audiotag.training.stages import train_stages
from audiotag.utils.console import console
from experiments.timing import Cost, Measure, Rival


def in_each_precision(overrides: Sequence[str], steps: int, device: str) -> dict[str, Rival]:
    """In float32, and in bf16 where that is the default."""
    return {
        f"audiotag, {name}": partial(
            our_steps, [*overrides, f"trainer.precision={name}"], steps, device
        )
        for name in ("32-true", "bf16-mixed")[: 1 + has_fast_bf16(device)]
    }


def our_steps(overrides: Sequence[str], steps: int, device: str) -> Measure:
    # On a GPU the first epoch also records the step.
    epochs = 1 if device == "cpu" else 2
    overrides = [*overrides, f"trainer.accelerator={device}", f"trainer.max_epochs={epochs}"]

    def measure() -> Cost:
        job = Job(compose([*overrides, *epochs_of(steps)]))
        epoch = train_first_stage(job)[-1]
        assert epoch["examples"] == steps * job.settings.recipe.batch_size
        return Cost.in_this_process(epoch["seconds"] / steps)

    return measure


def epochs_of(steps: int) -> list[str]:
    return [f"recipe.min_steps={steps}", f"trainer.limit_train_batches={steps}"]


def train_first_stage(job: Job, after_epoch: Callable[[], None] = lambda: None) -> list[Any]:
    """Gives the rows of `history.csv`."""
    with tempfile.TemporaryDirectory() as folder, console.capture():
        run = RunFolder(Path(folder))
        next(train_stages(job.datamodule, run, after_epoch))
        return run.read_history()


def require_same_step(ours: nn.Module, inputs: Tensor, plain: nn.Module, as_plain: Any) -> None:
    """Both networks give the same logits and gradients. `as_plain` is `inputs` for `plain`.

    In float64, since in float32 rounding can decide which of two values wins a maximum.
    """
    results = []
    for network, batch in ((ours, inputs), (plain, as_plain)):
        doubled = [part.double() for part in batch] if isinstance(batch, list) else batch.double()
        logits = network.eval().requires_grad_().double()(doubled)
        gradients = torch.autograd.grad(logits.sum(), [*network.parameters()], allow_unused=True)
        results.append([logits, *(gradient for gradient in gradients if gradient is not None)])
    for found, expected in zip(*results, strict=True):
        assert (found - expected).norm() <= 1e-8 * expected.norm()
