"""Corpora that are synthesised into the cache, in a real corpus's layout."""

from collections.abc import Callable
from pathlib import Path

from audiotag.errors import UserError
from audiotag.utils.console import console
from audiotag.utils.files import cache_folder, file_digest, whole_folder
from audiotag.utils.locks import locked

GENERATED_NOTE = "This audio is generated. Its scores say nothing about real recordings."


def generator_version(module: str) -> str | None:
    """A digest of the module in this package that writes the corpus."""
    source = Path(__file__).with_name(f"{module}.py")
    return file_digest(source)[:8] if source.exists() else None


def generated_folder(name: str, write: Callable[[Path], None], root: str | None) -> Path:
    """The folder that `write` fills, made on first use and again when its source file changes."""
    if root is not None:
        raise UserError("Generated data is made in AUDIOTAG_CACHE and takes no data.root.")
    folder = cache_folder() / "generated" / f"{name}-{generator_version(name.partition('-')[0])}"
    if not folder.exists():
        with locked(folder.parent):
            if not folder.exists():
                console.print(f"Generating {folder}")
                with whole_folder(folder) as draft:
                    write(draft)
    return folder
