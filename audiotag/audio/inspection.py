"""What reading a file from end to end shows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from audiotag.audio.sound import AudioDigest, Sound
from audiotag.errors import UserError

SILENT_PEAK = 1e-4  # -80 dB, or three steps of 16-bit audio
FULL_SCALE = 0.999
CLIPPED_SHARE = 0.001


class FileFacts(NamedTuple):
    rate: int
    channels: int
    seconds: float
    digest: str
    is_silent: bool
    is_clipped: bool
    channels_differ: bool


def inspect_file(path: Path) -> FileFacts | UserError:
    peak, at_full_scale = 0.0, 0
    try:
        sound = Sound.open(path)
        digest = AudioDigest(sound)
        for block in digest:
            levels = np.abs(block)
            peak = max(peak, levels.max())
            at_full_scale += int(np.count_nonzero(levels >= FULL_SCALE))
    except UserError as error:
        return error
    is_clipped = at_full_scale > max(2, CLIPPED_SHARE * sound.samples * sound.channels)
    shape = sound.rate, sound.channels, sound.samples / sound.rate
    return FileFacts(*shape, digest.value, peak < SILENT_PEAK, is_clipped, digest.channels_differ)
