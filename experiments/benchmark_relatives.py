"""How many relatives are found, and how many unrelated files are joined, in folders of recordings.

python -m experiments.benchmark_relatives FOLDER...

The recordings in one folder must not share audio. Each gives two slices of 1 to 4 s that share half
their audio. The second is altered, and all are searched together.
"""

import argparse
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

import av
import numpy as np
import soundfile
import soxr

from audiotag.audio.finding import find_audio
from audiotag.audio.fingerprint import Fingerprint, Fingerprinter
from audiotag.audio.sound import Sound
from audiotag.audio.waveforms import is_silent, to_mono
from audiotag.data.relatives import find_links, find_places

SHORTEST_SLICE, LONGEST_SLICE = 1, 4  # seconds

Save = Callable[[Path, np.ndarray, int], None]


def save_wav(
    path: Path, samples: np.ndarray, rate: int, gain: float = 1, new_rate: int | None = None
) -> None:
    changed = soxr.resample(gain * samples, rate, new_rate or rate).clip(-1, 1)
    soundfile.write(path, changed, new_rate or rate, "PCM_16", format="WAV")


def save_compressed(
    path: Path, samples: np.ndarray, rate: int, container: str, codec: str, bit_rate: int
) -> None:
    frame = av.AudioFrame.from_ndarray(soxr.resample(samples, rate, 48_000)[None], "fltp", "mono")
    frame.sample_rate, frame.pts = 48_000, 0
    with av.open(str(path), "w", format=container) as file:
        stream = file.add_stream(codec, 48_000, layout="mono", bit_rate=bit_rate)
        assert isinstance(stream, av.AudioStream)
        file.mux([*stream.encode(frame), *stream.encode(None)])


ALTERATIONS: dict[str, Save] = {
    "unaltered": save_wav,
    "at 8 kHz": partial(save_wav, new_rate=8_000),
    "20 dB quieter": partial(save_wav, gain=0.1),
    "40 dB quieter": partial(save_wav, gain=0.01),
    "MP3, 64 kb/s": partial(save_compressed, container="mp3", codec="libmp3lame", bit_rate=64_000),
    "AAC, 64 kb/s": partial(save_compressed, container="mp4", codec="aac", bit_rate=64_000),
    "Opus, 32 kb/s": partial(save_compressed, container="ogg", codec="libopus", bit_rate=32_000),
}


def fingerprint_of(path: Path) -> Fingerprint:
    sound = Sound.open(path)
    fingerprinter = Fingerprinter(sound.rate)
    for block in sound:
        fingerprinter.add(block)
    return fingerprinter.finish()


def sources_of(prints: list[Fingerprint]) -> list[int]:
    return [place.source for place in find_places(len(prints), find_links(prints))]


def measure(folder: Path, scratch: Path, rng: np.random.Generator) -> None:
    prints: list[Fingerprint] = []
    alterations: list[str] = []
    files: list[str] = []
    for path in find_audio(folder).audio:
        sound = Sound.open(path)
        samples = to_mono(np.hstack(list(sound)))[0]
        longest = min(LONGEST_SLICE, len(samples) / sound.rate / 1.5)
        if longest < SHORTEST_SLICE:
            continue
        half = int(rng.uniform(SHORTEST_SLICE, longest) * sound.rate / 2)
        samples = samples[rng.integers(len(samples) - 3 * half + 1) :][: 3 * half]
        if is_silent(samples[None, half : 2 * half]):  # they would share no audio
            continue
        alterations.append(list(ALTERATIONS)[len(alterations) % len(ALTERATIONS)])
        files.append(path.name)
        for save, piece in (
            (save_wav, samples[: 2 * half]),
            (ALTERATIONS[alterations[-1]], samples[half:]),
        ):
            save(scratch, piece, sound.rate)
            prints.append(fingerprint_of(scratch))

    sources = np.reshape(sources_of(prints), (-1, 2))  # (pairs, 2)
    is_found, names = sources[:, 0] == sources[:, 1], np.array(alterations)
    files_in = defaultdict(set)
    for file, source in zip(np.repeat(files, 2).tolist(), sources.flat, strict=True):
        files_in[source].add(file)
    joined = sum(len(files_in[source]) > 1 for source in sources.flat)
    print(f"\n{folder}: {len(sources)} pairs, {is_found.mean():.1%} found")
    for name in ALTERATIONS:
        print(f"  {name:<16}{is_found[names == name].mean():7.1%}")
    print(f"  {joined} of {sources.size} slices were joined to another recording's")
    for of_source in files_in.values():
        if len(of_source) > 1:
            print("   ", *sorted(of_source))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for folder in options.folders:
            measure(folder, Path(scratch, "slice"), np.random.default_rng(options.seed))


if __name__ == "__main__":
    main()
