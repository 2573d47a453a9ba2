"""What the cache holds, and which of it is stale: no job can use it again."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from audiotag.corpora.demo.generated import generator_version
from audiotag.data.store import Index
from audiotag.runs.identity import embedding_version
from audiotag.runs.output_guard import LEDGER, read_ledger_entry
from audiotag.utils.locks import is_locked, locked

# A folder with any other file is never deleted, since AUDIOTAG_CACHE may hold the user's own files.
STORE_FILES = ("*.pack", "index", "index.json", "samples.f32", ".*")


class Item(NamedTuple):
    path: Path
    holds: str
    stale_bytes: int = 0
    why_stale: str = ""
    prune: Callable[[], None] = lambda: None


def list_items(cache: Path) -> Iterator[Item]:
    kinds = {
        "stores": _store,
        "downloads": _download,
        "generated": _generated,
        "embeddings": _embeddings,
    }
    for path in sorted(cache.glob("*")):
        if path.name in kinds:
            yield from map(kinds[path.name], sorted(p for p in path.glob("*") if p.is_dir()))
        elif path.name == "pretrained":
            yield Item(path, "YAMNet's weights")
        elif path.name == LEDGER:
            yield _ledger(path)
        else:
            yield Item(path, "not audiotag's")


def size_of(path: Path) -> int:
    files = [Path(place, name) for place, _, names in os.walk(path) for name in names] or [path]
    sizes = []
    for file in files:
        with suppress(OSError):  # a job has just removed it
            sizes.append(0 if file.is_dir() else file.lstat().st_size)
    return sum(sizes)


def _all_stale(folder: Path, holds: str, why: str) -> Item:
    return Item(
        folder, holds, size_of(folder), why, partial(shutil.rmtree, folder, ignore_errors=True)
    )


def _store(folder: Path) -> Item:
    if is_locked(folder):
        return Item(folder, "decoded audio, being written")
    if not all(any(map(file.match, STORE_FILES)) for file in folder.iterdir()):
        return Item(folder, "not audiotag's")
    index = Index(folder)
    if index.corpus_folder is None:
        return _all_stale(folder, "decoded audio", "damaged, or from another version")
    holds = f"{len(index.files):,} decoded file(s) of {index.corpus_folder}"
    index.forget_changed_files()
    if not index.files:
        return _all_stale(folder, holds, "its files are gone or have changed")
    on_disk = sum(map(size_of, folder.glob("*.pack")))
    stale = on_disk - sum(map(index.bytes_in_use, index.packs.values()))

    def prune() -> None:
        with locked(folder):
            current = Index(folder)
            current.forget_changed_files()
            current.drop_stale_items(most_stale_share=0)

    return Item(folder, holds, stale, "some files are gone or have changed" if stale else "", prune)


def _download(folder: Path) -> Item:
    return Item(
        folder, "an unfinished download" if any(folder.glob("*.part")) else "a downloaded corpus"
    )


def _generated(folder: Path) -> Item:
    name, holds = folder.name.removeprefix("."), "generated audio"
    if not name.startswith("demo_") or is_locked(folder.parent):
        return Item(folder, holds)
    if folder.name.endswith(f"-{generator_version(name.partition('-')[0])}"):
        return Item(folder, holds)
    return _all_stale(folder, holds, "unfinished, or from another version")


def _embeddings(folder: Path) -> Item:
    holds = "a pretrained encoder's embeddings"
    is_ours = set(folder.name) <= set("0123456789abcdef-")
    if folder.name.startswith(embedding_version()) or not is_ours:
        return Item(folder, holds)
    return _all_stale(folder, holds, "from another version")


def _ledger(folder: Path) -> Item:
    entries = {path: entry for path in folder.iterdir() if (entry := read_ledger_entry(path))}
    stale = [path for path, (output, *_) in entries.items() if not os.path.lexists(output)]

    def prune() -> None:
        for path in stale:
            path.unlink(missing_ok=True)

    holds = f"digests of {len(entries):,} file(s) that commands wrote"
    return Item(folder, holds, sum(map(size_of, stale)), "some are gone" if stale else "", prune)
