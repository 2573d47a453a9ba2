"""A run's saved scores, joined to the true labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from audiotag.metrics import Judged
from audiotag.runs.record import RunRecord
from audiotag.runs.run_folder import RunFolder
from audiotag.task import Task
from audiotag.utils.tables import read_table

FILES = {
    "test": "predictions.csv",
    "valid": "valid_predictions.csv",
    "cross_validation": "cross_validation.csv",
}
# Where ROC curves are read off: most densely where they bend.
FALSE_POSITIVE_RATES = np.linspace(0, 1, 41) ** 2


def rows_of(part: str, splits: Sequence[Mapping[str, str]]) -> list[Mapping[str, str]]:
    parts = ("train", "valid") if part == "cross_validation" else (part,)
    return [row for row in splits if row["part"] in parts]


class Mistake(NamedTuple):
    file: str
    truth: str
    verdict: str
    score: float  # of the class that the verdict names


@dataclass(frozen=True)
class Predictions:
    task: Task
    files: list[str]
    groups: list[str]
    truth: np.ndarray  # (clips, classes), boolean
    scores: np.ndarray  # (clips, classes)
    thresholds: np.ndarray | float = 0.5  # (classes,), or a row for each clip

    @classmethod
    def read(
        cls, run: RunFolder, record: RunRecord, part: str, splits: Sequence[Mapping[str, str]]
    ) -> "Predictions":
        header, *rows = read_table(run.path / FILES[part])
        clips = rows_of(part, splits)
        if [row[0] for row in rows] != [clip["file"] for clip in clips]:
            raise ValueError(f"{FILES[part]} and splits.csv list different clips")
        first = 3 if any(clip.get("start") for clip in clips) else 1
        # Reading a run imports no code, so a user's kind of task counts as the nearest of ours.
        task = Task(tuple(header[first:]), "scenes" if record.one_label else "tags", 0)
        known = set(task.classes)  # a class's own name may hold a semicolon
        cells = (clip["labels"] for clip in clips)
        truth = task.targets([c] if c in known else filter(None, c.split(";")) for c in cells)
        scores = np.array([row[first:] for row in rows], float).reshape(truth.shape)
        files, groups = ([clip[key] for clip in clips] for key in ("clip", "group"))
        thresholds = np.array([record.thresholds.get(name, 0.5) for name in task.classes])
        return cls(task, files, groups, truth, scores, thresholds)

    @classmethod
    def joined(cls, parts: Sequence["Predictions"]) -> "Predictions":
        return cls(
            parts[0].task,
            [file for part in parts for file in part.files],
            [group for part in parts for group in part.groups],
            np.concatenate([part.truth for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([np.broadcast_to(part.thresholds, part.scores.shape) for part in parts]),
        )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.task.classes

    @property
    def judged(self) -> Judged:
        return Judged(self.truth, self.scores, self.task.decide(self.scores, self.thresholds))

    def roc(self, column: int) -> np.ndarray | None:
        """True positive rates at FALSE_POSITIVE_RATES, if the clips can judge the class."""
        truth, scores = self.truth[:, column], self.scores[:, column]
        if truth.all() or not truth.any():
            return None
        negatives = np.append(-np.sort(-scores[~truth]), -np.inf)
        thresholds = negatives[(FALSE_POSITIVE_RATES * (len(negatives) - 1)).astype(int)]
        return 1 - np.searchsorted(np.sort(scores[truth]), thresholds, "right") / truth.sum()

    def worst_mistakes(self, count: int) -> list[Mistake]:
        """The clips with the most confident errors, each once."""
        if not self.task.one_label:
            is_wrong = self.judged.detected != self.truth
            # How far a score lies on the wrong side, as a share of how far it could.
            room = np.where(self.truth, self.thresholds, 1 - self.thresholds).clip(min=1e-9)
            errors = np.where(is_wrong, np.abs(self.scores - self.thresholds) / room, -1)
            columns, badness, wrong = errors.argmax(1), errors.max(1), is_wrong.any(1)
        else:
            columns = self.scores.argmax(1)
            badness = self.scores.max(1) - (self.scores * self.truth).sum(1)
            wrong = columns != self.truth.argmax(1)
        mistakes: dict[str, Mistake] = {}
        for row in np.flatnonzero(wrong)[np.argsort(-badness[wrong], kind="stable")]:
            if len(mistakes) == count:
                break
            column = columns[row]
            truth = "; ".join(self.classes[index] for index in np.flatnonzero(self.truth[row]))
            verb = "missed" if self.truth[row, column] else "heard"
            verdict, score = f"{verb} {self.classes[column]}", float(self.scores[row, column])
            mistakes.setdefault(self.files[row], Mistake(self.files[row], truth, verdict, score))
        return list(mistakes.values())
