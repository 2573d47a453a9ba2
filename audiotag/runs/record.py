"""What `metrics.json` holds. docs/results.md describes each field."""

from typing import Any

from pydantic import BaseModel

ByClass = dict[str, float | None]  # None where the clips cannot judge a class
Published = dict[str, list[float]]  # by the system's name: each class, then the mean


class _Record(BaseModel, defer_build=True):
    def as_json(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class Measured(_Record):
    score: float | None
    per_class: ByClass


class Detection(_Record):
    threshold: dict[str, float]
    precision: ByClass
    recall: ByClass
    false_alarms_per_hour: ByClass
    hours_without: dict[str, float] = {}
    detected: dict[str, int] = {}


class Scores(Measured):
    """Of a set of clips. Its own `score` and `per_class` are those of the task's metric."""

    ap: Measured | None = None
    auc: Measured | None = None
    f1: Measured | None = None
    clips: int
    positives: dict[str, int]
    subsets: dict[str, "Scores"] = {}
    detection: Detection | None = None


class StageScores(Scores):
    """Of the test clips after one stage of training."""

    valid: Scores
    best_epoch: int


class Pooled(_Record):
    folds: list[str]
    published: Published


class Cost(_Record):
    parameters: int
    multiply_adds: int  # for one clip
    clip_seconds: float


class RunRecord(StageScores):
    metric: str
    one_label: bool
    earlier_stages: list[StageScores]
    corpus: str
    fold: int | str
    protocol: str | None
    descriptions: dict[str, str]
    notes: list[str]
    published: Published
    pooled: Pooled
    precision: str
    data_fingerprint: str
    code_fingerprint: str
    cross_validated: Scores | None = None  # of the training and validation clips
    cost: Cost | None = None
    outside_data: list[str] = []  # what it has learnt from besides the corpus
    versions: dict[str, str | None] = {}
    hardware: dict[str, Any] = {}
    commit: str | None = None

    @classmethod
    def upgraded(cls, stored: dict[str, Any]) -> "RunRecord":
        """From the `metrics.json` of any release."""
        missing_in_old_runs = {
            "one_label": stored["metric"] == "accuracy",
            "pooled": {"folds": [str(stored["fold"])], "published": stored["published"]},
        }
        record = cls.model_validate(missing_in_old_runs | stored)
        if stored["format_version"] == 1:  # it kept the fold 01 as the number 1
            same = (f for f in record.pooled.folds if f.lstrip("0") == str(record.fold).lstrip("0"))
            if str(record.fold) not in record.pooled.folds:
                record.fold = next(same, record.fold)
        return record

    @property
    def thresholds(self) -> dict[str, float]:
        """Empty where the task uses none, and in runs of the first release."""
        return self.valid.detection.threshold if self.valid.detection else {}
