"""Reads the state of the user's jobs from Slurm."""

import subprocess

from audiotag.errors import UserError
from audiotag.sweeps.tickets import State, Status

ENDING = State(Status.RUNNING, "ending, or about to be requeued")


def read_queue() -> dict[str, State]:
    """Each job's state, by its id. Uses squeue, because many clusters do not provide sacct."""
    command = ["squeue", "--me", "--noheader", "--array", "--format=%i|%T|%r"]
    try:
        listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    except FileNotFoundError:
        raise UserError("squeue is not installed here. Use the cluster's login node.") from None
    except subprocess.CalledProcessError as error:
        raise UserError(f"Slurm does not answer: {error.stderr.strip()}") from None
    queue = {}
    for line in listed.splitlines():
        job, state, reason = line.split("|", 2)
        if state == "RUNNING":
            queue[job] = State(Status.RUNNING, "starting")
        elif state == "COMPLETING":
            queue[job] = ENDING
        else:
            queue[job] = State(Status.QUEUED, f"Slurm job {job}: {state.lower()} ({reason})")
    return queue
