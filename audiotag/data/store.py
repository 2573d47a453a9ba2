"""Decoded, resampled audio that all runs on a corpus share.

A store is one file of float32 samples, only ever appended to, and an index that is replaced
whole. So readers need no lock, and an interrupted writer loses only its latest work.
"""

import hashlib
import json
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from audiotag import audio
from audiotag.console import console, track
from audiotag.errors import UserError, listing
from audiotag.files import cache_folder, write_text
from audiotag.locks import locked, require_lock

SAVE_EVERY_SECONDS = 30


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

    def add(self, paths: Sequence[Path]) -> list[Entry]:
        """An entry for each file, decoding those that are new or have changed."""
        index = self._read_index()
        if _outdated(paths, index):
            with locked(self.folder):
                index = self._read_index()  # another process may have done the work meanwhile
                if outdated := _outdated(paths, index):
                    self._decode(outdated, index)
        return [index[str(path)] for path in paths]

    def waveform(self, entry: Entry) -> np.ndarray:
        """(channels, samples), mapped for as long as it is in use and no longer."""
        shape = (entry.samples, entry.channels)
        return np.asarray(np.memmap(self._samples_path, np.float32, "r", entry.offset, shape)).T

    def _convert(self, source: np.ndarray, rate: int) -> np.ndarray:
        waveform = audio.resample(source, rate, self.sample_rate)
        return audio.excerpt(waveform, 0, waveform.shape[1], 1) if self.mono else waveform

    def _read_index(self) -> dict[str, Entry]:
        try:
            rows = json.loads(self._index_path.read_bytes())
            size = self._samples_path.stat().st_size
        except (FileNotFoundError, ValueError):  # not made yet, or partly cleared away
            return {}
        entries = {path: Entry(*row) for path, row in rows.items()}
        return {path: entry for path, entry in entries.items() if entry.end <= size}

    def _decode(self, paths: list[Path], index: dict[str, Entry]) -> None:
        console.print(f"Decoding {len(paths)} file(s) into {self.folder}")
        # Entries of lost samples must go before new samples take their place.
        write_text(self._index_path, json.dumps(index))
        with self._samples_path.open("ab") as file:
            writer = _Writer(file, index, self._index_path, self._convert)
            pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
            try:
                outcomes = track(pool.map(writer.add, paths), "Decoding", len(paths))
                problems = [problem for problem in outcomes if problem]
            finally:
                pool.shutdown(cancel_futures=True)
                writer.save()
        if problems:
            raise UserError(
                f"{len(problems)} audio file(s) cannot be used:{listing(problems)}\n"
                "Restore them, then run the same command again."
            )


class _Writer:
    """Appends files to a store from several threads."""

    def __init__(
        self,
        file: BinaryIO,
        index: dict[str, Entry],
        index_path: Path,
        convert: Callable[[np.ndarray, int], np.ndarray],
    ) -> None:
        self.file, self.index, self.index_path, self.convert = file, index, index_path, convert
        self.by_digest = {entry.digest: entry for entry in index.values()}
        self.lock = threading.Lock()
        self.saved_at = time.monotonic()

    def add(self, path: Path) -> str | None:
        """Returns what is wrong with the file, if anything."""
        stamp = _stamp(path)
        try:
            source, rate = audio.read(path)
        except UserError as error:
            return str(error)
        hasher = hashlib.sha256(f"{rate} {source.shape}".encode())
        hasher.update(np.ascontiguousarray(source.T).data)
        digest = hasher.hexdigest()[:32]
        channels_differ = not np.array_equal(source[0], source[-1])
        waveform = self.convert(source, rate)
        channels, samples = waveform.shape
        with self.lock:
            # A file that was only touched or copied takes no more room.
            if digest not in self.by_digest:
                require_lock(self.index_path.parent)
                self.file.write(np.ascontiguousarray(waveform.T).data)
                self.file.flush()
                # Asked afterwards, since a writer that has lost its lock may have appended too.
                offset = self.file.tell() - waveform.nbytes
                self.by_digest[digest] = Entry(
                    stamp, digest, offset, channels, samples, channels_differ
                )
            self.index[str(path)] = self.by_digest[digest]._replace(stamp=stamp)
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
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _outdated(paths: Sequence[Path], index: dict[str, Entry]) -> list[Path]:
    return [
        path
        for path in dict.fromkeys(paths)
        if str(path) not in index or index[str(path)].stamp != _stamp(path)
    ]
