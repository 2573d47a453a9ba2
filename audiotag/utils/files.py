"""The cache folder, and files that must never be seen half written."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs
from rich.filesize import decimal

from audiotag.errors import UserError
from audiotag.utils.locks import require_lock


def cache_folder() -> Path:
    folder = os.environ.get("AUDIOTAG_CACHE") or platformdirs.user_cache_dir("audiotag")
    return Path(folder).expanduser().absolute()


def as_text(file_name: str) -> str:
    """Reads a file's name as UTF-8, even if the locale has another encoding."""
    try:
        return os.fsencode(file_name).decode()
    except UnicodeError:
        return file_name


def as_file_name(text: str) -> str:
    """The reverse of `as_text`, for a name that the locale cannot encode."""
    try:
        os.fsencode(text)
    except UnicodeError:
        return os.fsdecode(text.encode())
    return text


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Yield an empty draft, which becomes `path` once it is complete. Lock the parent first."""
    draft = path.with_name(f".{path.name}.draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        require_lock(path.parent)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def write_bytes(path: Path, content: bytes | Iterable[bytes]) -> None:
    """Replace `path` only once the new content, or all its pieces, is complete and on disk."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        require_lock(path.parent)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="surrogateescape"))


def require_space(folder: Path, size: int, purpose: str) -> None:
    free = shutil.disk_usage(folder).free
    if free < size:
        remedy = "Free some disk space."
        if folder.is_relative_to(cache_folder()):
            remedy = (
                "Try `audiotag cache --prune`, or set AUDIOTAG_CACHE to a folder on a larger disk."
            )
        raise UserError(
            f"{purpose} needs {decimal(size)} in {folder}, which has {decimal(free)} free. {remedy}"
        )


def file_stamp(path: Path) -> str:
    """A text that changes whenever the file does. The file is not read."""
    try:
        status = path.stat()
    except OSError:
        return "unreadable"
    # Copying tools can keep the modification time, but not the change time.
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
