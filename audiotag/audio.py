"""Waveforms: float32 arrays shaped (channels, samples)."""

import re
from pathlib import Path

import numpy as np
import soundfile
import soxr

from audiotag.errors import UserError

IGNORED_TAIL = 0.05  # of a clip
# How libsndfile's log reports a WAV or AIFF data chunk that ends early.
SHORT_DATA_CHUNK = re.compile(r"^\s*(?:data|SSND) : (\d+) \(should be (\d+)\)", re.MULTILINE)
# A recorder that streams writes a size of about 2 or 4 GiB, meaning "unknown".
UNKNOWN_SIZE = 0x7F000000


def read(path: Path) -> tuple[np.ndarray, int]:
    """A file's waveform and sample rate."""
    try:
        with path.open("rb") as file, soundfile.SoundFile(file.fileno(), closefd=False) as sound:
            waveform, rate = sound.read(dtype="float32", always_2d=True).T, sound.samplerate
            short = SHORT_DATA_CHUNK.search(sound.extra_info)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise UserError(f"{path}: cannot be read as audio ({error.error_string})") from None
    if short and int(short[2]) < int(short[1]) < UNKNOWN_SIZE:
        raise UserError(f"{path}: cut short, with {short[2]} of its {short[1]} bytes of audio")
    return _checked(waveform, str(path)), rate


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
    return _checked(waveform.T if len(waveform) > waveform.shape[1] else waveform, "the array")


def _checked(waveform: np.ndarray, name: str) -> np.ndarray:
    if waveform.size == 0:
        raise UserError(f"{name}: holds no samples")
    if not np.isfinite(waveform).all():
        raise UserError(f"{name}: holds samples that are NaN or infinite")
    return waveform


def resample(waveform: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    if rate == new_rate:
        return waveform
    resampled = soxr.resample(waveform.T, rate, new_rate).T
    # A sample or two may come out as none.
    return resampled if resampled.size else waveform[:, :1]


def require_stereo(channels: int, name: str) -> None:
    if channels != 2:
        found = "is mono" if channels == 1 else f"has {channels} channels"
        raise UserError(f"{name}: {found}, but spatial features need stereo audio")


def clip_starts(samples: int, clip_samples: int) -> list[int]:
    """Where a recording's clips begin. The last is aligned to its end, unless the tail is tiny."""
    whole, tail = divmod(samples, clip_samples)
    starts = [index * clip_samples for index in range(max(whole, 1))]
    if whole and tail >= IGNORED_TAIL * clip_samples:
        starts.append(samples - clip_samples)
    return starts


def excerpt(waveform: np.ndarray, start: int, samples: int, channels: int) -> np.ndarray:
    """A copy shaped (channels, samples), padded with silence. One channel is the mean of all."""
    present = waveform[:, start : start + samples]
    result = np.zeros((channels, samples), np.float32)
    if channels == 1:
        # Channel by channel, as NumPy is slow to average interleaved samples.
        result[:, : present.shape[1]] = sum(present) / len(present)
    else:
        result[:, : present.shape[1]] = present
    return result
