"""Runs one job of a sweep, in a process of its own that imports the sweep's copy of the code."""

import os
import sys
import traceback
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from audiotag.errors import UserError, describe, print_error
from audiotag.utils.processes import as_command, end_with_parent


@dataclass(frozen=True)
class Order:
    config: dict[str, Any]
    sweep: str
    swept: dict[str, str]  # this job's values of the keys that vary
    ticket: Path
    cache: Path

    @property
    def label(self) -> str:
        return label_of(self.swept) or self.ticket.name


def label_of(swept: dict[str, str]) -> str:
    return " ".join(map("=".join, swept.items()))


class Slot(NamedTuple):
    threads: int | None = None
    gpu: str | None = None


def work(order: Order) -> None:
    """A failure is noted on the job's ticket, and ends the process."""
    # Imported late: a launcher first sets the process's output and devices.
    from audiotag.runs.summary import print_summary
    from audiotag.sweeps.tickets import Ticket
    from audiotag.training.job import Job

    os.environ["AUDIOTAG_CACHE"] = str(order.cache)
    ticket = Ticket(order.ticket)
    try:
        job = Job(order.config, corpora={})
        ticket.note("run", job.folder.path.name)
        print_summary(job.run(order.sweep, order.swept))
    except Exception as error:
        if isinstance(error, UserError | OSError):
            print_error(describe(error))
        else:
            traceback.print_exc()
        with suppress(OSError):  # the disk may be full
            ticket.note("error", describe(error))
        sys.exit(1)


def work_in(slot: Slot, log: Path | None, order: Order) -> None:
    """As a child of a local sweep."""
    end_with_parent()
    if slot.gpu is not None:
        os.environ["CUDA_VISIBLE_DEVICES"] = slot.gpu
    if slot.threads:
        torch.set_num_threads(slot.threads)
    if log:
        with log.open("ab") as file:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(file.fileno(), stream.fileno())
    with as_command(when_stopped=None):
        work(order)
