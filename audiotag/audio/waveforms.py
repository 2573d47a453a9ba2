"""Waveforms: float32 arrays shaped (channels, samples)."""

from collections.abc import Iterable, Iterator

import numpy as np

from audiotag.errors import UserError

IGNORED_TAIL = 0.05  # of a window
# From the lowest sample to the highest: one step of 16-bit audio to each side, as in dither.
SILENT_RANGE = 2.5 / 32_768


def from_array(samples: np.ndarray) -> np.ndarray:
    """A waveform from (samples,) or two axes in either order; integers are taken as PCM."""
    if samples.ndim not in (1, 2) or samples.dtype not in ("int16", "int32", "float32", "float64"):
        raise UserError(
            "Audio must be float32, float64, int16 or int32, shaped (samples,) or "
            f"(channels, samples); this array is {samples.dtype}, shaped {samples.shape}."
        )
    if samples.dtype.kind == "i":
        samples = samples / -np.iinfo(samples.dtype).min
    waveform = np.atleast_2d(samples).astype(np.float32, copy=False)
    if waveform.size == 0:
        raise UserError("the array: holds no samples")
    return waveform.T if len(waveform) > waveform.shape[1] else waveform


def is_silent(waveform: np.ndarray) -> bool:
    """Its start is looked at first, which nearly always settles it."""
    return all(np.ptp(part, axis=1).max() <= SILENT_RANGE for part in (waveform[:, :64], waveform))


def not_stereo(channels: int, name: str) -> str:
    found = "is mono" if channels == 1 else f"has {channels} channels"
    return f"{name}: {found}, but spatial features need stereo audio"


def window_starts(samples: int, window_samples: int) -> list[int]:
    """Where a recording's windows begin. The last ends with it, unless the tail is tiny."""
    whole, tail = divmod(samples, window_samples)
    starts = [index * window_samples for index in range(max(whole, 1))]
    if whole and tail >= IGNORED_TAIL * window_samples:
        starts.append(samples - window_samples)
    return starts


def cut_windows(
    blocks: Iterable[np.ndarray], samples: int, channels: int
) -> Iterator[tuple[int, int, np.ndarray]]:
    """The start, end and samples of each window of a recording that arrives in blocks."""
    held = np.empty((0, 0), np.float32)
    dropped = 0  # samples before `held`
    start = 0  # of the next window
    for block in blocks:
        held = np.concatenate([held, block], axis=1) if held.size else block
        while start + samples <= dropped + held.shape[1]:
            yield start, start + samples, excerpt(held, start - dropped, samples, channels)
            start += samples
        spent = max(0, start - samples - dropped)  # the last window may reach back this far
        held, dropped = held[:, spent:], dropped + spent
    end = dropped + held.shape[1]
    for last in window_starts(end, samples)[start // samples :]:
        yield last, end, excerpt(held, last - dropped, samples, channels)


def excerpt(waveform: np.ndarray, start: int, samples: int, channels: int) -> np.ndarray:
    """A copy shaped (channels, samples), padded with silence. Other layouts become mono."""
    present = waveform[:, start : start + samples]
    result = np.zeros((channels, samples), np.float32)
    result[:, : present.shape[1]] = present if len(present) == channels else to_mono(present)
    return result


def to_mono(waveform: np.ndarray) -> np.ndarray:
    if len(waveform) == 1:
        return waveform
    # Channel by channel, as NumPy is slow to average interleaved samples.
    return (sum(waveform[1:], waveform[0]) / len(waveform))[None]
