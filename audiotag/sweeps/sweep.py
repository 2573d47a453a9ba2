"""A sweep from start to end: check all jobs, prepare their data, run those that are left."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

import audiotag
from audiotag.errors import UserError
from audiotag.instantiate import build
from audiotag.runs.code_digest import users_modules
from audiotag.runs.identity import digest, targets
from audiotag.sweeps.local import Serial
from audiotag.sweeps.plan import check_jobs
from audiotag.sweeps.request import Request
from audiotag.sweeps.slurm import with_profile
from audiotag.sweeps.snapshot import take_snapshot
from audiotag.sweeps.tickets import RECORDS, Status, SweepRecord, Ticket
from audiotag.sweeps.worker import Order, label_of
from audiotag.training.job import is_done
from audiotag.utils.console import console
from audiotag.utils.files import cache_folder
from audiotag.utils.locks import locked


class Launcher(Protocol):
    runs_here: bool

    def adapt(self, config: dict[str, Any]) -> dict[str, Any]:
        """The config as this launcher will run it."""

    def start(self, orders: list[Order], total: int, code: Path) -> None:
        """Run or submit the unfinished ones of `total` jobs. The sweep is locked meanwhile."""

    def follow(self, orders: list[Order]) -> bool:
        """Wait for the jobs to end; false if the user would rather not."""


def run_sweep(request: Request) -> None:
    launcher = _launcher(request)
    swept = _swept_values(request.overrides)
    labels = list(map(label_of, swept))
    configs = [launcher.adapt(config) for config in request.configs]
    jobs = check_jobs(configs, labels, launcher.runs_here)

    output = Path(os.path.commonpath([job.output for job in jobs]))
    modules = users_modules(targets([job.config for job in jobs]))
    modules["audiotag"] = Path(audiotag.__file__)
    code = take_snapshot(modules, output / RECORDS / "code")
    name = _sweep_name(request.overrides)
    orders: dict[Ticket, tuple[Order, Any]] = {}
    for job, config, values in zip(jobs, configs, swept, strict=True):
        ticket = Ticket.of(job.output, job.name())
        if launcher.runs_here:  # then the run has the same name, whichever command made it
            ticket.note("run", ticket.path.name)
        orders[ticket] = Order(config, name, values, ticket.path, cache_folder()), job.tracker

    folder = output / RECORDS / name
    with locked(folder):
        command = shlex.join(["python", "-m", "audiotag.run", *request.arguments])
        SweepRecord(folder, command, [(o.label, t) for t, (o, _) in orders.items()]).write()
        left = [o for t, (o, tracker) in orders.items() if not (t.run and is_done(t.run, tracker))]
        console.print(f"{name}: {len(orders)} job(s), {len(orders) - len(left)} already finished")
        if left:
            launcher.start(left, len(orders), code)
    if left and not launcher.follow(left):
        console.print(f"See their progress with: audiotag status {_typed(output)}")
        return

    runs = [ticket.run for ticket in orders if ticket.run]
    if tracker := next((job.tracker for job in jobs if job.tracker), None):
        tracker.print_sync_command(runs)
    _raise_failures(left, len(orders))
    console.print(f"\nAll jobs are finished. Compare them with: audiotag report {_typed(output)}")


def _launcher(request: Request) -> Launcher:
    if not request.launcher:
        return Serial()
    return build("hydra.launcher", with_profile(request.launcher, request.hydra_overrides))


def _swept_values(overrides: list[list[str]]) -> list[dict[str, str]]:
    jobs = [dict(override.lstrip("+~").partition("=")[::2] for override in o) for o in overrides]
    varying = [key for key in jobs[0] if len({job.get(key) for job in jobs}) > 1]
    return [{key: job[key] for key in varying} for job in jobs]


def _sweep_name(overrides: list[list[str]]) -> str:
    """The same whenever the same jobs are asked for."""
    incidental = ("logger", "output=", "save_as=")
    jobs = [sorted(o for o in job if not o.startswith(incidental)) for job in overrides]
    return f"sweep-{digest(sorted(jobs))[:6]}"


def _raise_failures(orders: Sequence[Order], total: int) -> None:
    lines = []
    for order in orders:
        ticket = Ticket(order.ticket)
        state = ticket.state(queue={})
        if state.word != Status.FINISHED:
            cause = state.detail if state.word == Status.FAILED else "it ended without a result"
            log = f" (see {ticket.field('log')})" if ticket.field("log") else ""
            lines.append(f"\n  {order.label}: {cause.splitlines()[0]}{log}")
    if lines:
        raise UserError(
            f"{len(lines)} of {total} job(s) failed:{''.join(lines)}\n"
            "Run the same command to try them again."
        )


def _typed(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path))
