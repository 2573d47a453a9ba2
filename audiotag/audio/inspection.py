"""Facts about a file that are found by reading all of it, such as silence and clipping."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from audiotag.audio.fingerprint import Fingerprinter
from audiotag.audio.sound import Sound
from audiotag.audio.spectrum import bandwidth

SILENT_PEAK = 1e-4  # -80 dB, or three steps of 16-bit audio
FULL_SCALE = 0.999
CLIPPED_SHARE = 0.001


class FileFacts(NamedTuple):
    digest: str  # a hash of its samples
    rate: int
    channels: int
    seconds: float
    bandwidth: int  # Hz
    is_silent: bool
    is_clipped: bool
    channels_differ: bool
    is_incomplete: bool
    note: str  # what was unusual about reading it, if anything


class Inspector:
    """Yields a sound's blocks unchanged, and computes its facts and fingerprint from them."""

    def __init__(self, sound: Sound) -> None:
        self.sound, self.fingerprinter = sound, Fingerprinter(sound.rate)
        shape = (sound.channels, sound.findings.stated_samples)
        self.hasher = hashlib.sha256(f"{sound.rate} {shape}".encode())
        self.peak, self.at_full_scale, self.bandwidth = 0.0, 0, 0
        self.channels_differ = False

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.sound:
            self.hasher.update(np.ascontiguousarray(block.T).data)
            self.fingerprinter.add(block)
            if len(block) > 1 and not self.channels_differ:
                self.channels_differ = not np.array_equal(block[0], block[-1])
            peak = max(block.max(), -block.min())
            if peak >= FULL_SCALE:
                self.at_full_scale += int(np.count_nonzero(np.abs(block) >= FULL_SCALE))
            if peak > max(2 * self.peak, SILENT_PEAK):  # a loud block shows the bandwidth best
                self.bandwidth = bandwidth(block[0], self.sound.rate)
            self.peak = max(self.peak, float(peak))
            yield block

    def facts(self) -> FileFacts:
        sound = self.sound
        return FileFacts(
            digest=self.hasher.hexdigest()[:32],
            rate=sound.rate,
            channels=sound.channels,
            seconds=sound.samples / sound.rate,
            bandwidth=self.bandwidth or sound.rate // 2,
            is_silent=self.peak < SILENT_PEAK,
            is_clipped=self.at_full_scale > max(2, CLIPPED_SHARE * sound.samples * sound.channels),
            channels_differ=self.channels_differ,
            is_incomplete=sound.findings.is_incomplete,
            note="; ".join(sound.findings.notes),
        )
