"""Corpora that are synthesised into the cache, in a real corpus's layout."""

import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path

from audiotag.console import console
from audiotag.errors import UserError
from audiotag.files import cache_folder, whole_folder
from audiotag.locks import locked

GENERATED_NOTE = "This audio is generated. Its scores say nothing about real recordings."


def generated_folder(name: str, write: Callable[[Path], None], root: str | None) -> Path:
    """The folder that `write` fills, made on first use and again when its source file changes."""
    if root is not None:
        raise UserError("Generated data is made in AUDIOTAG_CACHE and takes no data.root.")
    version = hashlib.sha256(Path(inspect.getfile(write)).read_bytes()).hexdigest()[:8]
    folder = cache_folder() / "generated" / f"{name}-{version}"
    if not folder.exists():
        with locked(folder.parent):
            if not folder.exists():
                console.print(f"Generating {folder}")
                with whole_folder(folder) as draft:
                    write(draft)
    return folder
