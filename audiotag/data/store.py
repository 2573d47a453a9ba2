"""Decoded, resampled audio that all runs on a corpus share.

A store is one file of float32 samples, only ever appended to, and an index that is replaced
whole. So readers need no lock, and an interrupted writer loses only its latest work.
"""

import hashlib
import json
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from audiotag.audio.sound import FFMPEG_SUFFIXES, AudioDigest, Sound, resampled
from audiotag.audio.waveforms import to_mono
from audiotag.console import console, map_in_threads
from audiotag.errors import UserError
from audiotag.files import cache_folder, write_text
from audiotag.locks import locked, require_lock

SAVE_EVERY_SECONDS = 30
SPOOL_BYTES = 32 << 20  # a longer file waits for its turn on disk


class Entry(NamedTuple):
    stamp: str  # the source file's size and times when it was decoded
    digest: str  # of the audio before resampling
    offset: int  # bytes
    channels: int
    samples: int
    channels_differ: bool

    @property
    def end(self) -> int:
        return self.offset + 4 * self.channels * self.samples


class WaveformStore:
    def __init__(self, corpus_folder: Path, sample_rate: int, mono: bool = False) -> None:
        place = hashlib.sha256(os.fsencode(corpus_folder)).hexdigest()[:8]
        name = f"{corpus_folder.name[:60]}-{place}-{sample_rate}{'-mono' * mono}"
        self.folder = cache_folder() / "stores" / name
        self.sample_rate, self.mono = sample_rate, mono
        self._samples_path = self.folder / "samples.f32"
        self._index_path = self.folder / "index.json"

    def add(self, paths: Sequence[Path]) -> tuple[dict[Path, Entry], dict[Path, str]]:
        """Decodes files that are new or have changed. Gives each its entry, or else its fault."""
        index, faults = self._read_index(), {}
        if _outdated(paths, index):
            with locked(self.folder):
                index = self._read_index()  # another process may have done the work meanwhile
                if outdated := _outdated(paths, index):
                    faults = self._decode(outdated, index)
        return {path: index[str(path)] for path in paths if path not in faults}, faults

    def waveform(self, entry: Entry) -> np.ndarray:
        """(channels, samples), mapped for as long as it is in use and no longer."""
        shape = (entry.samples, entry.channels)
        return np.asarray(np.memmap(self._samples_path, np.float32, "r", entry.offset, shape)).T

    def _read_index(self) -> dict[str, Entry]:
        try:
            rows = json.loads(self._index_path.read_bytes())
            size = self._samples_path.stat().st_size
        except (FileNotFoundError, ValueError):  # not made yet, or partly cleared away
            return {}
        entries = {path: Entry(*row) for path, row in rows.items()}
        return {path: entry for path, entry in entries.items() if entry.end <= size}

    def _decode(self, paths: list[Path], index: dict[str, Entry]) -> dict[Path, str]:
        console.print(f"Decoding {len(paths)} file(s) into {self.folder}")
        # Entries of lost samples must go before new samples take their place.
        write_text(self._index_path, json.dumps(index))
        with self._samples_path.open("ab") as file:
            writer = _Writer(file, index, self._index_path, self.sample_rate, self.mono)
            try:
                outcomes = map_in_threads(writer.add, paths, "Decoding")
            finally:
                writer.save()
        return {path: fault for path, fault in outcomes.items() if fault}


class _Writer:
    """Appends files to a store from several threads."""

    def __init__(
        self,
        file: BinaryIO,
        index: dict[str, Entry],
        index_path: Path,
        sample_rate: int,
        mono: bool,
    ) -> None:
        self.file, self.index, self.index_path = file, index, index_path
        self.sample_rate, self.mono = sample_rate, mono
        self.by_digest = {entry.digest: entry for entry in index.values()}
        self.lock = threading.Lock()
        self.saved_at = time.monotonic()

    def add(self, path: Path) -> str | None:
        """Returns what is wrong with the file, if anything."""
        stamp, folder = _stamp(path), self.index_path.parent
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES, dir=str(folder)) as spool:
            try:
                sound = Sound.open(path)
                digest = AudioDigest(sound)
                blocks = map(to_mono, digest) if self.mono else iter(digest)
                for block in resampled(blocks, sound.rate, self.sample_rate):
                    spool.write(np.ascontiguousarray(block.T).tobytes())
            except UserError as error:
                return str(error)
            size, channels = spool.tell(), 1 if self.mono else sound.channels
            spool.seek(0)
            with self.lock:
                # A file that was only touched or copied takes no more room.
                if digest.value not in self.by_digest:
                    require_lock(folder)
                    shutil.copyfileobj(spool, self.file, SPOOL_BYTES)
                    self.file.flush()
                    # Asked afterwards, since a writer that has lost its lock may have appended.
                    place = (self.file.tell() - size, channels, size // 4 // channels)
                    entry = Entry(stamp, digest.value, *place, digest.channels_differ)
                    self.by_digest[digest.value] = entry
                self.index[str(path)] = self.by_digest[digest.value]._replace(stamp=stamp)
                if time.monotonic() - self.saved_at > SAVE_EVERY_SECONDS:
                    self.save()
        return None

    def save(self) -> None:
        os.fsync(self.file.fileno())
        write_text(self.index_path, json.dumps(self.index))
        self.saved_at = time.monotonic()


def _stamp(path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return "unreadable"
    # Copying tools can keep the modification time, but not the change time.
    decoder = " ffmpeg" * (path.suffix.lower() in FFMPEG_SUFFIXES)
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}{decoder}"


def _outdated(paths: Sequence[Path], index: dict[str, Entry]) -> list[Path]:
    return [
        path
        for path in dict.fromkeys(paths)
        if str(path) not in index or index[str(path)].stamp != _stamp(path)
    ]
