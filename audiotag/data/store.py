"""A corpus's decoded audio, kept in the cache for all runs on it.

A store holds each file's facts, a pack of fingerprints, and a pack of float32 samples for each rate
that was asked for. Its index is replaced whole, so readers need no lock, and an interrupted writer
loses only its latest work.
"""

import hashlib
import json
import os
import shutil
import statistics
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xxhash

from audiotag.audio.fingerprint import Fingerprint
from audiotag.audio.inspection import FileFacts, Inspector
from audiotag.audio.sound import Sound, resampled
from audiotag.audio.waveforms import to_mono
from audiotag.data.pack import CHUNK_BYTES, Pack, Slot
from audiotag.errors import UserError
from audiotag.utils.console import console, map_in_threads
from audiotag.utils.files import cache_folder, file_stamp, require_space, write_bytes
from audiotag.utils.locks import is_locked, locked

# Raise this when decoding, the facts or the fingerprint change, so that stores are recreated.
VERSION = 2
DECODING_LIBRARIES = ("av", "soundfile", "soxr")
FINGERPRINTS = "fingerprints"
SAVE_EVERY_SECONDS = 30
SPOOL_BYTES = 32 << 20  # a longer file is buffered on disk until it can be added
SIZED_FILES = 15  # this many files are opened to estimate the disk space for all
MOST_STALE_SHARE = 0.2  # a pack with a larger share of stale bytes is rewritten without them


class Form(NamedTuple):
    """The sample rate and channels in which waveforms are stored."""

    rate: int
    mono: bool = False

    @property
    def name(self) -> str:
        return f"{self.rate}-mono" if self.mono else str(self.rate)


class Index:
    """What a store holds. One that is damaged, or made by other decoders, counts as empty."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.corpus_folder: Path | None = None
        self.files: dict[str, tuple[str, FileFacts]] = {}  # by name, with the file's stamp
        self.packs: dict[str, Pack] = {}
        with suppress(FileNotFoundError):
            self._read((folder / "index").read_bytes())

    def _read(self, content: bytes) -> None:
        checksum, _, text = content.partition(b"\n")
        if checksum != _checksum(text):
            return
        stored = json.loads(text)
        self.corpus_folder = Path(stored["corpus_folder"])
        self.files = {name: (s, FileFacts(*row)) for name, (s, row) in stored["files"].items()}
        for name, (file, slots) in stored["packs"].items():
            with suppress(FileNotFoundError):
                known = {key: Slot(*slot) for key, slot in slots.items()}
                self.packs[name] = Pack.open(self.folder / file, known)

    def write(self) -> None:
        packs = {name: (pack.path.name, pack.slots) for name, pack in self.packs.items()}
        stored = {"corpus_folder": str(self.corpus_folder), "files": self.files, "packs": packs}
        text = json.dumps(stored).encode()
        write_bytes(self.folder / "index", _checksum(text) + b"\n" + text)

    def forget_changed_files(self) -> None:
        assert self.corpus_folder
        self.files = {
            name: known
            for name, known in self.files.items()
            if known[0] == file_stamp(self.corpus_folder / name)
        }

    def has_fingerprint(self, facts: FileFacts) -> bool:
        pack = self.packs.get(FINGERPRINTS)
        return pack is not None and facts.digest in pack.slots and pack.is_intact(facts.digest)

    def fingerprint(self, facts: FileFacts) -> Fingerprint:
        return Fingerprint.from_bytes(b"".join(self.packs[FINGERPRINTS].chunks(facts.digest)))

    def keys_in_use(self, pack: Pack) -> list[str]:
        digests = {facts.digest for _, facts in self.files.values()}
        return [key for key in pack.slots if key in digests]

    def bytes_in_use(self, pack: Pack) -> int:
        return sum(pack.slots[key].size for key in self.keys_in_use(pack))

    def drop_stale_items(self, most_stale_share: float) -> None:
        """Call with the lock held. A job on this machine can still read a pack that it has open."""
        for name, pack in self.packs.items():
            used = self.bytes_in_use(pack)
            has_room = used < shutil.disk_usage(self.folder).free
            if pack.size - used > most_stale_share * pack.size and has_room:
                self.packs[name] = pack.copy_of(self.keys_in_use(pack))
        self.write()
        for path in set(self.folder.glob("*.pack")) - {pack.path for pack in self.packs.values()}:
            path.unlink()


def _checksum(text: bytes) -> bytes:
    versions = [VERSION, *map(metadata.version, DECODING_LIBRARIES)]
    return xxhash.xxh3_64_hexdigest(str(versions).encode() + text).encode()


class Waveforms:
    """A store's samples in one form."""

    def __init__(self, pack: Pack, form: Form) -> None:
        self.pack, self.form = pack, form

    def shape(self, facts: FileFacts) -> tuple[int, int]:
        """(channels, samples)"""
        channels = 1 if self.form.mono else facts.channels
        return channels, self.pack.slots[facts.digest].size // 4 // channels

    def __getitem__(self, facts: FileFacts) -> np.ndarray:
        """(channels, samples), memory-mapped only while the array is in use."""
        offset, shape = self.pack.slots[facts.digest].offset, self.shape(facts)[::-1]
        return np.asarray(np.memmap(self.pack.file, np.float32, "r", offset, shape)).T


