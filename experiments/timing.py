"""Times rivals in turn, so that a machine's drift touches all of them alike."""

import statistics
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import torch

from audiotag.config import compose
from audiotag.console import console
from audiotag.results.run_folder import RunFolder
from audiotag.training.job import Job
from audiotag.training.stages import train_stages


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _after_a_pause(measure: Callable[[], float]) -> float:
    time.sleep(0.3)  # the last rival's idle threads spin for a while, and would take a core
    return measure()


def compare(title: str, rivals: Mapping[str, Callable[[], float]], rounds: int) -> None:
    """Each rival returns the seconds it took. The first is the baseline; round one warms up."""
    timings = [[_after_a_pause(measure) for measure in rivals.values()] for _ in range(rounds + 1)][
        1:
    ]
    print(f"\n{title}: median of {rounds} rounds, {torch.get_num_threads()} threads")
    for index, name in enumerate(rivals):
        median = statistics.median(row[index] for row in timings)
        ratios = [row[0] / row[index] for row in timings]
        print(
            f"  {name:<26}{1000 * median:9.1f} ms {statistics.median(ratios):6.2f}x"
            f"  ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def training_steps(overrides: Sequence[str], steps: int) -> dict[str, Callable[[], float]]:
    """audiotag as a rival: in float32, and in this machine's default precision if that differs."""
    overrides = [*overrides, "trainer.max_epochs=1", f"trainer.limit_train_batches={steps}"]
    default = Job(compose(overrides)).settings.trainer["precision"]
    return {
        f"audiotag, {name}": partial(
            _step_seconds, [*overrides, f"trainer.precision={name}"], steps
        )
        for name in ("32-true", default)
    }


def _step_seconds(overrides: Sequence[str], steps: int) -> float:
    """Through the real Lightning loop, batches included, as `history.csv` records it."""
    job = Job(compose(overrides))
    with tempfile.TemporaryDirectory() as folder, console.capture():
        epoch = next(
            train_stages(job.module, job.data, job.settings, RunFolder(Path(folder)), lambda: None)
        )
    assert epoch["examples"] == steps * job.settings.recipe.batch_size
    return epoch["seconds"] / steps
