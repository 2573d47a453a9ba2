"""`audiotag status`: how every sweep and run in a folder stands."""

from collections import Counter
from pathlib import Path

from audiotag.errors import UserError
from audiotag.runs.run_folder import find_runs
from audiotag.sweeps.queue import read_queue
from audiotag.sweeps.tickets import State, SweepRecord, run_state, tally
from audiotag.utils.console import console
from audiotag.utils.locks import is_locked

STYLES = {"finished": "green", "running": "cyan", "failed": "red", "stopped": "yellow"}


def print_status(output: Path) -> None:
    runs, sweeps = list(find_runs(output)), list(SweepRecord.find(output))
    if not runs and not sweeps:
        raise UserError(f"{output} holds no runs. Give the folder that training had as output=.")
    tickets = [ticket for sweep in sweeps for _, ticket in sweep.tickets]
    queue = {}
    if any(t.field("slurm_id") and not (t.run and t.run.finished) for t in tickets):
        try:
            queue = read_queue()
        except UserError as error:
            console.print(f"{error} Jobs in its queue show as stopped.")

    for sweep in sweeps:
        is_running, jobs = is_locked(sweep.folder), []
        for label, ticket in sweep.tickets:
            state = ticket.state(queue)
            if state.word == "stopped" and is_running:
                state = State("waiting")
            if state.word in ("failed", "stopped") and (log := ticket.field("log")):
                state = State(state.word, f"{state.detail} (see {log})".lstrip())
            jobs.append((label, state))
        _print_jobs(f"{sweep.folder.name}: {sweep.command}", jobs)
    swept = {ticket.run.path.resolve() for ticket in tickets if ticket.run}
    if others := [run for run in runs if run.path.resolve() not in swept]:
        _print_jobs(
            "Other runs" if sweeps else "Runs", [(r.path.name, run_state(r)) for r in others]
        )


def _print_jobs(title: str, jobs: list[tuple[str, State]]) -> None:
    console.print(title, style="bold")
    width = max(len(label) for label, _ in jobs)
    for label, (word, detail) in jobs:
        console.print(f"  {word:<9}", style=STYLES.get(word), end="")
        console.print(f"{label:<{width}}  {detail}".rstrip().replace("\n", "\n" + " " * 11))
    counts = Counter(state.word for _, state in jobs)
    again = ". The same command takes up what is left" * bool(counts["failed"] + counts["stopped"])
    console.print(f"  {tally(counts)}{again}\n")
