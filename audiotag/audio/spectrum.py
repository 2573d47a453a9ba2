"""Rough measures of where in the spectrum a recording's sound lies."""

from itertools import islice
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from audiotag.audio.sound import Sound

FRAME, BANDS = 512, 64
WINDOW = np.kaiser(FRAME, 12).astype(np.float32)  # leaks less than the noise of 16-bit audio
ROUNDING_NOISE_DB = 10 * np.log10(2.0**-30 / 12 * np.square(WINDOW).sum())
SAMPLED_FRAMES, MOST_BLOCKS = 12, 8
# A resampler or a codec leaves a cliff: broad sound below it, and nothing but rounding above.
CLIFF_DB, CLIFF_BANDS, LOWEST_CLIFF_HZ = 20, 3, 3_000
NOTHING_DB = 75  # below the loudest band
# A high sound must rise this far above its surroundings, and this much further than any low one.
STANDS_OUT_DB, STANDS_OUT_MORE_DB, RANGE_DB = 20, 10, 60


def _band_powers(frames: np.ndarray) -> np.ndarray:
    """(frames, samples) -> (frames, bands), in equal steps up to half the sample rate"""
    powers = np.square(np.abs(np.fft.rfft(frames * WINDOW)[:, 1:]), dtype=float)
    return powers.reshape(len(frames), BANDS, -1).sum(2) / (FRAME // 2 // BANDS) + 1e-30


def bandwidth(samples: np.ndarray, rate: int) -> int:
    """The highest frequency in Hz: half the rate, or less where it was resampled or compressed."""
    if len(samples) < FRAME:
        return rate // 2
    step = max(FRAME, len(samples) // SAMPLED_FRAMES)
    frames = np.stack([samples[at : at + FRAME] for at in range(0, len(samples) - FRAME + 1, step)])
    levels = (10 * np.log10(_band_powers(frames).sum(0) / len(frames))).tolist()
    floor = max(ROUNDING_NOISE_DB + 8, max(levels) - NOTHING_DB)
    top = next((band for band in range(BANDS, 0, -1) if levels[band - 1] > floor), 0)
    hertz, below = (top - 1) * rate // (2 * BANDS), levels[top // 2 : top - CLIFF_BANDS]
    is_cliff = (
        top < BANDS - 1
        and hertz >= LOWEST_CLIFF_HZ
        and min(below, default=floor) > floor + CLIFF_DB
    )
    return hertz if is_cliff else rate // 2


def band_levels(path: Path) -> tuple[np.ndarray, int]:
    """(frames, bands) in dB for the start of a file, and its rate."""
    sound = Sound.open(path)
    samples = np.concatenate([np.zeros(FRAME), *(block[0] for block in islice(sound, MOST_BLOCKS))])
    start = min(FRAME, len(samples) - FRAME)  # the silence in front is for a very short file
    levels = 10 * np.log10(_band_powers(sliding_window_view(samples[start:], FRAME)[:: FRAME // 2]))
    return np.maximum(levels, levels.max() - RANGE_DB), sound.rate


def sound_lies_above(path: Path, hertz: float) -> bool:
    """Whether the sound that stands out most from the file's noise is above this frequency."""
    from scipy.ndimage import median_filter

    levels, rate = band_levels(path)
    # A call stands out from the usual level of its band, and a steady tone from its neighbours.
    usual = np.median(levels, axis=0)
    rises = levels.max(0) - np.minimum(usual, median_filter(usual, 15, mode="nearest"))
    edge = max(1, round(2 * BANDS * hertz / rate))
    below, above = rises[:edge].max(), rises[edge:].max(initial=0)
    return above >= max(STANDS_OUT_DB, below + STANDS_OUT_MORE_DB)