class Store:
    def __init__(self, corpus_folder: Path) -> None:
        self.corpus_folder = corpus_folder
        place = hashlib.sha256(os.fsencode(corpus_folder)).hexdigest()[:8]
        self.folder = cache_folder() / "stores" / f"{corpus_folder.name[:60]}-{place}"
        self.index = Index(self.folder)

    def add(
        self, paths: Iterable[Path], form: Form | None = None, verify: bool = False
    ) -> tuple[dict[Path, FileFacts], dict[Path, str]]:
        """Decodes files that are new or have changed. Returns the facts and the faults, by file.

        With a `form`, their samples are kept too. With `verify`, damaged samples are recreated.
        """
        names, faults = {path: self._name(path) for path in paths}, {}
        if self._outdated(names, form, verify):
            if not self.folder.exists():
                self._reuse_store_after_a_move(names)
            with locked(self.folder):
                self.index = Index(self.folder)  # another process may have done the work meanwhile
                self.index.corpus_folder = self.corpus_folder
                outdated = self._outdated(names, form, verify)
                faults = _Writer(self.index, form).add({path: names[path] for path in outdated})
        files = self.index.files
        return {path: files[name][1] for path, name in names.items() if path not in faults}, faults

    def waveforms(self, form: Form) -> Waveforms:
        return Waveforms(self.index.packs[form.name], form)

    def fingerprint(self, facts: FileFacts) -> Fingerprint:
        return self.index.fingerprint(facts)

    def _name(self, path: Path) -> str:
        """The path relative to the corpus's folder, which stays the same if the folder moves."""
        return str(path).removeprefix(f"{self.corpus_folder}{os.sep}")

    def _outdated(self, names: dict[Path, str], form: Form | None, verify: bool) -> list[Path]:
        checked = {FINGERPRINTS: True} | ({form.name: verify} if form else {})

        def holds(pack_name: str, digest: str) -> bool:
            pack = self.index.packs.get(pack_name)
            if pack and digest in pack.slots and checked[pack_name] and not pack.is_intact(digest):
                del pack.slots[digest]
            return bool(pack and digest in pack.slots)

        def is_current(path: Path) -> bool:
            if (known := self.index.files.get(names[path])) is None:
                return False
            is_held = [holds(pack_name, known[1].digest) for pack_name in checked]
            return all(is_held) and known[0] == file_stamp(path)

        return [path for path in names if not is_current(path)]

    def _reuse_store_after_a_move(self, names: dict[Path, str]) -> None:
        """Reuses the store of a folder that is gone, if this folder has most of its files."""
        ours = {(path.name, file_stamp(path).partition(" ")[0]) for path in names}
        for folder in self.folder.parent.glob("*/"):
            other = Index(folder)
            if other.corpus_folder and not other.corpus_folder.exists() and not is_locked(folder):
                theirs = {(Path(n).name, s.partition(" ")[0]) for n, (s, _) in other.files.items()}
                if 2 * len(ours & theirs) > len(theirs):
                    with suppress(OSError):  # another job was quicker
                        folder.rename(self.folder)
                    return


