"""TAU Urban Acoustic Scenes 2019, the corpus of DCASE 2019 Task 1A (Heittola et al.)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from audiotag.corpora.named import NamedCorpus, damaged, read_list
from audiotag.corpora.tau2019_archives import archives_of, folder_name
from audiotag.data.clips import Clip
from audiotag.errors import UserError
from audiotag.task import Task

SCENES = (
    *("airport", "bus", "metro", "metro_station", "park", "public_square", "shopping_mall"),
    *("street_pedestrian", "street_traffic", "tram"),
)
UNLABELLED_SETS = {"leaderboard": "leaderboard", "eval": "evaluation"}  # by fold

META_LIST = "meta.csv"
TRAINING_LIST = "evaluation_setup/fold1_train.csv"
TEST_LIST = "evaluation_setup/fold1_evaluate.csv"
UNLABELLED_LIST = "evaluation_setup/test.csv"

# Table 3 of Pham et al. 2019: accuracy on the official split for each scene, then the mean.
BASELINE = [0.484, 0.623, 0.651, 0.545, 0.831, 0.407, 0.594, 0.609, 0.867, 0.640, 0.625]
CDNN_CRNN = [0.589, 0.863, 0.739, 0.680, 0.870, 0.527, 0.714, 0.744, 0.903, 0.743, 0.737]


@dataclass(kw_only=True)
class Tau2019(NamedCorpus):
    name = "TAU Urban Acoustic Scenes 2019"
    task = Task(SCENES, "scenes", clip_seconds=10.0)
    folds = ("1", *UNLABELLED_SETS)
    sample_rate = 48_000
    channels = 2
    folder_name = folder_name("development")
    landmark = TRAINING_LIST
    demo = "demo_scenes"
    archives = tuple(archives_of("development"))
    too_large_for_spare_channels = True

    def read(self) -> list[Clip]:
        """The clips of the development set."""
        clips = []
        for file, scene, location, _ in _rows(self.folder / META_LIST, columns=4):
            if scene not in SCENES:
                raise damaged(self.folder / META_LIST, f"gives {file} the scene {scene!r}")
            clips.append(Clip(file, self.folder / file, (scene,), location))
        return clips

    def divide(self, fold: str) -> tuple[list[Clip], list[Clip]]:
        if fold in UNLABELLED_SETS:
            folder = self._unlabelled_folder(UNLABELLED_SETS[fold])
            files = [file for (file,) in _rows(folder / UNLABELLED_LIST, columns=1)]
            return self.clips, [Clip(file, folder / file, None, file, fold) for file in files]
        # Part of the unseen city is in neither list.
        train, test = self._listed(TRAINING_LIST), self._listed(TEST_LIST)
        seen = {_city(clip) for clip in train}
        return train, [
            replace(clip, fold=fold, subset="seen" if _city(clip) in seen else "unseen")
            for clip in test
        ]

    def _listed(self, name: str) -> list[Clip]:
        by_file = {clip.file: clip for clip in self.clips}
        try:
            return [by_file[file] for file, _ in _rows(self.folder / name, columns=2)]
        except KeyError as file:
            raise damaged(self.folder / META_LIST, f"lacks {file}, which is in {name}") from None

    def _unlabelled_folder(self, dataset: str) -> Path:
        if self.root is None:
            return self.download(archives_of(dataset)) / folder_name(dataset)
        folder = self.fetch().absolute().parent / folder_name(dataset)
        if not (folder / UNLABELLED_LIST).is_file():
            raise UserError(
                f"The {dataset} set is not beside the development set. Unpack it to {folder}, "
                "or leave data.root out to download both."
            )
        return folder

    def published(self, system: str, fold: str) -> dict[str, list[float]]:
        if not self.verified or fold != "1":
            return {}
        paper = {"Pham et al.": CDNN_CRNN} if system == "cdnn_crnn gam_mel_cqt none" else {}
        return paper | {"DCASE baseline": BASELINE}

    def submissions(self, fold: str, clips: Sequence[Clip], scores: Tensor) -> dict[str, str]:
        if fold not in UNLABELLED_SETS:
            return {}
        chosen = list(zip(clips, (SCENES[index] for index in scores.argmax(1)), strict=True))
        files = {"submission.csv": "".join(f"{clip.file}\t{scene}\n" for clip, scene in chosen)}
        if fold == "leaderboard":
            rows = "".join(f"{clip.path.stem},{scene}\n" for clip, scene in chosen)
            files["kaggle.csv"] = f"Id,Scene_label\n{rows}"
        return files


def _city(clip: Clip) -> str:
    return clip.group.partition("-")[0]


def _rows(path: Path, columns: int) -> list[list[str]]:
    rows = read_list(path, columns, separator="\t")
    if not rows or rows[0][0] != "filename":
        raise damaged(path, "has lost its header")
    return rows[1:]
