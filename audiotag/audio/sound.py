"""Audio files, read block by block so that their length costs no memory."""

import io
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path

import numpy as np
import soxr

from audiotag.audio.decoders import BLOCK_VALUES, Block, DecodingError, Findings, decode
from audiotag.audio.waveforms import SILENT_RANGE, from_array, is_silent, to_mono
from audiotag.errors import UserError

RATES, MAX_CHANNELS = range(1_000, 2_000_001), 256
# Two equally loud channels with this correlation lose 10 dB when they are averaged.
OPPOSITE = -0.8
POLARITY_SAMPLES = 4_000  # this many of a block's samples are enough to judge its polarity


@dataclass
class Sound:
    """Audio that can be read once, as blocks of (channels, samples). A fault raises UserError."""

    name: str
    rate: int
    channels: int
    blocks: Iterator[np.ndarray]
    findings: Findings  # complete only once all is read
    samples: int = 0  # read so far

    @classmethod
    def open(cls, path: Path) -> "Sound":
        findings = Findings()
        blocks = _decoded(path, findings)
        if (first := next(blocks, None)) is None:
            raise UserError(f"{path}: holds no samples")
        rate, channels = first.rate, len(first.waveform)
        waveforms = _converted(chain([first], blocks), rate, channels)
        return cls(str(path), rate, channels, waveforms, findings)

    @classmethod
    def of_array(cls, samples: np.ndarray, rate: int) -> "Sound":
        waveform = from_array(samples)
        channels, length = len(waveform), max(1, BLOCK_VALUES // len(waveform))
        blocks = (waveform[:, at : at + length] for at in range(0, waveform.shape[1], length))
        return cls("the array", rate, channels, blocks, Findings(waveform.shape[1]))

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in filter(np.size, self.blocks):
            if not np.isfinite(block).all():
                raise UserError(f"{self.name}: holds samples that are NaN or infinite")
            self.samples += block.shape[1]
            has_offset = np.abs(block[:, 0]).max() > SILENT_RANGE
            if has_offset and block.shape[1] > 64 and is_silent(block):
                # A dead input gives a constant, which padding or resampling would turn into clicks.
                block = block - block[:, :1]
            yield block if self.channels == 1 else self._in_phase(block)

    def _in_phase(self, block: np.ndarray) -> np.ndarray:
        """Inverts channels of opposite polarity, which would cancel the others in their mean."""
        sample = block[:, :: 1 + block.shape[1] // POLARITY_SAMPLES].astype(float)
        sample -= sample.mean(1, keepdims=True)
        powers = np.einsum("ij,ij->i", sample, sample)
        products = np.einsum("ij,j->i", sample, sample[0])
        is_opposite = products < OPPOSITE * np.sqrt(powers * powers[0])
        if not is_opposite.any() or sample.shape[1] < 100:
            return block
        self.findings.note(
            "has channels of opposite polarity, which were inverted to match the first"
        )
        return np.where(is_opposite[:, None], -block, block)


def _decoded(path: Path, findings: Findings) -> Iterator[Block]:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
            raise DecodingError("is not a file")
        with io.FileIO(path) as file:
            for block in decode(file, findings):
                if block.rate not in RATES or len(block.waveform) > MAX_CHANNELS:
                    raise DecodingError(
                        f"claims {len(block.waveform)} channel(s) at {block.rate} Hz; the limits "
                        f"are {MAX_CHANNELS} channels, and {RATES[0]:,} to {RATES[-1]:,} Hz"
                    )
                yield block
    except DecodingError as error:
        raise UserError(f"{path}: {error}") from None
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}") from None


def _converted(blocks: Iterable[Block], rate: int, channels: int) -> Iterator[np.ndarray]:
    """Converts all blocks to one rate and channel count, for a file that changes them halfway."""
    for (own_rate, own_channels), run in groupby(blocks, lambda b: (b.rate, len(b.waveform))):
        waveforms = (block.waveform for block in run)
        if own_channels != channels:
            waveforms = (to_mono(waveform).repeat(channels, 0) for waveform in waveforms)
        yield from resampled(waveforms, own_rate, rate)


def resampled(blocks: Iterator[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    if rate == new_rate:
        yield from blocks
        return
    first = next(blocks)
    stream, samples = soxr.ResampleStream(rate, new_rate, len(first)), 0
    try:
        for block in chain([first], blocks):
            result = stream.resample_chunk(np.ascontiguousarray(block.T)).T
            samples += result.shape[1]
            yield result
        rest = stream.resample_chunk(np.empty((0, len(first)), np.float32), last=True).T
    finally:
        del stream  # a traceback would keep it until exit, where soxr prints that it leaked
    yield rest if samples or rest.size else first[:, :1]  # a tiny file must keep one sample
