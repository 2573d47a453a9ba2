"""DDP: the processes that train one run together, one for each device.

In a job, its own process is the leader: it holds the lock and writes every file. It starts the
others itself, because Lightning would rerun the whole command line, and with it a whole sweep.
"""

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.distributed as distributed
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment

from audiotag.errors import UserError
from audiotag.utils.console import console, track
from audiotag.utils.processes import end_with_parent

# Time for the leader to report a mistake that every process meets.
GRACE_SECONDS = 15


class Processes(NamedTuple):
    """Those of one Trainer. By default, this process works alone."""

    rank: int = 0
    size: int = 1

    @classmethod
    def of(cls, trainer: Trainer | None) -> "Processes":
        return cls(trainer.global_rank, trainer.world_size) if trainer else cls()

    def gathered(self, value: Any) -> list[Any]:
        """Every process's value, in order."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def share_buffers(self, module: torch.nn.Module) -> None:
        """Each process has its own batch norm statistics. All must score with the first one's."""
        for buffer in module.buffers() if self.size > 1 else ():
            distributed.broadcast(values := buffer.contiguous(), 0)
            buffer.copy_(values)

    def map_across_ranks(
        self, work: Callable[[Iterable[Any]], Iterable[np.ndarray]], items: Any, title: str = ""
    ) -> list[np.ndarray]:
        """A result for each item, in order. Exactly one process works on each item."""
        numbers = range(self.rank, len(items), self.size)
        mine = (items[number] for number in (track(numbers, title) if title else numbers))
        shares = self.gathered(list(work(mine)))
        return [shares[number % self.size][number // self.size] for number in range(len(items))]


class Environment(LightningEnvironment):
    """Tells Lightning that the processes exist already, under Slurm too."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    def local_rank(self) -> int:
        return distributed.get_rank() if distributed.is_initialized() else 0

    def node_rank(self) -> int:
        return 0


@contextmanager
def started(size: int, accelerator: str, work: Callable[[], object]) -> Iterator[None]:
    """Lead `size` processes, of which the others call `work`."""
    if size == 1:
        yield
        return
    threads, done = torch.get_num_threads(), threading.Event()
    with tempfile.TemporaryDirectory() as folder:
        group = (f"file://{folder}/group", size, accelerator, max(1, threads // size))
        start = multiprocessing.get_context("spawn").Process
        others = [start(target=_follow, args=(n, group, work)) for n in range(1, size)]
        try:
            for process in others:
                process.start()
            threading.Thread(target=_watch, args=(others, done), daemon=True).start()
            _join(0, *group)
            yield
        finally:
            done.set()
            for process in filter(lambda process: process.pid, others):
                process.kill()
                process.join()
            if distributed.is_initialized():
                distributed.destroy_process_group()
            torch.set_num_threads(threads)


def _join(number: int, address: str, size: int, accelerator: str, threads: int) -> None:
    torch.set_num_threads(threads)
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    backend = "nccl" if accelerator == "cuda" else "gloo"
    distributed.init_process_group(backend, address, rank=number, world_size=size)


def _follow(number: int, group: tuple[str, int, str, int], work: Callable[[], object]) -> None:
    end_with_parent()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):  # the leader answers these
        signal.signal(stop, signal.SIG_IGN)
    console.quiet = True
    _join(number, *group)
    try:
        work()
    except UserError:
        sys.exit(1)
    threading.Event().wait()  # until the leader has written the result


def _watch(others: list[Any], done: threading.Event) -> None:
    """A leader that waits for a dead process would wait for half an hour."""
    multiprocessing.connection.wait([process.sentinel for process in others])
    if not done.wait(GRACE_SECONDS):
        print("Error: one of this run's processes has died.", file=sys.stderr, flush=True)
        os._exit(1)
