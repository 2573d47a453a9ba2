"""Runs a sweep as Slurm job arrays, which continue without the command that submitted them."""

import os
import shlex
import sys
import time
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import platformdirs
import submitit
import yaml
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from audiotag.errors import UserError
from audiotag.sweeps.queue import ENDING, read_queue
from audiotag.sweeps.tickets import Status, Ticket, tally
from audiotag.sweeps.worker import Order, work
from audiotag.utils.console import console

MAX_ARRAY = 1000  # Slurm's default limit
MAX_POLL_SECONDS = 30


def with_profile(spec: dict[str, Any], hydra_overrides: list[str]) -> dict[str, Any]:
    """A launcher's config with the user's saved values, except where the command line has one."""
    if "profile" not in spec:
        return spec
    path = Path(spec["profile"] or platformdirs.user_config_path("audiotag") / "slurm.yaml")
    if not (path := path.expanduser()).is_file():
        if spec["profile"]:
            raise UserError(f"hydra.launcher.profile={path} is not a file.")
        return spec
    saved = yaml.safe_load(path.read_bytes()) or {}
    if not isinstance(saved, dict):
        raise UserError(f"{path} must hold lines such as `partition: gpu`.")
    console.print(f"Using the profile {path}")
    for override in hydra_overrides:
        key = override.lstrip("+~").partition("=")[0].removeprefix("hydra.launcher.")
        key, _, inner = key.partition(".")
        if inner and isinstance(saved.get(key), dict):
            saved[key] |= spec[key]
        else:
            saved.pop(key, None)
    return spec | saved


class _Requeued(submitit.helpers.Checkpointable):
    """submitit requeues such a job on its warning signal; the run then resumes by itself."""

    def __call__(self, order: Order) -> None:
        work(order)


@dataclass
class Slurm:
    profile: str | None
    partition: str | None
    account: str | int | None
    qos: str | None
    constraint: str | None
    gpus_per_node: NonNegativeInt | str | None  # a count, or TYPE:COUNT
    cpus_per_task: PositiveInt
    mem_gb: PositiveFloat | None
    timeout_min: PositiveInt
    signal_delay_s: PositiveInt
    max_num_timeout: NonNegativeInt
    array_parallelism: PositiveInt
    setup: list[str]
    additional_parameters: dict[str, Any]
    wait: bool

    runs_here = False

    def __post_init__(self) -> None:
        if self.signal_delay_s >= 60 * self.timeout_min:
            raise ValueError("signal_delay_s must be shorter than timeout_min")
        read_queue()  # fail now if there is no Slurm, before any data is prepared

    def adapt(self, config: dict[str, Any]) -> dict[str, Any]:
        """A job that was given a GPU and cannot use it must fail, not fall back to the CPU."""
        trainer = config["trainer"]
        accelerator = "cuda" if self._gpus(config) else "cpu"
        if trainer.get("accelerator", "auto") == "auto":
            return config | {"trainer": trainer | {"accelerator": accelerator}}
        if trainer["accelerator"] != "cpu" and accelerator == "cpu":
            raise UserError("hydra.launcher.gpus_per_node=0 needs trainer.accelerator=cpu or auto.")
        return config

    def _gpus(self, config: dict[str, Any]) -> int | str:
        trainer = config["trainer"]
        if trainer.get("accelerator") == "cpu":
            return 0
        if self.gpus_per_node is not None:
            return self.gpus_per_node
        devices = trainer.get("devices", 1)
        if isinstance(devices, list):  # the job's GPUs are numbered from 0
            return 1 + max((index for index in devices if isinstance(index, int)), default=0)
        return max(1, devices) if isinstance(devices, int) else 1

    def start(self, orders: list[Order], total: int, code: Path) -> None:
        queue = read_queue()
        arrays: dict[int | str, list[Order]] = {}
        for order in orders:
            if queue.get(Ticket(order.ticket).field("slurm_id"), ENDING) is ENDING:
                arrays.setdefault(self._gpus(order.config), []).append(order)
        if queued := len(orders) - sum(map(len, arrays.values())):
            console.print(f"{queued} job(s) are in Slurm's queue already.")
        for gpus, same_gpus in arrays.items():
            for first in range(0, len(same_gpus), MAX_ARRAY):
                self._submit(same_gpus[first : first + MAX_ARRAY], gpus, code)

    def _submit(self, orders: list[Order], gpus: int | str, code: Path) -> None:
        # Without -P, Python would import a checkout in the working folder instead of the snapshot.
        places = filter(None, [str(code), os.environ.get("PYTHONPATH"), str(Path.cwd())])
        python = shlex.join(["env", f"PYTHONPATH={os.pathsep.join(places)}", sys.executable, "-P"])
        logs = code.parents[1] / "slurm"
        executor = submitit.SlurmExecutor(logs, self.max_num_timeout, python=python)
        passed_on = ("partition", "account", "qos", "constraint", "cpus_per_task", "setup")
        parameters = {name: getattr(self, name) for name in passed_on} | {
            "job_name": orders[0].sweep,
            "time": self.timeout_min,
            "mem": self.mem_gb and f"{round(1024 * self.mem_gb)}M",
            "gpus_per_node": gpus or None,
            "signal_delay_s": self.signal_delay_s,
            "array_parallelism": self.array_parallelism,
            "stderr_to_stdout": True,
            "ntasks_per_node": 1,
            # Since Slurm 22.05, srun does not inherit this from sbatch.
            "srun_args": [f"--cpus-per-task={self.cpus_per_task}"],
            "additional_parameters": {"requeue": True, **self.additional_parameters},
        }
        executor.update_parameters(**{k: v for k, v in parameters.items() if v is not None})
        tickets = [Ticket(order.ticket) for order in orders]
        for ticket in tickets:
            ticket.reopen()
        try:
            jobs = executor.map_array(_Requeued(), orders)
        except submitit.core.utils.FailedJobError as error:
            raise UserError(
                f"Slurm refuses the jobs: {str(error).strip()}\nSet hydra.launcher.partition, "
                ".account or .mem_gb; on a cluster without GPUs, trainer.accelerator=cpu."
            ) from None
        for ticket, job in zip(tickets, jobs, strict=True):
            ticket.note("slurm_id", job.job_id)
            ticket.note("log", str(job.paths.stdout))
        array = jobs[0].job_id.partition("_")[0]
        console.print(
            f"Submitted {len(jobs)} job(s) as Slurm job {array}; scancel {array} ends it."
        )

    def follow(self, orders: list[Order]) -> bool:
        if not self.wait:
            return False
        console.print("Following the jobs. They continue if you press Ctrl-C or log out.")
        tickets, shown = [Ticket(order.ticket) for order in orders], ""
        for poll in count(1):
            try:
                queue = read_queue()
            except UserError as error:  # a busy controller; the jobs are not affected
                console.print(error)
            else:
                counts = Counter(ticket.state(queue).word for ticket in tickets)
                line = tally(counts)
                if line != shown:
                    console.print(f"{time.strftime('%H:%M:%S')}  {line}")
                    shown = line
                if not counts[Status.QUEUED] and not counts[Status.RUNNING]:
                    break
            time.sleep(min(1 + poll / 10, MAX_POLL_SECONDS))
        return True
