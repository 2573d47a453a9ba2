"""Writes the files that a user asks for, and never over anything that would be lost.

The cache keeps a digest of each one, so that a command knows its own earlier output, unedited.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from audiotag.errors import UserError
from audiotag.runs.run_folder import is_a_runs_file
from audiotag.utils.files import cache_folder, file_digest

LEDGER = "outputs"  # in the cache


class OutputGuard:
    def __init__(
        self,
        command: str,
        overwrite: bool,
        inputs: Iterable[Path] = (),
        remedy: str = "Choose another name, or add --overwrite to replace it.",
    ) -> None:
        self.command, self.overwrite, self.inputs, self.remedy = command, overwrite, inputs, remedy

    def claim(self, paths: Iterable[Path]) -> None:
        """Call before the work, so that a refusal costs nothing."""
        seen: set[Path] = set()
        for path in paths:
            if (real := Path(os.path.realpath(path))) in seen:
                raise UserError(f"{path} is named twice as an output.")
            seen.add(real)
            self._require_replaceable(path, real)

    @contextmanager
    def open(self, path: Path, draft_name: str | None = None) -> Iterator[BinaryIO]:
        """`path` appears only once it is complete. A draft with a given name outlasts a failure."""
        real = Path(os.path.realpath(path))  # a link stays, and its target is written
        draft = real.with_name(draft_name or f".{uuid.uuid4().hex[:12]}.draft")
        if draft_name:
            if draft.exists() and not self.overwrite and not self._known_digests(draft):
                raise UserError(f"{draft} exists already. {self.remedy}")
            self._record(draft, "unfinished")
        try:
            real.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            self._require_replaceable(path, real)  # the user may have edited it meanwhile
            self._record(real, file_digest(draft))
            draft.replace(real)
            with suppress(OSError):
                _ledger_path(draft).unlink()
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(path)) from error
        finally:
            if draft_name is None:
                with suppress(OSError):
                    draft.unlink()

    def _require_replaceable(self, path: Path, real: Path) -> None:
        if is_a_runs_file(real):
            raise UserError(f"{path} is one of a run's own files. Choose another name.")
        if not real.exists():
            blocking = next(parent for parent in real.parents if parent.exists())
            if not blocking.is_dir():
                raise UserError(f"{path} cannot be written, as {blocking} is not a folder.")
            return
        if not real.is_file():
            raise UserError(f"{path} is a folder or a device. Give the name of a file to write.")
        status = real.stat()
        if (status.st_dev, status.st_ino) in self._input_files:
            raise UserError(f"{path} is one of this command's inputs. Choose another name.")
        if self.overwrite or not status.st_size:
            return
        if not (known := self._known_digests(real)) or file_digest(real) not in known:
            cause = f"has changed since {self.command} wrote it" if known else "exists already"
            raise UserError(f"{path} {cause}. {self.remedy}")

    @cached_property
    def _input_files(self) -> set[tuple[int, int]]:
        """Under whatever names or links."""
        files = set()
        for path in self.inputs:
            with suppress(OSError):
                status = path.stat()
                files.add((status.st_dev, status.st_ino))
        return files

    def _known_digests(self, real: Path) -> list[str]:
        entry = read_ledger_entry(_ledger_path(real))
        return entry[2] if entry and entry[1] == self.command else []

    def _record(self, real: Path, digest: str) -> None:
        """With the digest before it, which the file keeps if we are killed before replacing it."""
        entry = [str(real), self.command, [*self._known_digests(real)[-1:], digest]]
        with suppress(OSError):  # without a cache, replacing the file will need --overwrite
            _ledger_path(real).parent.mkdir(parents=True, exist_ok=True)
            draft = _ledger_path(real).with_suffix(".new")
            draft.write_text(json.dumps(entry))
            draft.replace(_ledger_path(real))


def _ledger_path(output: Path) -> Path:
    return cache_folder() / LEDGER / hashlib.sha256(os.fsencode(output)).hexdigest()[:32]


def read_ledger_entry(path: Path) -> tuple[str, str, list[str]] | None:
    """An output's path, the command that wrote it, and its digests."""
    try:
        output, command, digests = json.loads(path.read_bytes())
    except (OSError, ValueError, TypeError):
        return None
    return output, command, digests
