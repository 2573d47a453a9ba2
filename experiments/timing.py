"""Times rivals in turn, so that a machine's drift touches all of them alike."""

import multiprocessing
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch

AUDIOTAG = (sys.executable, "-c", "from audiotag.cli import main; main()")
TRAIN = (sys.executable, "-m", "audiotag.run")
# A child's peak memory starts at its parent's, so a command gets a small parent.
WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # at the peak; of the GPU where one is used

    @classmethod
    def in_this_process(cls, seconds: float) -> "Cost":
        if torch.cuda.is_initialized():
            return cls(seconds, torch.cuda.max_memory_reserved() / 1e6)
        status = Path("/proc/self/status").read_text()
        return cls(seconds, int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6)


Measure = Callable[[], Cost]
Rival = Callable[[], Measure]  # gets ready, untimed


def timed(work: Callable[[], object], repeats: float = 1) -> Measure:
    """The cost of one of the `repeats` that `work` does."""

    def measure() -> Cost:
        start = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return Cost.in_this_process((time.perf_counter() - start) / repeats)

    return measure


def run(*command: str | Path, cwd: Path | None = None) -> Cost:
    watcher = [sys.executable, "-S", "-c", WATCHER, *command]
    result = subprocess.run(watcher, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    seconds, kibibytes = map(float, result.stdout.split())
    return Cost(seconds, kibibytes * 1024 / 1e6)


def whole_command(*command: str | Path) -> Measure:
    return partial(run, *command)


def compare(title: str, rivals: Mapping[str, Rival], rounds: int, warm_ups: int = 1) -> None:
    """The first rival is the baseline. Each has a process of its own, and so its own memory."""
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        processes = [stack.enter_context(ProcessPoolExecutor(1, spawn)) for _ in rivals]
        for ready in [
            p.submit(_get_ready, r) for p, r in zip(processes, rivals.values(), strict=True)
        ]:
            ready.result()
        costs = [[p.submit(_measure).result() for p in processes] for _ in range(warm_ups + rounds)]
    print(f"\n{title}: median of {rounds} rounds, {torch.get_num_threads()} threads")
    for index, name in enumerate(rivals):
        seconds, peaks = zip(*(row[index] for row in costs[warm_ups:]), strict=True)
        ratios = [row[0].seconds / row[index].seconds for row in costs[warm_ups:]]
        print(
            f"  {name:<34}{1000 * statistics.median(seconds):10.2f} ms{max(peaks):7.0f} MB"
            f"{statistics.median(ratios):7.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


_ready: list[Measure] = []  # in a rival's process


def _get_ready(rival: Rival) -> None:
    _ready.append(rival())


def _measure() -> Cost:
    time.sleep(0.3)  # the last rival's idle threads spin for a while, and would take a core
    return _ready[0]()
