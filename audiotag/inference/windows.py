"""From audio to a stream of scored windows with their times. It needs no torch.

Prediction, timelines, evaluation, validation and testing all collect this one stream.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from audiotag.audio.sound import Sound, resampled
from audiotag.audio.waveforms import cut_windows, is_silent, not_stereo, to_mono
from audiotag.errors import UserError, print_note

Source = str | os.PathLike[str] | np.ndarray | Any  # or a tensor


class WindowForm(NamedTuple):
    """The audio that a model takes."""

    rate: int
    channels: int
    samples: int
    needs_stereo: bool


class Window(NamedTuple):
    start: float  # seconds
    end: float
    is_silent: bool
    values: np.ndarray  # first its samples, (channels, samples); then what a model makes of them


class Recording:
    """A waveform that already has the model's rate. Iterating gives its windows."""

    def __init__(self, source: Source, form: WindowForm, name: str = "") -> None:
        self.source, self.form, self.name = source, form, name
        self.notes: list[str] = []  # what was unusual about reading it
        self.fault: UserError | None = None  # what ended its windows early

    def __iter__(self) -> Iterator[Window]:
        rate, channels, length, _ = self.form
        try:
            for start, end, samples in cut_windows(self.blocks(), length, channels):
                yield Window(start / rate, end / rate, is_silent(samples), samples)
        except UserError as error:
            self.fault = UserError(str(error))  # without its traceback, which holds the file open

    def blocks(self) -> Iterable[np.ndarray]:
        return [np.asarray(self.source)]


class Reading(Recording):
    """A file or an array, which is brought to the model's rate and channels as it is read."""

    def __init__(self, source: Source, form: WindowForm, array_rate: int) -> None:
        super().__init__(source, form)
        self.array_rate = array_rate

    def blocks(self) -> Iterable[np.ndarray]:
        sound, form = self._open(), self.form
        self.name, self.notes = sound.name, sound.findings.notes
        if sound.channels == form.channels:
            return resampled(iter(sound), sound.rate, form.rate)
        if form.needs_stereo:
            raise UserError(not_stereo(sound.channels, sound.name))
        if form.channels == 2:
            note_lack_of_stereo()
        return resampled(map(to_mono, sound), sound.rate, form.rate)

    def _open(self) -> Sound:
        source = self.source
        if isinstance(source, str | os.PathLike):
            return Sound.open(Path(source).expanduser())
        array = source.detach().cpu() if hasattr(source, "detach") else source
        return Sound.of_array(np.asarray(array), self.array_rate)


@cache  # once is enough
def note_lack_of_stereo() -> None:
    print_note("audio that is not stereo is scored without spatial cues.")


def scored_windows(
    recordings: Iterable[Recording], score: Callable[[np.ndarray], np.ndarray], batch_size: int
) -> Iterator[Window | Recording]:
    """Each recording's windows with their scores, then the recording itself to mark its end.

    Short recordings share a batch, and a long one fills many.
    """
    waiting: list[Window | Recording] = []
    batch: list[np.ndarray] = []

    def flush() -> Iterator[Window | Recording]:
        results = iter(score(np.stack(batch)) if batch else ())
        for item in waiting:
            yield item._replace(values=next(results)) if isinstance(item, Window) else item
        waiting.clear()
        batch.clear()

    for recording in recordings:
        for window in recording:
            waiting.append(window)
            batch.append(window.values)
            if len(batch) == batch_size:
                yield from flush()
        waiting.append(recording)
        if not batch:
            yield from flush()
    yield from flush()


class ScoredRecording(NamedTuple):
    recording: Recording
    starts: np.ndarray  # (windows,), in seconds
    ends: np.ndarray
    is_silent: np.ndarray
    values: np.ndarray  # (windows, ...), in float32


def by_recording(stream: Iterable[Window | Recording]) -> Iterator[ScoredRecording]:
    # Growing buffers: small arrays that are kept between large batches would fragment the heap.
    facts, values, shape = bytearray(), bytearray(), ()
    for item in stream:
        if isinstance(item, Window):
            facts += np.array(item[:3], float).tobytes()
            values += item.values.astype(np.float32).tobytes()
            shape = item.values.shape
        else:
            starts, ends, silent = np.frombuffer(facts).reshape(-1, 3).T
            rows = np.frombuffer(values, np.float32).reshape(len(starts), *shape)
            yield ScoredRecording(item, starts, ends, silent > 0, rows)
            facts, values = bytearray(), bytearray()
