"""A small synthetic stereo corpus in CHiME-Home's layout, opened by the same reader."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
import soxr
from pydantic import Field, PositiveInt

from audiotag.corpora import chime_home
from audiotag.corpora.demo.generated import GENERATED_NOTE, generated_folder
from audiotag.utils.console import map_in_threads

RATE, FILE_RATE = 16_000, 48_000
TIME = np.arange(4 * RATE) / RATE
PITCHES = {"c": 370, "m": 110, "f": 210}  # Hz
TV_DIRECTION = 0.85  # from -1, the left, to 1; nothing else is so far to the right
TAG_CHANCE = 0.3


@dataclass(kw_only=True)
class DemoHome(chime_home.ChimeHome):
    segments: Annotated[int, Field(ge=6)] = 30  # dealt in turn to the five folds and `eval`
    chunks_per_segment: PositiveInt = 10

    title = "demo_home (generated)"
    verified = False

    def fetch(self) -> Path:
        name = f"demo_home-{self.segments}x{self.chunks_per_segment}"
        return generated_folder(name, self._write, self.root)

    def notes(self, fold: str) -> list[str]:
        return [GENERATED_NOTE]

    def _write(self, folder: Path) -> None:
        (folder / "chunks").mkdir()
        development, folds, evaluation = [], [], []
        write = partial(self._write_segment, folder / "chunks")
        for segment, chunks in map_in_threads(write, range(self.segments), "Generating").items():
            fold = self.folds[segment % len(self.folds)]
            for number, chunk in enumerate(chunks):
                if fold == "eval":
                    evaluation.append(chunk)
                    continue
                development.append(chunk)
                if number % 10 != 9:  # as in the real corpus, some chunks are not refined
                    folds.append(f"{chunk},{fold}")
        for name, rows in (
            (chime_home.DEVELOPMENT_LIST, development),
            (chime_home.FOLDS_LIST, folds),
            (chime_home.EVALUATION_LIST, evaluation),
        ):
            (folder / name).write_text("".join(f"{i},{row}\n" for i, row in enumerate(rows)))

    def _write_segment(self, folder: Path, segment: int) -> list[str]:
        rng = np.random.default_rng(segment)
        chunks = [f"generated.s{segment}_chunk{n}" for n in range(self.chunks_per_segment)]
        for chunk in chunks:
            _write_chunk(folder, chunk, rng)
        return chunks


def _write_chunk(folder: Path, chunk: str, rng: np.random.Generator) -> None:
    tags = [tag for tag in chime_home.TAGS if rng.random() < TAG_CHANCE]
    stereo = 0.05 * rng.standard_normal((2, len(TIME)))
    for tag in tags:
        sound = _sound(tag, rng)
        direction = TV_DIRECTION if tag == "v" else rng.uniform(-0.7, 0.3)
        level = rng.uniform(0.6, 1.4) / sound.std()
        stereo[0] += level * (1 - direction) / 2 * np.roll(sound, round(6 * direction))
        stereo[1] += level * (1 + direction) / 2 * sound
    waveform = soxr.resample(0.04 * stereo.T, RATE, FILE_RATE).clip(-1, 1)
    soundfile.write(folder / f"{chunk}{chime_home.STEREO_SUFFIX}", waveform, FILE_RATE)
    (folder / f"{chunk}.csv").write_text(f"chunkname,{chunk}\nmajorityvote,{''.join(tags)}\n")


def _sound(tag: str, rng: np.random.Generator) -> np.ndarray:
    beat = (TIME * rng.uniform(2, 4) + rng.random()) % 1
    noise = rng.standard_normal(len(TIME))
    if tag == "p":
        return noise * np.exp(-25 * beat)
    if tag == "b":
        return noise
    if tag == "o":
        return np.sin(2 * np.pi * rng.uniform(2500, 4000) * TIME) * (beat < 0.5)
    # A television speaks in any voice, so only its direction gives it away.
    pitch = PITCHES.get(tag) or rng.choice(list(PITCHES.values()))
    contour = pitch * rng.uniform(0.92, 1.08) * (1 + 0.04 * np.sin(2 * np.pi * beat))
    phase = 2 * np.pi * np.cumsum(contour) / RATE
    voice = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 7))
    return voice * np.sin(np.pi * beat) ** 2
