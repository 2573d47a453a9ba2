"""The state of a sweep and its jobs, kept in files beside the runs for any process to read."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from audiotag.metrics import METRICS
from audiotag.runs.run_folder import RunFolder
from audiotag.utils.files import write_text
from audiotag.utils.locks import is_locked

RECORDS = ".hydra"  # inside the output folder


class Status(StrEnum):
    FINISHED = "finished"
    RUNNING = "running"
    QUEUED = "queued"  # in Slurm
    WAITING = "waiting"  # for its turn in a local sweep
    FAILED = "failed"
    STOPPED = "stopped"


class State(NamedTuple):
    word: Status
    detail: str = ""

    @property
    def needs_restart(self) -> bool:
        return self.word in (Status.FAILED, Status.STOPPED)


def tally(counts: Counter[Status]) -> str:
    """The counts as text, such as `2 finished, 1 running`."""
    return ", ".join(f"{number} {word}" for word, number in sorted(counts.items()))


def run_state(run: RunFolder) -> State:
    if run.finished and not is_locked(run.path) and (damage := run.damage()):
        return State(Status.FAILED, f"{damage}.")
    history = run.read_history()
    epoch = f"epoch {history[-1]['epoch']}" if history else ""
    if history and history[-1]["stage"] > 1:
        epoch += f" of stage {history[-1]['stage']}"
    if is_locked(run.path):
        return State(Status.RUNNING, f"has done {epoch}" if epoch else "")
    if run.error.exists():
        return State(Status.FAILED, _read(run.error))
    if not run.finished:
        return State(Status.STOPPED, f"after {epoch}" if epoch else "")
    record = run.read_record()
    if record.score is None:
        return State(Status.FINISHED)
    return State(Status.FINISHED, f"{METRICS[record.metric].title} {record.score:.3f}")


@dataclass(frozen=True)
class Ticket:
    """One job's record. It names the run folder, which depends on the machine that runs the job."""

    path: Path  # OUTPUT/.hydra/jobs/NAME

    @classmethod
    def of(cls, output: Path, name: str) -> "Ticket":
        return cls(output / RECORDS / "jobs" / name)

    def note(self, field: str, value: str) -> None:
        """Each field has its own file, because the submitter and the job both write fields."""
        self.path.mkdir(parents=True, exist_ok=True)
        write_text(self.path / field, value)

    def field(self, field: str) -> str:
        return _read(self.path / field)

    def reopen(self) -> None:
        for field in ("error", "slurm_id", "log"):
            (self.path / field).unlink(missing_ok=True)
        self.path.mkdir(parents=True, exist_ok=True)

    @property
    def run(self) -> RunFolder | None:
        name = self.field("run")
        return RunFolder(self.path.parents[2] / name) if name else None

    def state(self, queue: Mapping[str, State]) -> State:
        """`queue` is the state of each Slurm job, from `read_queue`."""
        state = run_state(self.run) if self.run else State(Status.STOPPED)
        if state.word in (Status.FINISHED, Status.RUNNING):
            return state
        if self.field("slurm_id") in queue:
            return queue[self.field("slurm_id")]
        return State(Status.FAILED, error) if (error := self.field("error")) else state


@dataclass(frozen=True)
class SweepRecord:
    folder: Path  # OUTPUT/.hydra/NAME
    command: str
    tickets: list[tuple[str, Ticket]]  # each with a label that gives its swept values

    def write(self) -> None:
        jobs = [(label, os.path.relpath(t.path, self.folder)) for label, t in self.tickets]
        write_text(self.folder / "sweep.json", json.dumps({"command": self.command, "jobs": jobs}))

    def states(self, queue: Mapping[str, State]) -> list[tuple[str, State]]:
        """Each job's label and state. A job that ended early also names its log."""
        is_running, states = is_locked(self.folder), []
        for label, ticket in self.tickets:
            state = ticket.state(queue)
            if state.word == Status.STOPPED and is_running:
                state = State(Status.WAITING)
            if state.needs_restart and (log := ticket.field("log")):
                state = State(state.word, f"{state.detail} (see {log})".lstrip())
            states.append((label, state))
        return states

    @classmethod
    def find(cls, output: Path) -> Iterator["SweepRecord"]:
        """The sweeps below `output`, the oldest first."""
        paths = output.glob(f"**/{RECORDS}/*/sweep.json")
        for path in sorted(paths, key=lambda path: path.stat().st_mtime):
            content = json.loads(path.read_bytes())
            tickets = [(name, Ticket((path.parent / at).resolve())) for name, at in content["jobs"]]
            yield cls(path.parent, content["command"], tickets)


def _read(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="surrogateescape").strip()
    except FileNotFoundError:
        return ""
