"""Audio files, read block by block so that their length costs no memory."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import soxr

from audiotag.audio.decoders import BLOCK_VALUES, ffmpeg, libsndfile
from audiotag.audio.waveforms import from_array
from audiotag.errors import UserError

# libsndfile reads no M4A, and cuts short a variable-rate MP3 that has no header.
FFMPEG_SUFFIXES = (".mp3", ".m4a", ".aac", ".mp4", ".webm", ".wma")
SUFFIXES = (
    *(".wav", ".wave", ".w64", ".flac", ".ogg", ".oga", ".opus"),
    *(".aif", ".aiff", ".aifc", ".au", ".caf", *FFMPEG_SUFFIXES),
)
# Folders that operating systems leave among a user's files; so do names that start with a dot.
STRAY_FOLDERS = ("__macosx", "$recycle.bin", "system volume information", "@eadir")
RATES, MAX_CHANNELS = range(1_000, 2_000_001), 256


@dataclass
class Sound:
    """Can be read once. Its blocks are (channels, samples), and raise what is wrong with it."""

    name: str
    rate: int
    channels: int
    stated_samples: int  # by its header, which in a compressed file may be a guess
    blocks: Iterator[np.ndarray]
    samples: int = 0  # read so far

    @classmethod
    def open(cls, path: Path) -> "Sound":
        decode = ffmpeg if path.suffix.lower() in FFMPEG_SUFFIXES else libsndfile
        decoded = decode(path)
        rate, channels, stated_samples = next(decoded)
        if rate not in RATES or not 0 < channels <= MAX_CHANNELS:
            raise UserError(
                f"{path}: claims {channels} channel(s) at {rate} Hz; the limits are {MAX_CHANNELS} "
                f"channels, and {RATES[0]:,} to {RATES[-1]:,} Hz"
            )
        return cls(str(path), rate, channels, stated_samples, decoded)

    @classmethod
    def of_array(cls, samples: np.ndarray, rate: int) -> "Sound":
        waveform = from_array(samples)
        starts = range(0, waveform.shape[1], BLOCK_VALUES)
        blocks = (waveform[:, start : start + BLOCK_VALUES] for start in starts)
        return cls("the array", rate, len(waveform), waveform.shape[1], blocks)

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks:
            if not np.isfinite(block).all():
                raise UserError(f"{self.name}: holds samples that are NaN or infinite")
            self.samples += block.shape[1]
            yield block
        if not self.samples:
            raise UserError(f"{self.name}: holds no samples")


class AudioDigest:
    """Passes on a sound's blocks, and notes what tells its samples from any others."""

    def __init__(self, sound: Sound) -> None:
        self.sound, self.channels_differ = sound, False
        shape = (sound.channels, sound.stated_samples)
        self.hasher = hashlib.sha256(f"{sound.rate} {shape}".encode())

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.sound:
            self.hasher.update(np.ascontiguousarray(block.T).data)
            self.channels_differ = self.channels_differ or not np.array_equal(block[0], block[-1])
            yield block

    @property
    def value(self) -> str:
        return self.hasher.hexdigest()[:32]


def resampled(blocks: Iterator[np.ndarray], rate: int, new_rate: int) -> Iterator[np.ndarray]:
    if rate == new_rate:
        yield from blocks
        return
    first = next(blocks)
    stream, samples = soxr.ResampleStream(rate, new_rate, len(first)), 0
    for block in chain([first], blocks):
        result = stream.resample_chunk(np.ascontiguousarray(block.T)).T
        samples += result.shape[1]
        yield result
    rest = stream.resample_chunk(np.empty((0, len(first)), np.float32), last=True).T
    yield rest if samples or rest.size else first[:, :1]  # a sample or two may come out as none


def find_audio(folder: Path) -> list[Path]:
    """The audio files at any depth, in order."""

    def refuse(error: OSError) -> None:
        raise UserError(f"{error.filename}: {error.strerror}")

    found = []
    for place, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        here = Path(place).resolve()
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and name.lower() not in STRAY_FOLDERS
            and not here.is_relative_to(Path(place, name).resolve())  # a link that leads back up
        ]
        names = (name for name in files if name.lower().endswith(SUFFIXES))
        found += [Path(place, name) for name in names if not name.startswith(".")]
    return sorted(found)
