"""Lets the clips of many recordings share batches, and a long recording fill many."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor


def map_in_batches(
    apply: Callable[[list[np.ndarray]], Tensor],
    recordings: Iterable[Iterable[np.ndarray]],
    batch_size: int,
) -> Iterator[Tensor]:
    """Each recording's results, on the CPU, as soon as they are complete."""
    counts: deque[int] = deque()  # of the recordings that have been read to their end

    def all_clips() -> Iterator[np.ndarray]:
        for clips in recordings:
            count = 0
            for clip in clips:
                count += 1
                yield clip
            counts.append(count)

    clips = all_clips()
    # One growing buffer: small results kept between large passing ones would fragment the heap.
    results, filled = torch.empty(0), 0
    while True:
        if batch := list(islice(clips, batch_size)):
            new = apply(batch)
            if filled + len(new) > len(results):
                grown = torch.empty(2 * (filled + len(new)), *new.shape[1:])
                grown[:filled] = results[:filled] if filled else 0
                results = grown
            results[filled : filled + len(new)] = new
            filled += len(new)
        while counts:
            count = counts.popleft()
            yield results[:count].clone()
            results, filled = results[count:], filled - count
        if not batch:
            return
