"""UrbanSound8K: urban sounds in 10 classes (Salamon, Jacoby and Bello, ACM Multimedia 2014)."""

from dataclasses import dataclass
from pathlib import Path

from audiotag.corpora.named import NamedCorpus
from audiotag.data.clips import Clip
from audiotag.errors import UserError
from audiotag.task import Task

CLASSES = """
    air_conditioner car_horn children_playing dog_bark drilling engine_idling gun_shot jackhammer
    siren street_music
"""
# The table's start and end are times in the source recording, so they are not read.
COLUMNS = ("slice_file_name", "class", "fsID", "fold")


@dataclass(kw_only=True)
class UrbanSound8K(NamedCorpus):
    name = "UrbanSound8K"
    task = Task(tuple(CLASSES.split()), "scenes", clip_seconds=4.0)
    folds = tuple(map(str, range(1, 11)))
    folder_name = "UrbanSound8K"
    landmark = "metadata/UrbanSound8K.csv"
    demo = "demo_scenes"
    archives = ()

    def fetch(self) -> Path:
        if self.root is None:
            raise UserError(
                "audiotag does not download UrbanSound8K. Get it from its authors, unpack it, and "
                "name its folder with data.root=DIR."
            )
        return super().fetch()

    def candidates(self, root: Path) -> list[tuple[Path, str]]:
        """Also accepts a copy with the table beside the folds' folders."""
        return [*super().candidates(root), (root, "UrbanSound8K.csv")]

    def read(self) -> list[Clip]:
        is_flat = not (self.folder / self.landmark).exists()
        path = self.folder / ("UrbanSound8K.csv" if is_flat else self.landmark)
        audio = "audio/" if (self.folder / "audio").is_dir() else ""
        clips = []
        for name, label, source, fold in self.listed_rows(path, COLUMNS):
            file = f"fold{fold}/{name}"
            clips.append(
                Clip(f"audio/{file}", self.folder / (audio + file), (label,), source, fold)
            )
        return clips
