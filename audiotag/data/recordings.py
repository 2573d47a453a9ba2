"""Clips joined to their audio in the store."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiotag.audio.inspection import FileFacts
from audiotag.audio.waveforms import not_stereo, window_starts
from audiotag.data.clips import Clip
from audiotag.data.store import Form, Store, Waveforms
from audiotag.errors import listing, some

OVERHANG_SECONDS = 0.1  # a rounded end time may lie this far past the end of its file
MAX_LISTED = 200


class Recordings:
    """A sequence of waveforms, each (channels, samples)."""

    def __init__(
        self, clips: Sequence[Clip], waveforms: Waveforms, facts: Mapping[Path, FileFacts]
    ) -> None:
        self.clips, self.waveforms, self.rate = clips, waveforms, waveforms.form.rate
        self.facts = [facts[clip.path] for clip in clips]
        self.spans = [
            _span(clip, waveforms.shape(of_file)[1], self.rate)
            for clip, of_file in zip(clips, self.facts, strict=True)
        ]

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> np.ndarray:
        span = self.spans[index]
        return self.waveforms[self.facts[index]][:, span.start : span.stop]

    def window_starts(self, window_samples: int) -> list[list[int]]:
        return [window_starts(len(span), window_samples) for span in self.spans]

    @property
    def seconds(self) -> list[float]:
        return [len(span) / self.rate for span in self.spans]


def _span(clip: Clip, samples: int, rate: int) -> range:
    if clip.start is None or clip.end is None:
        return range(samples)
    start = min(round(clip.start * rate), samples - 1)
    return range(start, min(max(round(clip.end * rate), start + 1), samples))


class Decoded(NamedTuple):
    facts: dict[Path, FileFacts]  # for each file that can be read
    faults: dict[Clip, str]  # for each clip that cannot be used

    def seconds(self, clip: Clip) -> float:
        return (clip.end or self.facts[clip.path].seconds) - (clip.start or 0)

    def notes(self) -> list[str]:
        unusual = [f"{path.name} {facts.note}" for path, facts in self.facts.items() if facts.note]
        return [f"{some(unusual, 3, '. ')}."] if unusual else []


def decode(clips: Sequence[Clip], store: Store, form: Form | None, verify: bool = False) -> Decoded:
    facts, unreadable = store.add((clip.path for clip in clips), form, verify)
    faults = {}
    for clip in clips:
        if clip.path not in facts:
            faults[clip] = unreadable[clip.path]
        elif not lies_within(clip.start, clip.end, seconds := facts[clip.path].seconds):
            faults[clip] = (
                f"{clip.path}: lasts {seconds:.2f} s, so it has no part from {clip.start:g} to "
                f"{clip.end:g} s"
            )
    return Decoded(facts, faults)


def lies_within(start: float | None, end: float | None, seconds: float) -> bool:
    return start is None or end is None or (start < seconds and end <= seconds + OVERHANG_SECONDS)


def lack_of_stereo(clips: Sequence[Clip], facts: Mapping[Path, FileFacts]) -> dict[Clip, str]:
    """The fault of each clip that spatial features cannot use."""
    return {
        clip: not_stereo(facts[clip.path].channels, str(clip.path))
        for clip in clips
        if clip.path in facts and facts[clip.path].channels != 2
    }


def as_reason(fault: str, path: Path) -> str:
    """The fault without the file's path, so that the account can group files by their fault."""
    return f"unusable, {fault.removeprefix(f'{path}: ')}"


def describe_faults(faults: Iterable[str]) -> str:
    lines = list(dict.fromkeys(faults))
    return f"{len(lines)} audio file(s) cannot be used:{listing(lines, MAX_LISTED)}"
