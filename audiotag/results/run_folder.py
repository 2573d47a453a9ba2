"""The record of one run. `metrics.json` is written last, and marks the run as finished."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from audiotag.data.clips import Clip
from audiotag.errors import UserError
from audiotag.files import write_text
from audiotag.results.tables import read_table, write_table

if TYPE_CHECKING:  # reading runs needs no torch
    from torch import Tensor

FORMAT_VERSION = 1
METRIC_TITLES = {"eer": "EER", "accuracy": "accuracy"}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def model(self) -> Path:
        return self.path / "model.pt"

    @property
    def error(self) -> Path:
        """Why the latest attempt failed, if it did."""
        return self.path / "error.txt"

    @property
    def finished(self) -> bool:
        return (self.path / "metrics.json").exists()

    def checkpoint(self, stage: int) -> Path:
        return self.path / f"stage{stage}.ckpt"

    def write_config(self, config: Mapping[str, Any]) -> None:
        text = yaml.safe_dump(dict(config), sort_keys=False, allow_unicode=True)
        write_text(self.path / "config.yaml", text)

    def read_config(self) -> dict[str, Any]:
        # Not the faster C loader, which refuses a path that the locale could not decode.
        return yaml.safe_load((self.path / "config.yaml").read_bytes())

    def write_splits(self, rows: Sequence[tuple[str, Clip, str]]) -> None:
        """Each row is a part, a clip and the digest of its audio."""
        write_clips(
            self.path / "splits.csv",
            [clip for _, clip, _ in rows],
            ["part", "group", "labels", "subset", "audio_digest"],
            ([part, c.group, ";".join(c.labels or ()), c.subset, audio] for part, c, audio in rows),
        )

    def read_splits(self) -> list[dict[str, str]]:
        """With `clip`, a name that also tells the parts of one file apart."""
        header, *lines = read_table(self.path / "splits.csv")
        rows = [dict(zip(header, line, strict=True)) for line in lines]
        for row in rows:
            times = f" at {row['start']}-{row['end']} s" if row.get("start") else ""
            row["clip"] = row["file"] + times
        return rows

    def write_history(self, epochs: Sequence[Mapping[str, Any]]) -> None:
        write_table(self.path / "history.csv", list(epochs[0]), (list(e.values()) for e in epochs))

    def read_history(self) -> list[dict[str, Any]]:
        if not (self.path / "history.csv").exists():
            return []
        header, *rows = read_table(self.path / "history.csv")
        return [
            {name: json.loads(cell or "null") for name, cell in zip(header, row, strict=True)}
            for row in rows
        ]

    def write_predictions(
        self, name: str, clips: Sequence[Clip], classes: Sequence[str], scores: "Tensor"
    ) -> None:
        write_clips(self.path / name, clips, classes, scores.tolist())

    def write_confusion(self, classes: Sequence[str], counts: "Tensor") -> None:
        rows = ([name, *row] for name, row in zip(classes, counts.tolist(), strict=True))
        write_table(self.path / "confusion.csv", ["true class", *classes], rows)

    def read_confusion(self) -> list[list[int]]:
        """A row for each true class; none for tags, or without test labels."""
        path = self.path / "confusion.csv"
        if not path.exists():
            return []
        return [list(map(int, row[1:])) for row in read_table(path)[1:]]

    def finish(self, metrics: Mapping[str, Any]) -> None:
        content = {"format_version": FORMAT_VERSION, **metrics}
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
        write_text(self.path / "metrics.json", text + "\n")
        for checkpoint in self.path.glob("stage*.ckpt"):
            checkpoint.unlink()

    def read_metrics(self) -> dict[str, Any]:
        metrics = json.loads((self.path / "metrics.json").read_bytes())
        if metrics["format_version"] > FORMAT_VERSION:
            raise UserError(f"{self.path} was saved by a newer audiotag. Upgrade to open it.")
        return metrics


def write_clips(
    path: Path, clips: Sequence[Clip], header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    """A table that starts with each clip's file and, if any has them, its times."""
    first = ["file", "start", "end"] if any(clip.times for clip in clips) else ["file"]
    lines = (
        [*(getattr(c, key) for key in first), *row] for c, row in zip(clips, rows, strict=True)
    )
    write_table(path, [*first, *header], lines)


def find_runs(folder: Path) -> Iterator[RunFolder]:
    """The run folders at or below `folder`, finished or not."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the one that holds the run folders.")
    for place, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if {"config.yaml", "splits.csv"} <= set(files):
            folders.clear()
            yield RunFolder(Path(place))