class _Stopped(Exception):
    """The user has interrupted the work."""


class _Writer:
    """Adds files to a store from several threads. The store must be locked."""

    def __init__(self, index: Index, form: Form | None) -> None:
        self.index, self.form, self.folder = index, form, index.folder
        for name in (FINGERPRINTS, *([form.name] if form else [])):
            if name not in index.packs:
                index.packs[name] = Pack.create(self.folder, name)
        self.lock, self.stop = threading.Lock(), threading.Event()
        self.saved_at = time.monotonic()

    def add(self, names: dict[Path, str]) -> dict[Path, str]:
        """Returns the fault of each file that cannot be read."""
        index, paths = self.index, list(names)
        index.forget_changed_files()
        if self.form and (needed := _estimated_bytes(paths, self.form)):
            pack = index.packs[self.form.name]
            # Files that were only touched or renamed reuse their old samples, which look stale.
            stale = pack.size - index.bytes_in_use(pack)
            require_space(self.folder, needed - stale, "The decoded audio")
            console.print(f"Decoding {len(paths)} file(s) into {self.folder}")
        try:
            faults = map_in_threads(
                lambda path: self._add(path, names[path]), paths, "Reading", self.stop
            )
        finally:
            index.write()
        index.drop_stale_items(MOST_STALE_SHARE)
        return {path: fault for path, fault in faults.items() if fault}

    def _add(self, path: Path, name: str) -> str | None:
        stamp = file_stamp(path)
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES, dir=str(self.folder)) as spool:
            try:
                inspector = Inspector(Sound.open(path))
                blocks = self._until_stopped(inspector)
                if self.form:
                    blocks = map(to_mono, blocks) if self.form.mono else blocks
                    blocks = resampled(blocks, inspector.sound.rate, self.form.rate)
                for block in blocks:
                    if self.form:
                        spool.write(np.ascontiguousarray(block.T).data)
            except UserError as error:
                return str(error)
            facts, size = inspector.facts(), spool.tell()
            fingerprint = inspector.fingerprinter.finish().to_bytes()
            spool.seek(0)
            with self.lock:
                self._keep(FINGERPRINTS, facts.digest, [fingerprint])
                if self.form:
                    require_space(self.folder, size, "The decoded audio")
                    chunks = self._until_stopped(iter(lambda: spool.read(CHUNK_BYTES), b""))
                    self._keep(self.form.name, facts.digest, chunks)
                self.index.files[name] = stamp, facts
                if time.monotonic() - self.saved_at > SAVE_EVERY_SECONDS:
                    self.index.write()
                    self.saved_at = time.monotonic()
        return None

    def _keep(self, pack_name: str, digest: str, chunks: Iterable[bytes]) -> None:
        pack = self.index.packs[pack_name]
        if digest not in pack.slots:  # a file that was only touched or copied takes no more space
            pack.append(digest, chunks)

    def _until_stopped[Item](self, items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if self.stop.is_set():
                raise _Stopped
            yield item


def _estimated_bytes(paths: Sequence[Path], form: Form) -> int:
    """The decoded size of all files, estimated from how much a few of them grow in decoding."""
    growths, total = [], 0
    for number, path in enumerate(paths):
        with suppress(UserError, OSError):
            total += (size := path.stat().st_size)
            if number % (1 + len(paths) // SIZED_FILES) == 0:
                sound = Sound.open(path)
                samples = sound.findings.stated_samples * form.rate / sound.rate
                growths.append(4 * samples * (1 if form.mono else sound.channels) / size)
    return round(total * statistics.median_low(growths or [0]))
