"""Keeps `predict`'s scores as it goes, so that the same command can finish after an interruption.

Files are scored in chunks whose bounds depend only on the files. A resumed command therefore makes
the same batches, and its scores are the same to the last digit.
"""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import xxhash

from audiotag.errors import UserError
from audiotag.inference.model import Model
from audiotag.inference.timeline import Timeline
from audiotag.runs.identity import digest
from audiotag.utils.files import file_stamp, write_bytes

MEAN_CHUNK_FILES, CHUNK_BYTES = 48, 16 << 20
BY_WINDOW = ("starts", "ends", "scores", "embeddings", "is_silent")
BY_RECORDING = ("pooled", "pooled_without_silence")

Result = Timeline | UserError


class Journal:
    def __init__(self, folder: Path, tagger: Model, model_version: str, embed: bool) -> None:
        """`model_version` identifies all that affects the scores, except the input files."""
        self.folder, self.tagger, self.embed = folder, tagger, embed
        self.version = [model_version, embed]
        self.recalled = 0  # files that did not have to be scored again

    def results(self, files: Sequence[Path]) -> Iterator[Result]:
        for chunk in _chunks(files):
            stamps = [(str(file), file_stamp(file)) for file in chunk]
            path = self.folder / f"{digest([self.version, stamps])[:32]}.npz"
            results: Sequence[Result] = self._read(path)
            self.recalled += len(results)
            if not results:
                results = list(self.tagger.timelines(chunk, embed=self.embed))
                with suppress(OSError):  # a full disk shows when the outputs are written
                    _write(path, results)
            yield from results

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def _read(self, path: Path) -> list[Result]:
        """Nothing if the chunk was not kept, or is damaged."""
        try:
            with np.load(path) as kept:
                about = json.loads(kept["about"].tobytes())
                bounds = np.cumsum([count for *_, count in about if count])[:-1]
                arrays = [np.split(kept[name], bounds) for name in BY_WINDOW]
                values = zip(*arrays, *(kept[name] for name in BY_RECORDING), strict=True)
        except (OSError, ValueError, EOFError, KeyError, zipfile.BadZipFile):
            return []
        task, thresholds = self.tagger.task, self.tagger.thresholds
        return [
            Timeline(text, task, thresholds, tuple(notes), *next(values))
            if count
            else UserError(text)
            for text, notes, count in about
        ]


def _write(path: Path, results: Sequence[Result]) -> None:
    if timelines := [result for result in results if isinstance(result, Timeline)]:
        about = [
            (r.file, r.notes, len(r.starts)) if isinstance(r, Timeline) else (str(r), (), 0)
            for r in results
        ]
        arrays = {name: np.concatenate([getattr(t, name) for t in timelines]) for name in BY_WINDOW}
        arrays |= {name: np.stack([getattr(t, name) for t in timelines]) for name in BY_RECORDING}
        buffer = io.BytesIO()
        arrays["about"] = np.frombuffer(json.dumps(about).encode(), np.uint8)
        np.savez(buffer, allow_pickle=False, **arrays)
        write_bytes(path, buffer.getvalue())


def _chunks(files: Sequence[Path]) -> Iterator[list[Path]]:
    """A name decides where a chunk ends, so a new file changes only its own chunk."""
    chunk, size = [], 0
    for file in files:
        chunk.append(file)
        with suppress(OSError):
            size += file.stat().st_size
        if size >= CHUNK_BYTES or xxhash.xxh32_intdigest(os.fsencode(file)) % MEAN_CHUNK_FILES == 0:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
