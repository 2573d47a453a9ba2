"""`audiotag status`"""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from audiotag.cli import options
from audiotag.errors import UserError

if TYPE_CHECKING:
    from audiotag.sweeps.tickets import State, Ticket

STYLES = {"finished": "green", "running": "cyan", "failed": "red", "stopped": "yellow"}


@click.command()
@click.argument("output", metavar="[RUNS]", type=options.path, default="runs")
def status(output: Path) -> None:
    """Show which jobs are finished, running, queued or failed.

    RUNS is the folder that training had as output=. Default: runs.
    """
    from audiotag.runs.run_folder import find_runs
    from audiotag.sweeps.tickets import SweepRecord, run_state

    runs, sweeps = list(find_runs(output)), list(SweepRecord.find(output))
    if not runs and not sweeps:
        raise UserError(f"{output} holds no runs. Give the folder that training had as output=.")
    tickets = [ticket for sweep in sweeps for _, ticket in sweep.tickets]
    queue = _slurm_queue(tickets)
    for sweep in sweeps:
        _print_jobs(f"{sweep.folder.name}: {sweep.command}", sweep.states(queue))
    in_sweeps = {ticket.run.path.resolve() for ticket in tickets if ticket.run}
    if others := [run for run in runs if run.path.resolve() not in in_sweeps]:
        jobs = [(run.path.name, run_state(run)) for run in others]
        _print_jobs("Other runs" if sweeps else "Runs", jobs)


def _slurm_queue(tickets: Sequence["Ticket"]) -> Mapping[str, "State"]:
    """Slurm is asked only if an unfinished job was submitted to it."""
    from audiotag.sweeps.queue import read_queue

    unfinished = [ticket for ticket in tickets if not (ticket.run and ticket.run.finished)]
    if any(ticket.field("slurm_id") for ticket in unfinished):
        try:
            return read_queue()
        except UserError as error:
            print(f"{error} Jobs in Slurm's queue are shown as stopped.")
    return {}


def _print_jobs(title: str, jobs: Sequence[tuple[str, "State"]]) -> None:
    from audiotag.sweeps.tickets import tally
    from audiotag.utils.console import console

    console.print(title, style="bold")
    width = max(len(label) for label, _ in jobs)
    for label, (word, detail) in jobs:
        console.print(f"  {word:<9}", style=STYLES.get(word), end="")
        console.print(f"{label:<{width}}  {detail}".rstrip().replace("\n", "\n" + " " * 11))
    summary = tally(Counter(state.word for _, state in jobs))
    if any(state.needs_restart for _, state in jobs):
        summary += ". Run the same training command again to resume the unfinished jobs"
    console.print(f"  {summary}\n")
