"""Files that several jobs share, or that must never be seen half written."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from audiotag.console import console
from audiotag.errors import UserError


def cache_folder() -> Path:
    folder = os.environ.get("AUDIOTAG_CACHE") or platformdirs.user_cache_dir("audiotag")
    return Path(folder).expanduser().absolute()


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty draft, which becomes `path` only once it is complete. Needs a lock held."""
    draft = path.with_name(f".{path.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace `path` only once the new content is complete and on disk."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the only process that writes in `folder`, waiting for another to finish if need be."""
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        console.print(f"Waiting for another process that is writing in {folder}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def require_space(folder: Path, size: int, purpose: str) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        raise UserError(
            f"{purpose} needs {size / 1e9:.1f} GB in {folder}, which has {free / 1e9:.1f} GB free. "
            "Make room, or set AUDIOTAG_CACHE to a folder on a larger disk."
        )
