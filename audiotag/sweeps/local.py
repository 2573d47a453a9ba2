"""Runs a sweep on this machine. Each job has its own process, so a crash ends only that job."""

import multiprocessing
import multiprocessing.connection
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from pydantic import PositiveInt

from audiotag.errors import UserError
from audiotag.sweeps.tickets import Ticket
from audiotag.sweeps.worker import Order, Slot, work_in
from audiotag.utils.console import console

# The fork server imports these once, so that each job starts quickly.
PRELOADED = ["torch", "torch._dynamo", "pytorch_lightning", "hydra", "pydantic", "soundfile"]
BYTES_PER_JOB = 5e9


class Serial:
    """One job at a time, with the whole machine and the terminal."""

    runs_here = True
    logs_to_files = False

    def adapt(self, config: dict[str, Any]) -> dict[str, Any]:
        return config

    def slots(self, orders: list[Order], total: int) -> list[Slot]:
        return [Slot()]

    def start(self, orders: list[Order], total: int, code: Path) -> None:
        context: Any = multiprocessing.get_context("spawn" if os.name == "nt" else "forkserver")
        context.set_forkserver_preload(PRELOADED)
        sys.path.insert(0, str(code))  # for the jobs; this process has finished importing
        waiting, free = list(enumerate(orders, 1)), self.slots(orders, total)
        running: dict[Any, tuple[Any, Order, Slot]] = {}
        try:
            while waiting or running:
                while waiting and free:
                    (number, order), slot = waiting.pop(0), free.pop(0)
                    ticket = Ticket(order.ticket)
                    ticket.reopen()
                    log = ticket.path / "log.txt" if self.logs_to_files else None
                    if log:
                        ticket.note("log", str(log))
                    else:
                        console.print(f"\nJob {number} of {len(orders)}: {order.label}")
                    process = context.Process(target=work_in, args=(slot, log, order))
                    process.start()
                    running[process.sentinel] = process, order, slot
                for sentinel in multiprocessing.connection.wait(running):
                    process, order, slot = running.pop(sentinel)
                    process.join()
                    free.append(slot)
                    ticket = Ticket(order.ticket)
                    if process.exitcode < 0:
                        ticket.note("error", f"it was killed by signal {-process.exitcode}")
                    if self.logs_to_files:
                        ended = len(orders) - len(waiting) - len(running)
                        state = " ".join(ticket.state(queue={})).splitlines()[0]
                        console.print(f"{ended:>3}/{len(orders)}  {order.label}: {state}")
        finally:
            for process, *_ in running.values():
                process.terminate()
            for process, *_ in running.values():
                process.join()

    def follow(self, orders: list[Order]) -> bool:
        return True


@dataclass
class Parallel(Serial):
    """Several jobs at a time, which share the GPUs, or the cores if there is no GPU."""

    jobs_per_gpu: PositiveInt
    jobs: PositiveInt | None

    logs_to_files = True

    def adapt(self, config: dict[str, Any]) -> dict[str, Any]:
        if (devices := config["trainer"].get("devices", 1)) != 1:
            raise UserError(
                f"trainer.devices={devices}: hydra/launcher=parallel gives each job one device. "
                "Choose GPUs with CUDA_VISIBLE_DEVICES, or leave the launcher out."
            )
        return config

    def slots(self, orders: list[Order], total: int) -> list[Slot]:
        on_cpu = all(order.config["trainer"].get("accelerator") == "cpu" for order in orders)
        gpus = [] if on_cpu else _visible_gpus()
        cores = torch.get_num_threads()
        if gpus:
            count = min(len(gpus) * self.jobs_per_gpu, self.jobs or total)
        else:
            count = self.jobs or min(cores, int(psutil.virtual_memory().total / BYTES_PER_JOB))
        # Count all jobs, not only those that are left. A resumed job needs the same number of
        # threads as before, or its scores would differ.
        count = max(1, min(count, total))
        threads = max(1, cores // count)
        return [Slot(threads, gpus[n % len(gpus)] if gpus else None) for n in range(count)]


def _visible_gpus() -> list[str]:
    count = torch.cuda.device_count()
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else [str(index) for index in range(count)]
