"""Lets one process at a time write to a folder, even if several machines share it.

A lock is a lease that its holder keeps renewing, so a dead machine's lock expires. A holder that
was only suspended can lose its lock too, so every write first calls `require_lock`.
"""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import psutil

from audiotag.errors import UserError
from audiotag.utils.console import console

LEASE_SECONDS = 60
DRAFTS = ".*.draft"

_held: dict[Path, filelock.SoftFileLease] = {}


def _lease(folder: Path) -> filelock.SoftFileLease:
    return filelock.SoftFileLease(
        folder / ".lease", lease_duration=LEASE_SECONDS, thread_local=False
    )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only process that writes in `folder`, waiting for another to finish if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    lease = _lease(folder)
    try:
        lease.acquire(timeout=0.2)
    except filelock.Timeout:
        console.print(
            f"Waiting for another process that is writing in {folder}. "
            f"If that process has died, the wait ends within {LEASE_SECONDS} s."
        )
        lease.acquire(poll_interval=0.5)
    _held[folder] = lease
    try:
        # Delete an earlier holder's drafts, so that it cannot rename one into place if it resumes.
        for draft in filter(Path.is_file, folder.glob(DRAFTS)):
            draft.unlink(missing_ok=True)
        yield
    finally:
        _held.pop(folder, None)
        lease.release()


def require_lock(folder: Path) -> None:
    """Stop if this process locked `folder` and another has taken it over since."""
    if (lease := _held.get(folder)) and not lease.is_lock_held_by_us:
        raise UserError(
            f"Another process took over {folder} while this one was suspended or disconnected, "
            "so this one stops."
        )


def is_locked(folder: Path) -> bool:
    """Whether a live process holds the folder. Writes nothing."""
    lease = _lease(folder)
    try:
        age = time.time() - Path(lease.lock_file).stat().st_mtime
    except FileNotFoundError:
        return False
    owner = lease.owner
    if owner and owner.hostname == socket.gethostname() and not psutil.pid_exists(owner.pid):
        return False
    return age < LEASE_SECONDS
