"""What is known of a sweep and its jobs, kept beside the runs so that any process can look."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from audiotag.metrics import METRICS
from audiotag.runs.run_folder import RunFolder
from audiotag.utils.files import write_text
from audiotag.utils.locks import is_locked

RECORDS = ".hydra"  # inside the output folder


class State(NamedTuple):
    word: str  # finished, running, queued, waiting, failed or stopped
    detail: str = ""


def tally(counts: Counter[str]) -> str:
    """Such as `2 finished, 1 running`."""
    return ", ".join(f"{number} {word}" for word, number in sorted(counts.items()))


def run_state(run: RunFolder) -> State:
    if run.finished and not is_locked(run.path) and (damage := run.damage()):
        return State("failed", f"{damage}.")
    history = run.read_history()
    epoch = f"epoch {history[-1]['epoch']}" if history else ""
    if history and history[-1]["stage"] > 1:
        epoch += f" of stage {history[-1]['stage']}"
    if is_locked(run.path):
        return State("running", epoch and f"has done {epoch}")
    if run.error.exists():
        return State("failed", _read(run.error))
    if not run.finished:
        return State("stopped", epoch and f"after {epoch}")
    record = run.read_record()
    if record.score is None:
        return State("finished", "")
    return State("finished", f"{METRICS[record.metric].title} {record.score:.3f}")


@dataclass(frozen=True)
class Ticket:
    """One job. Its run folder's name depends on the machine that runs it, so it is noted here."""

    path: Path  # OUTPUT/.hydra/jobs/NAME

    @classmethod
    def of(cls, output: Path, name: str) -> "Ticket":
        return cls(output / RECORDS / "jobs" / name)

    def note(self, field: str, value: str) -> None:
        """One file a field, as the submitter and the job each write their own."""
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
        """`queue` is what Slurm says of its jobs."""
        state = run_state(self.run) if self.run else State("stopped")
        if state.word in ("finished", "running"):
            return state
        if self.field("slurm_id") in queue:
            return queue[self.field("slurm_id")]
        return State("failed", error) if (error := self.field("error")) else state


@dataclass(frozen=True)
class SweepRecord:
    folder: Path  # OUTPUT/.hydra/NAME
    command: str
    tickets: list[tuple[str, Ticket]]  # each after its swept values

    def write(self) -> None:
        jobs = [(label, os.path.relpath(t.path, self.folder)) for label, t in self.tickets]
        write_text(self.folder / "sweep.json", json.dumps({"command": self.command, "jobs": jobs}))

    @classmethod
    def find(cls, output: Path) -> Iterator["SweepRecord"]:
        """The oldest first."""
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
