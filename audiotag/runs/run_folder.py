"""The record of one run. `metrics.json` is written last, and marks the run as finished."""

import hashlib
import json
import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.errors import UserError
from audiotag.runs.record import RunRecord
from audiotag.utils.files import file_digest, write_bytes, write_text
from audiotag.utils.tables import read_table, table_bytes, write_table

FORMAT_VERSION = 3
LOGS = re.compile(r"\.?wandb.*|\.logged-\w+|csv|tensorboard")
OWN_FILES = re.compile(
    r"config\.yaml|model\.pt|metrics\.json|error\.txt|stage\d+\.ckpt|(splits|account|history|confusion"
    r"|skipped|cross_validation|submission|kaggle|(valid_|stage\d+_)?predictions)\.csv"
)


class Damaged(UserError):
    """A run's file is not as the run saved it."""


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

    def write_account(self, account: Account) -> None:
        write_table(
            self.path / "account.csv", ["kind", "name", "outcome", "detail"], account.rows()
        )

    def write_history(self, epochs: Sequence[Mapping[str, Any]]) -> None:
        columns = list(dict.fromkeys(name for epoch in epochs for name in epoch))
        write_table(self.path / "history.csv", columns, ([*map(e.get, columns)] for e in epochs))

    def read_history(self) -> list[dict[str, Any]]:
        if not (self.path / "history.csv").exists():
            return []
        header, *rows = read_table(self.path / "history.csv")
        return [
            {name: json.loads(cell or "null") for name, cell in zip(header, row, strict=True)}
            for row in rows
        ]

    def write_predictions(
        self, name: str, clips: Sequence[Clip], classes: Sequence[str], scores: np.ndarray
    ) -> None:
        write_clips(self.path / name, clips, classes, (row.tolist() for row in scores))

    def write_confusion(self, classes: Sequence[str], counts: list[list[int]]) -> None:
        rows = ([name, *row] for name, row in zip(classes, counts, strict=True))
        write_table(self.path / "confusion.csv", ["true class", *classes], rows)

    def read_confusion(self) -> list[list[int]]:
        """A row for each true class; none for tags, or without test labels."""
        path = self.path / "confusion.csv"
        if not path.exists():
            return []
        return [list(map(int, row[1:])) for row in read_table(path)[1:]]

    def finish(self, record: RunRecord) -> None:
        names = sorted(path.name for path in self.path.iterdir() if path.suffix != ".ckpt")
        files = {name: _digest(self.path / name) for name in filter(OWN_FILES.fullmatch, names)}
        content = {"format_version": FORMAT_VERSION, **record.as_json(), "files": files}
        content["digest"] = _digest_of_metrics(content)
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False)
        write_text(self.path / "metrics.json", text + "\n")
        for checkpoint in self.path.glob("stage*.ckpt"):
            checkpoint.unlink()

    def read_record(self) -> RunRecord:
        return RunRecord.upgraded(self.read_metrics())

    def read_metrics(self) -> dict[str, Any]:
        """`metrics.json` as it is stored, once its digest has been checked."""
        path = self.path / "metrics.json"
        try:
            metrics = json.loads(path.read_bytes().decode(errors="surrogateescape"))
            if metrics["format_version"] > FORMAT_VERSION:
                raise UserError(f"{self.path} was saved by a newer audiotag. Upgrade to open it.")
            has_digest = metrics["format_version"] > 1 or "digest" in metrics
            if has_digest and metrics.pop("digest") != _digest_of_metrics(metrics):
                raise ValueError
        except (ValueError, LookupError, TypeError):
            raise Damaged(f"{path} is damaged or has been edited") from None
        return metrics

    def require_intact(self, names: Iterable[str] | None = None) -> None:
        """Of a finished run: these files, or all. Format 1 kept no digests."""
        digests = self.read_metrics().get("files", {})
        for name in digests if names is None else digests.keys() & names:
            if not (self.path / name).is_file():
                raise Damaged(f"{self.path / name} is missing")
            if _digest(self.path / name) != digests[name]:
                raise Damaged(f"{self.path / name} is damaged or has been edited")

    def damage(self) -> str | None:
        """What is wrong with a finished run, if anything."""
        try:
            self.require_intact()
        except Damaged as error:
            return str(error)
        return None

    def set_aside(self) -> Path:
        """Moves the run's files into a hidden folder, so that it can be trained again."""
        folder = self.path / f".damaged-{time.time_ns()}"
        folder.mkdir()
        # metrics.json goes last, so a run that is stopped meanwhile is still seen to be damaged.
        for path in sorted(self.path.iterdir(), key=lambda path: path.name == "metrics.json"):
            if OWN_FILES.fullmatch(path.name) or LOGS.fullmatch(path.name):
                path.rename(folder / path.name)
        return folder


def _digest(path: Path) -> str:
    """Text is the same with either line end, as Git may change those."""
    if path.suffix == ".pt":
        return file_digest(path)[:32]
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while lines := file.readlines(2**20):
            digest.update(b"".join(lines).replace(b"\r\n", b"\n"))
    return digest.hexdigest()[:32]


def _digest_of_metrics(metrics: Mapping[str, Any]) -> str:
    text = json.dumps(metrics, ensure_ascii=False)
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:32]


def is_a_runs_file(path: Path) -> bool:
    is_in_a_run = all((path.parent / name).exists() for name in ("config.yaml", "splits.csv"))
    return is_in_a_run and bool(OWN_FILES.fullmatch(path.name.lower()))


def write_clips(
    path: Path, clips: Sequence[Clip], header: Sequence[str], rows: Iterable[Sequence[object]]
) -> None:
    write_bytes(path, clip_table(clips, header, rows))


def clip_table(
    clips: Sequence[Clip], header: Sequence[str], rows: Iterable[Sequence[object]]
) -> Iterator[bytes]:
    """In pieces, a CSV file that starts with each clip's file and, if any has them, its times."""
    first = ["file", "start", "end"] if any(clip.times for clip in clips) else ["file"]
    lines = (
        [*(getattr(c, key) for key in first), *row] for c, row in zip(clips, rows, strict=True)
    )
    yield table_bytes([[*first, *header]])
    while piece := table_bytes(islice(lines, 1000)):
        yield piece


def find_runs(folder: Path) -> Iterator[RunFolder]:
    """The run folders at or below `folder`, finished or not."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the one that holds the run folders.")
    seen = set()  # links may lead in circles
    for place, folders, files in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(place)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if len({"config.yaml", "splits.csv", "valid_predictions.csv"} & set(files)) > 1:
            folders.clear()
            yield RunFolder(Path(place))
