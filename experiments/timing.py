"""Times rivals in turn, so that a machine's drift touches all of them alike."""

import statistics
import time
from collections.abc import Callable, Mapping

import torch


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def compare(title: str, rivals: Mapping[str, Callable[[], float]], rounds: int) -> None:
    """Each rival returns the seconds it took. The first is the baseline; round one warms up."""
    timings = [[measure() for measure in rivals.values()] for _ in range(rounds + 1)][1:]
    print(f"\n{title}: median of {rounds} rounds, {torch.get_num_threads()} threads")
    for index, name in enumerate(rivals):
        median = statistics.median(row[index] for row in timings)
        ratios = [row[0] / row[index] for row in timings]
        print(
            f"  {name:<26}{1000 * median:9.1f} ms {statistics.median(ratios):6.2f}x"
            f"  ({min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )
