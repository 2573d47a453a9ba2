"""The record of one run. `metrics.json` is written last, and marks the run as finished."""

import csv
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from torch import Tensor

from audiotag.data.clips import Clip
from audiotag.data.splits import Split
from audiotag.files import write_text
from audiotag.results.tables import write_table

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model.pt"

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    def checkpoint(self, stage: int) -> Path:
        return self.path / f"stage{stage}.ckpt"

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)
        write_text(self.path / "config.yaml", text)

    def write_splits(self, split: Split) -> None:
        rows = (
            [clip.file, part, clip.group, ";".join(clip.labels or ()), clip.subset]
            for part, clip in split
        )
        write_table(self.path / "splits.csv", ["file", "part", "group", "labels", "subset"], rows)

    def write_history(self, epochs: Sequence[Mapping[str, Any]]) -> None:
        write_table(self.path / "history.csv", list(epochs[0]), (list(e.values()) for e in epochs))

    def write_predictions(
        self, name: str, clips: Sequence[Clip], classes: Sequence[str], scores: Tensor
    ) -> None:
        rows = ([clip.file, *row] for clip, row in zip(clips, scores.tolist(), strict=True))
        write_table(self.path / name, ["file", *classes], rows)

    def write_confusion(self, classes: Sequence[str], counts: Tensor) -> None:
        rows = ([name, *row] for name, row in zip(classes, counts.tolist(), strict=True))
        write_table(self.path / "confusion.csv", ["true class", *classes], rows)

    def read_confusion(self) -> list[list[int]]:
        """A row for each true class; none for tags, or without test labels."""
        path = self.path / "confusion.csv"
        if not path.exists():
            return []
        with path.open(newline="", encoding="utf-8") as file:
            return [list(map(int, row[1:])) for row in list(csv.reader(file))[1:]]

    def finish(self, metrics: Mapping[str, Any]) -> None:
        content = {"format_version": FORMAT_VERSION, **metrics}
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
        write_text(self.path / "metrics.json", text + "\n")
        for checkpoint in self.path.glob("stage*.ckpt"):
            checkpoint.unlink()

    def read_metrics(self) -> dict[str, Any]:
        return json.loads((self.path / "metrics.json").read_bytes())
