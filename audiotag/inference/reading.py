"""A file or an array, brought to a model's rate and channels as it is read."""

import os
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
from torch import Tensor

from audiotag.audio.sound import Sound, resampled
from audiotag.audio.waveforms import clip_starts, cut_clips, require_stereo, to_mono
from audiotag.errors import UserError
from audiotag.features.front_end import FrontEnd

Source = str | os.PathLike[str] | np.ndarray | Tensor


@cache  # once is enough
def note_lack_of_stereo() -> None:
    print("Note: audio that is not stereo is scored without spatial cues.", file=sys.stderr)


class Reading:
    """Iterates over the source's clips. A fault ends them, and is kept in `fault`."""

    def __init__(
        self, source: Source, array_rate: int, front_end: FrontEnd, needs_stereo: bool
    ) -> None:
        self.needs_stereo = needs_stereo
        self.source, self.array_rate, self.front_end = source, array_rate, front_end
        self.name, self.samples = "", 0
        self.fault: UserError | None = None

    def __iter__(self) -> Iterator[np.ndarray]:
        front_end = self.front_end
        try:
            yield from cut_clips(self._blocks(), front_end.clip_samples, front_end.channels)
        except UserError as error:
            self.fault = error

    def times(self) -> tuple[np.ndarray, np.ndarray]:
        """Each clip's start and end in seconds, once all have been read."""
        length, rate = self.front_end.clip_samples, self.front_end.sample_rate
        starts = np.array(clip_starts(self.samples, length))
        return starts / rate, np.minimum(starts + length, self.samples) / rate

    def _blocks(self) -> Iterator[np.ndarray]:
        sound = self._open()
        self.name = sound.name
        if self.needs_stereo:
            require_stereo(sound.channels, sound.name)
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
