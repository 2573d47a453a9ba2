"""A fingerprint of a recording that survives cutting, compression, resampling and a change of gain.

It describes the random detail of the spectrogram below 2 kHz, in weak parts as much as in strong
ones. So two recordings of one hum or one call differ, however similar they sound.
"""

from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import as_strided

from audiotag.audio.waveforms import to_mono

RATE, FRAME, HOP = 4_000, 256, 64
FRAMES_PER_SECOND = RATE / HOP
WINDOW = np.hanning(FRAME).astype(np.float32)
FIRST_BIN, BINS = 3, 112  # above a DC offset, and below the resampler's edge
# Most sound is weaker at high frequencies. This corrects that, so that peaks spread over all bins.
TILT = np.arange(8, 8 + BINS, dtype=np.float32)
PEAK_FRAMES, PEAK_BINS = 2, 7  # a peak is the highest value this far to each side
SILENCE = 1e-6  # a magnitude, far below the rounding noise of 16-bit audio
LAG = 3  # a frame's bits compare it with the frame this much later
# A word holds a bit for each pair of bins, and in its top byte the frame's strongest bin.
BITS = BINS // 2 - 1
BIT_MASK, STRONGEST_SHIFT = np.uint64((1 << BITS) - 1), np.uint64(56)
PIECE_SAMPLES = 20 * RATE

PEAK = np.dtype([("time", "<f4"), ("bin", "u1")])  # the time is in frames


class Fingerprint(NamedTuple):
    peaks: np.ndarray  # (peaks,) of PEAK, in order of time. They find a possible match.
    words: np.ndarray  # (frames,) of uint64, which are 0 in silence. They confirm it.

    def to_bytes(self) -> bytes:
        return len(self.words).to_bytes(8) + self.words.tobytes() + self.peaks.tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Fingerprint":
        frames = int.from_bytes(content[:8])
        words = np.frombuffer(content, "<u8", frames, offset=8)
        return cls(np.frombuffer(content, PEAK, offset=8 + 8 * frames), words)


class Fingerprinter:
    """Computes a recording's fingerprint block by block."""

    def __init__(self, rate: int) -> None:
        self.resampler = soxr.ResampleStream(rate, RATE, 1, quality="LQ")
        self.waiting = np.empty(0, np.float32)
        self.peaks, self.words = [np.empty(0, PEAK)], [np.empty(0, "<u8")]
        self.frames = 0

    def add(self, block: np.ndarray) -> None:
        if len(self.waiting) >= PIECE_SAMPLES:
            self._describe_waiting()
        self._resample(np.ascontiguousarray(to_mono(block)[0]), is_last=False)

    def finish(self) -> Fingerprint:
        self._resample(np.empty(0, np.float32), is_last=True)
        if len(self.waiting) >= FRAME + LAG * HOP:
            self._describe_waiting()
        return Fingerprint(np.concatenate(self.peaks), np.concatenate(self.words))

    def _resample(self, samples: np.ndarray, is_last: bool) -> None:
        new = self.resampler.resample_chunk(samples, is_last)
        self.waiting = np.concatenate([self.waiting, new])

    def _describe_waiting(self) -> None:
        from scipy.fft import rfft  # twice as fast as NumPy's, but slow to import

        count = 1 + (len(self.waiting) - FRAME) // HOP
        frames = as_strided(self.waiting, (count, FRAME), (4 * HOP, 4)) * WINDOW
        with np.errstate(all="ignore"):  # a float file may hold absurd values
            levels = np.abs(rfft(frames))[:, FIRST_BIN : FIRST_BIN + BINS] * TILT
            peaks, words = _peaks(levels), _words(levels)
        peaks["time"] += self.frames
        self.peaks.append(peaks)
        self.words.append(words)
        self.frames += len(words)
        self.waiting = self.waiting[HOP * len(words) :]


def _words(levels: np.ndarray) -> np.ndarray:
    """(frames, bins) -> (frames - LAG,)

    A bit says whether a bin grows faster than its neighbour, which no filter or gain can change.
    """
    even = levels[:, ::2] + np.float32(SILENCE)
    changes = even[LAG:] / even[:-LAG]
    bits = np.zeros((len(changes), 64), bool)
    np.greater(changes[:, 1:], changes[:, :-1], out=bits[:, :BITS])
    words = np.packbits(bits, bitorder="little")
    words[7::8] = levels[:-LAG].argmax(1)
    has_sound = even[:-LAG, BINS // 8 :].max(1) > 100 * SILENCE
    return np.where(has_sound, words.view("<u8"), 0)


def _peaks(levels: np.ndarray) -> np.ndarray:
    # One flat row is quickest. A frame's top bin then lies beside the next frame's bottom bin.
    flat = levels.ravel()
    highest = _running_maximum(_running_maximum(flat, PEAK_BINS, 1), PEAK_FRAMES, BINS)
    margin = PEAK_BINS + PEAK_FRAMES * BINS
    places = margin + np.flatnonzero(flat[margin : margin + len(highest)] == highest)
    places = places[flat[places] > 100 * SILENCE]
    before, top, after = flat[places - BINS], flat[places], flat[places + BINS]
    frames, bins = np.divmod(places, BINS)
    # The top of a parabola gives a time that hardly depends on where the frames were cut.
    times = frames + (after - before) / (2 * (2 * top - before - after) + SILENCE)
    order = times.argsort()
    peaks = np.empty(len(places), PEAK)
    peaks["time"], peaks["bin"] = times[order], bins[order]
    return peaks


def _running_maximum(values: np.ndarray, reach: int, step: int) -> np.ndarray:
    """The maximum of each value and `reach` others on each side, `step` apart. Omits the ends."""
    covered, width = 1, 2 * reach + 1
    while covered < width:
        shift = min(covered, width - covered)
        values = np.maximum(values[shift * step :], values[: -shift * step])
        covered += shift
    return values
