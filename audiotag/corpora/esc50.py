"""ESC-50: environmental sounds in 50 classes (Piczak, ACM Multimedia 2015)."""

from dataclasses import dataclass
from pathlib import Path

from audiotag.corpora.download import Archive
from audiotag.corpora.named import NamedCorpus
from audiotag.data.clips import Clip
from audiotag.task import Task

COMMIT = "33c8ce9eb2cf0b1c2f8bcf322eb349b6be34dbb6"
CLASSES = """
    airplane breathing brushing_teeth can_opening car_horn cat chainsaw chirping_birds
    church_bells clapping clock_alarm clock_tick coughing cow crackling_fire crickets crow
    crying_baby dog door_wood_creaks door_wood_knock drinking_sipping engine fireworks footsteps
    frog glass_breaking hand_saw helicopter hen insects keyboard_typing laughing mouse_click pig
    pouring_water rain rooster sea_waves sheep siren sneezing snoring thunderstorm toilet_flush
    train vacuum_cleaner washing_machine water_drops wind
"""
COLUMNS = ("filename", "category", "src_file", "fold")


@dataclass(kw_only=True)
class Esc50(NamedCorpus):
    name = "ESC-50"
    task = Task(tuple(CLASSES.split()), "scenes", clip_seconds=5.0)
    folds = ("1", "2", "3", "4", "5")
    channels = 1
    folder_name = f"ESC-50-{COMMIT}"
    landmark = "meta/esc50.csv"
    demo = "demo_scenes"
    archives = (
        Archive(
            f"https://github.com/karolpiczak/ESC-50/archive/{COMMIT}.zip",
            size=750_000_000,
            md5="071b44018315e034b2c6e8064543d19c",
        ),
    )

    def rate_for(self, fold: str) -> int:
        """Only our own download has a known rate, because copies are often resampled."""
        return 44_100 if self.root is None else super().rate_for(fold)

    def candidates(self, root: Path) -> list[tuple[Path, str]]:
        """Also accepts GitHub's ZIP download, and a copy with its list beside the audio."""
        others = [(root / "ESC-50-master", self.landmark), (root, "meta.csv")]
        return super().candidates(root) + others

    def read(self) -> list[Clip]:
        moved = not (self.folder / self.landmark).exists()
        path = self.folder / ("meta.csv" if moved else self.landmark)
        clips = []
        for name, label, source, fold in self.listed_rows(path, COLUMNS):
            file = f"audio/{name.removeprefix('audio/')}"
            clips.append(Clip(file, self.folder / file, (label,), source, fold))
        return clips
