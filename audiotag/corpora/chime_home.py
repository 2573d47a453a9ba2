"""CHiME-Home, the corpus of DCASE 2016 Task 4 (Foster et al., WASPAA 2015)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from audiotag.corpora.download import Archive
from audiotag.corpora.named import NamedCorpus, damaged, read_list
from audiotag.data.clips import Clip
from audiotag.task import Task

TAGS = {
    "c": "child speech",
    "m": "adult male",
    "f": "adult female",
    "v": "TV or video game",
    "p": "percussive",
    "b": "broadband noise",
    "o": "other",
}
UNSCORED_TAGS = "SU"  # silence, and unidentifiable sounds
DEVELOPMENT_FOLDS = ("0", "1", "2", "3", "4")

DEVELOPMENT_LIST = "development_chunks_raw.csv"
FOLDS_LIST = "development_chunks_refined_crossval_dcase2016.csv"
EVALUATION_LIST = "evaluation_chunks_refined.csv"
STEREO_SUFFIX = ".48kHz.wav"

# Table III of Xu et al. 2017: EER over the five folds for each tag, then the mean.
PUBLISHED_DEVELOPMENT = {
    "cgrnn spec none": [0.121, 0.085, 0.155, 0.025, 0.138, 0.017, 0.231, 0.110],
    "cgrnn raw none": [0.157, 0.085, 0.156, 0.028, 0.139, 0.059, 0.263, 0.127],
    "cgrnn mfb none": [0.145, 0.086, 0.167, 0.024, 0.133, 0.037, 0.239, 0.119],
    "cgrnn spec imd": [0.120, 0.080, 0.143, 0.012, 0.115, 0.023, 0.232, 0.104],
    "cgrnn raw imd": [0.135, 0.085, 0.164, 0.014, 0.108, 0.006, 0.231, 0.106],
    "cgrnn mfb imd": [0.125, 0.086, 0.140, 0.012, 0.110, 0.011, 0.230, 0.102],
}
# Their Table IV: the same on the evaluation set, and the other authors' systems that it cites.
OTHERS_ON_EVALUATION = {
    "Cakir, MFCC-CNN": [0.250, 0.159, 0.250, 0.027, 0.208, 0.022, 0.258, 0.168],
    "Lidy, CQT-CNN": [0.210, 0.182, 0.214, 0.035, 0.168, 0.032, 0.320, 0.166],
    "DAE-DNN": [0.210, 0.149, 0.207, 0.022, 0.175, 0.014, 0.256, 0.148],
}
PUBLISHED_EVALUATION = {
    "cgrnn raw imd": [0.189, 0.152, 0.200, 0.053, 0.156, 0.010, 0.236, 0.142],
    "cgrnn spec imd": [0.166, 0.165, 0.143, 0.024, 0.123, 0.034, 0.250, 0.129],
    "cgrnn mfb imd": [0.150, 0.145, 0.143, 0.031, 0.135, 0.013, 0.248, 0.123],
}


@dataclass(kw_only=True)
class ChimeHome(NamedCorpus):
    protocol: Literal["strict", "paper"] = "strict"

    name = "CHiME-Home"
    task = Task(tuple(TAGS), "tags", clip_seconds=4.0)
    descriptions = TAGS
    folds = (*DEVELOPMENT_FOLDS, "eval")
    sample_rate = 48_000
    channels = 2
    folder_name = "chime_home"
    landmark = DEVELOPMENT_LIST
    demo = "demo_home"
    archives = (
        Archive(
            "https://archive.org/download/chime-home/chime_home.tar.gz",
            size=4_162_513_717,
            md5="9ce9d584e229b465b3aa08db2d7fee67",
        ),
    )

    def read(self) -> list[Clip]:
        """All development chunks and the refined evaluation ones. Only the refined have folds."""
        folds: dict[str, str | None] = {
            chunk: None for _, chunk in read_list(self.folder / DEVELOPMENT_LIST, columns=2)
        }
        for _, chunk, fold in read_list(self.folder / FOLDS_LIST, columns=3):
            if fold not in DEVELOPMENT_FOLDS:
                raise damaged(self.folder / FOLDS_LIST, f"puts {chunk} in fold {fold!r}")
            folds[chunk] = fold
        folds |= {chunk: "eval" for _, chunk in read_list(self.folder / EVALUATION_LIST, columns=2)}
        return [self._clip(chunk, fold) for chunk, fold in folds.items()]

    def _clip(self, chunk: str, fold: str | None) -> Clip:
        annotation = self.folder / f"chunks/{chunk}.csv"
        vote = dict(read_list(annotation, columns=2)).get("majorityvote")
        if vote is None or set(vote) - {*TAGS, *UNSCORED_TAGS}:
            raise damaged(annotation, "has no majorityvote made of tag letters")
        file = f"chunks/{chunk}{STEREO_SUFFIX}"
        labels = tuple(tag for tag in TAGS if tag in vote)
        return Clip(file, self.folder / file, labels, chunk.rpartition("_chunk")[0], fold)

    def divide(self, fold: str) -> tuple[list[Clip], list[Clip]]:
        test = [clip for clip in self.clips if clip.fold == fold]
        train = [clip for clip in self.clips if clip.fold not in (fold, "eval")]
        if self.protocol == "strict":
            # The official folds are kept, though a few of their segments lie in several.
            segments = {clip.group for clip in test}
            train = [clip for clip in train if clip.fold or clip.group not in segments]
        return train, test

    def notes(self, fold: str) -> list[str]:
        notes = super().notes(fold)
        if self.protocol == "paper" and fold in DEVELOPMENT_FOLDS:
            notes.append(
                "data.protocol=paper trains on chunks recorded seconds away from test chunks, "
                "which can make the score optimistic."
            )
        return notes

    def published(self, system: str, fold: str) -> dict[str, list[float]]:
        # The development figures are means over five folds, so no single run matches them.
        if self.verified and fold == "eval" and system in PUBLISHED_EVALUATION:
            return {"Xu et al.": PUBLISHED_EVALUATION[system]}
        return {}

    def published_pooled(self, system: str, fold: str) -> dict[str, list[float]]:
        if self.verified and fold == "eval":
            return self.published(system, fold) | OTHERS_ON_EVALUATION
        matches = self.verified and self.protocol == "paper" and fold in DEVELOPMENT_FOLDS
        if matches and system in PUBLISHED_DEVELOPMENT:
            return {"Xu et al.": PUBLISHED_DEVELOPMENT[system]}
        return {}

    def submissions(self, fold: str, clips: Sequence[Clip], scores: Tensor) -> dict[str, str]:
        if fold != "eval":
            return {}
        lines = (
            f"{clip.path.name.removesuffix(STEREO_SUFFIX)}.16kHz.wav,{tag},{score}\n"
            for clip, row in zip(clips, scores.tolist(), strict=True)
            for tag, score in zip(TAGS, row, strict=True)
        )
        return {"submission.csv": "".join(lines)}
