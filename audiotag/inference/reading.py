"""A file or an array, brought to a model's rate and channels as it is read."""

import os
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from torch import Tensor

from audiotag.audio.sound import Sound, resampled
from audiotag.audio.waveforms import cut_windows, is_silent, not_stereo, to_mono, window_starts
from audiotag.errors import UserError, print_note
from audiotag.features.front_end import FrontEnd

Source = str | os.PathLike[str] | np.ndarray | Tensor


@cache  # once is enough
def note_lack_of_stereo() -> None:
    print_note("audio that is not stereo is scored without spatial cues.")


class Reading:
    """Iterates over the source's clips. A fault ends them, and is kept in `fault`."""

    def __init__(
        self, source: Source, array_rate: int, front_end: FrontEnd, needs_stereo: bool
    ) -> None:
        self.needs_stereo = needs_stereo
        self.source, self.array_rate, self.front_end = source, array_rate, front_end
        self.name, self.samples = "", 0
        self.is_silent: list[bool] = []  # of each clip
        self.notes: list[str] = []
        self.fault: UserError | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        front_end = self.front_end
        try:
            for clip in cut_windows(self._blocks(), front_end.window_samples, front_end.channels):
                self.is_silent.append(is_silent(clip))
                yield clip
        except UserError as error:
            self.fault = UserError(str(error))  # without its traceback, which holds the file open

    def times(self) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's start and end in seconds, once all have been read."""
        length, rate = self.front_end.window_samples, self.front_end.sample_rate
        starts = np.array(window_starts(self.samples, length))
        return starts / rate, np.minimum(starts + length, self.samples) / rate

    def _blocks(self) -> Iterator[np.ndarray]:
        sound = self._open()
        self.name, self.notes = sound.name, sound.findings.notes
        if self.needs_stereo and sound.channels != 2:
            raise UserError(not_stereo(sound.channels, sound.name))
        fits = sound.channels == self.front_end.channels
        if self.front_end.channels == 2 and not fits:
            note_lack_of_stereo()
        mixed = iter(sound) if fits else map(to_mono, sound)
        for block in resampled(mixed, sound.rate, self.front_end.sample_rate):
            self.samples += block.shape[1]
            yield block

    def _open(self) -> Sound:
        source = self.source
        if isinstance(source, str | os.PathLike):
            return Sound.open(Path(source).expanduser())
        array = source.numpy(force=True) if isinstance(source, Tensor) else np.asarray(source)
        return Sound.of_array(array, self.array_rate)
