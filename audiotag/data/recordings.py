"""Clips joined to their audio in the store."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from audiotag import audio
from audiotag.data.clips import Clip
from audiotag.data.store import Entry, WaveformStore
from audiotag.errors import UserError, listing


class Recordings:
    """A sequence of waveforms, each (channels, samples)."""

    def __init__(
        self, clips: Sequence[Clip], store: WaveformStore, known: Mapping[Path, Entry]
    ) -> None:
        self.clips, self.store = clips, store
        self.entries = [known[clip.path] for clip in clips]

    def __len__(self) -> int:
        return len(self.clips)

    def __getitem__(self, index: int) -> np.ndarray:
        return self.store.waveform(self.entries[index])

    def require_stereo(self) -> None:
        problems = []
        for clip, entry in zip(self.clips, self.entries, strict=True):
            try:
                audio.require_stereo(entry.channels, str(clip.path))
            except UserError as error:
                problems.append(str(error))
        remedy = "Use spatial=none for this audio."
        if problems:
            raise UserError(f"{len(problems)} file(s) are not stereo:{listing(problems)}\n{remedy}")
        if not any(entry.channels_differ for entry in self.entries):
            raise UserError(
                "Left and right are the same in every file, so the audio is mono, but spatial "
                f"features need stereo audio. {remedy}"
            )
