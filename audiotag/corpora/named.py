"""A published corpus: found at `data.root`, or else downloaded into the cache."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from audiotag.corpora.corpus import Corpus
from audiotag.corpora.download import Archive, DownloadError, fetch_archives
from audiotag.corpora.user.table import read_table
from audiotag.errors import UserError
from audiotag.utils.files import cache_folder


@dataclass(kw_only=True)
class NamedCorpus(Corpus):
    mirror: str | None = None  # a base URL that serves the same archives
    original: bool = False  # the user states that `root` is an unaltered copy

    has_official_folds = True
    name: ClassVar[str]
    sample_rate: ClassVar[int | None] = None  # None if copies are often resampled
    folder_name: ClassVar[str]  # what the archives unpack to
    landmark: ClassVar[str]  # a file that identifies this corpus's folder
    archives: ClassVar[Sequence[Archive]]
    demo: ClassVar[str]  # the `data` option of its generated counterpart

    def fetch(self) -> Path:
        if self.root is None:
            return self.download(self.archives) / self.folder_name
        root = Path(self.root).expanduser()
        for folder, landmark in self.candidates(root):
            if (folder / landmark).is_file():
                return folder
        problem = f"holds no {self.landmark}" if root.is_dir() else "is not a folder"
        raise UserError(
            f"data.root={self.root} {problem}. Point it at {self.folder_name} or the folder above, "
            f"leave it out to download the corpus, or try generated data with data={self.demo}."
        )

    def candidates(self, root: Path) -> list[tuple[Path, str]]:
        """Where the corpus may be, each with the file that would identify it."""
        return [(root, self.landmark), (root / self.folder_name, self.landmark)]

    def listed_rows(self, path: Path, columns: Sequence[str]) -> list[tuple[str, ...]]:
        """Reads `columns` of a table: each clip's file, class, source recording and fold."""
        table = read_table(path)
        if not set(columns) <= table.columns.keys():
            raise damaged(path, f"needs the columns {', '.join(columns)}")
        rows = list(zip(*map(table.filled_cells, columns), strict=True))
        for name, label, _, fold in rows:
            if label not in self.task.classes or fold not in self.folds:
                raise damaged(path, f"gives {name} the class {label!r} and the fold {fold!r}")
        return rows

    def download(self, archives: Sequence[Archive]) -> Path:
        folder = cache_folder() / "downloads" / self.folder_name
        try:
            fetch_archives(archives, folder, self.mirror)
        except DownloadError as error:
            raise UserError(
                f"{error}\nOr use a copy that you have with data.root=DIR, "
                f"or try generated data with data={self.demo}."
            ) from None
        return folder

    @property
    def verified(self) -> bool:
        """Whether the audio is known to be the corpus. Any audio can have the same layout."""
        return self.root is None or self.original

    @property
    def title(self) -> str:
        return self.name if self.verified else f"Unverified audio in {self.name}'s layout"

    @property
    def identity(self) -> str:
        return self.title

    def rate_for(self, fold: str) -> int:
        return self.sample_rate or super().rate_for(fold)

    def idle_keys(self, fold: str) -> dict[str, str]:
        if self.root is None:
            return {"original": "no data.root is given"}
        return {"mirror": "nothing is downloaded when data.root is given"}

    def notes(self, fold: str) -> list[str]:
        if self.verified:
            return []
        return [
            f"If data.root is an unaltered copy of {self.name}, say so with data.original=true."
        ]


def read_list(path: Path, columns: int, separator: str = ",") -> list[list[str]]:
    """The rows of one of the corpus's own lists."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = [[cell.strip() for cell in row] for row in csv.reader(file, delimiter=separator)]
    except FileNotFoundError:
        raise damaged(path, "is missing") from None
    except (UnicodeDecodeError, csv.Error):
        raise damaged(path, "is not a UTF-8 table") from None
    for line, row in enumerate(rows, 1):
        if any(row) and len(row) != columns:
            raise damaged(path, f"needs {columns} values separated by {separator!r} on line {line}")
    return [row for row in rows if any(row)]


def damaged(path: Path, problem: str) -> UserError:
    return UserError(f"{path} {problem}. Restore it from the corpus's archive.")
