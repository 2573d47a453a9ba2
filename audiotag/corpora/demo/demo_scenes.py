"""A small synthetic corpus in TAU 2019's layout, opened by the same reader."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
from pydantic import Field, PositiveInt

from audiotag.corpora import tau2019
from audiotag.corpora.demo.generated import GENERATED_NOTE, generated_folder
from audiotag.corpora.tau2019_archives import folder_name
from audiotag.utils.console import track

RATE = 48_000
TIME = np.arange(10 * RATE) / RATE
OCTAVES = np.log2(np.fft.rfftfreq(len(TIME), 1 / RATE).clip(20) / 100)  # above 100 Hz


@dataclass(kw_only=True)
class DemoScenes(tau2019.Tau2019):
    training_locations: Annotated[int, Field(ge=2)] = 4  # of each scene; two more are tested
    clips_per_location: PositiveInt = 2

    title = "demo_scenes (generated)"
    verified = False

    def fetch(self) -> Path:
        name = f"demo_scenes-{self.training_locations}x{self.clips_per_location}"
        return generated_folder(name, self._write, self.root) / self.folder_name

    def notes(self, fold: str) -> list[str]:
        return [GENERATED_NOTE]

    def _unlabelled_folder(self, dataset: str) -> Path:
        return self.folder.parent / folder_name(dataset)

    def _write(self, folder: Path) -> None:
        rng = np.random.default_rng(0)
        development = folder / self.folder_name
        meta = ["filename\tscene_label\tidentifier\tsource_label"]
        train, test = ["filename\tscene_label"], ["filename\tscene_label"]
        places = [("seen", train)] * self.training_locations + [("seen", test), ("unseen", test)]
        locations = list(enumerate(product(tau2019.SCENES, places)))
        for number, (scene, (city, rows)) in track(locations, "Generating"):
            for take in range(self.clips_per_location):
                file = f"audio/{scene}-{city}-{number}-{take}-a.wav"
                _write_clip(development / file, scene, rng)
                meta.append(f"{file}\t{scene}\t{city}-{number}\ta")
                rows.append(f"{file}\t{scene}")
        _write_list(development / tau2019.META_LIST, meta)
        _write_list(development / tau2019.TRAINING_LIST, train)
        _write_list(development / tau2019.TEST_LIST, test)

        for dataset in tau2019.UNLABELLED_SETS.values():
            files = [f"audio/{number}.wav" for number in range(len(tau2019.SCENES))]
            for file, scene in zip(files, tau2019.SCENES, strict=True):
                _write_clip(folder / folder_name(dataset) / file, scene, rng)
            _write_list(
                folder / folder_name(dataset) / tau2019.UNLABELLED_LIST, ["filename", *files]
            )


def _write_list(path: Path, rows: list[str]) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(f"{row}\n" for row in rows), newline="\r\n")


def _write_clip(path: Path, scene: str, rng: np.random.Generator) -> None:
    """Noise with one of five resonances, steady or throbbing."""
    band, throbs = divmod(tau2019.SCENES.index(scene), 2)
    centre = 1.4 * band + rng.uniform(-0.3, 0.3)
    colour = 2 ** (-rng.uniform(0.3, 0.6) * OCTAVES) * (
        1 + 12 * np.exp(-4 * (OCTAVES - centre) ** 2)
    )
    stereo = np.fft.irfft(np.fft.rfft(rng.standard_normal((2, len(TIME)))) * colour)
    stereo *= 1 + 0.9 * throbs * np.sin(2 * np.pi * rng.uniform(4, 7) * TIME)
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, (rng.uniform(0.02, 0.06) * stereo / stereo.std()).T, RATE)
