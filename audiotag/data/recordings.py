"""Clips joined to their audio in the store."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from audiotag.audio.waveforms import clip_starts, require_stereo
from audiotag.data.clips import Clip
from audiotag.data.store import Entry, WaveformStore
from audiotag.errors import UserError, listing

OVERHANG_SECONDS = 0.1  # a rounded end time may lie this far past the end of its file
MAX_LISTED = 200


class Recordings:
    """A sequence of waveforms, each (channels, samples)."""

    def __init__(
        self, clips: Sequence[Clip], store: WaveformStore, known: Mapping[Path, Entry]
    ) -> None:
        self.clips, self.store = clips, store
        self.entries = [known[clip.path] for clip in clips]
        self.spans = [
            _span(clip, entry.samples, store.sample_rate)
            for clip, entry in zip(clips, self.entries, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> np.ndarray:
        span = self.spans[index]
        return self.store.waveform(self.entries[index])[:, span.start : span.stop]

    def clip_starts(self, clip_samples: int) -> list[list[int]]:
        return [clip_starts(len(span), clip_samples) for span in self.spans]

    @property
    def seconds(self) -> list[float]:
        return [len(span) / self.store.sample_rate for span in self.spans]


def _span(clip: Clip, samples: int, rate: int) -> range:
    if clip.start is None or clip.end is None:
        return range(samples)
    start = min(round(clip.start * rate), samples - 1)
    return range(start, min(max(round(clip.end * rate), start + 1), samples))


def decode(
    clips: Sequence[Clip], store: WaveformStore, needs_stereo: bool
) -> tuple[dict[Path, Entry], dict[Clip, str]]:
    """The entries of the files that can be read, and the fault of each clip that is of no use."""
    entries, unreadable = store.add([clip.path for clip in clips])
    faults = {}
    for clip in clips:
        try:
            if clip.path in unreadable:
                raise UserError(unreadable[clip.path])
            require_within(clip, entries[clip.path].samples / store.sample_rate)
            if needs_stereo:
                require_stereo(entries[clip.path].channels, str(clip.path))
        except UserError as error:
            faults[clip] = str(error)
    return entries, faults


def require_within(clip: Clip, seconds: float) -> None:
    if clip.start is None or clip.end is None:
        return
    if clip.start >= seconds or clip.end > seconds + OVERHANG_SECONDS:
        raise UserError(
            f"{clip.path}: lasts {seconds:.2f} s, so it has no part from {clip.start:g} to "
            f"{clip.end:g} s"
        )


def describe_faults(faults: Mapping[Clip, str]) -> str:
    lines = list(dict.fromkeys(faults.values()))
    return f"{len(lines)} audio file(s) cannot be used:{listing(lines, MAX_LISTED)}"
