"""Finds the file that a table's cell names, even without its extension or its folders."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from audiotag.audio.finding import has_audio_suffix, is_audio, is_hidden, list_files
from audiotag.audio.sound import Sound
from audiotag.corpora.user.columns import Columns
from audiotag.corpora.user.names import spelling, whole_number, words
from audiotag.errors import UserError, some
from audiotag.utils.files import as_file_name, as_text

SAMPLED_ROWS = 30
NOT_LISTED = "not listed in the table"


def _key(name: str) -> str:
    """For comparing names: Windows ignores letter case, and macOS encodes accents differently."""
    return unicodedata.normalize("NFC", name).casefold()


class Locator:
    """Names are relative to `folder`, with forward slashes."""

    def __init__(self, folder: Path, also_beside: bool) -> None:
        """With `also_beside`, audio is also looked for in a folder such as ../audio."""
        self.folder, self.also_beside = folder, also_beside

    def path(self, name: str) -> Path:
        return self.folder / as_file_name(name)

    def exists(self, name: str) -> bool:
        return bool(name) and os.path.isfile(self.path(name))  # noqa: PTH113 (this never raises)

    def is_recording(self, cell: str) -> bool:
        return bool(self.search(cell))

    def search(self, cell: str, row: Sequence[str] = ()) -> list[str]:
        """The audio files whose paths agree with all that the cell says.

        Among several, those in a folder that is named in the same `row` are preferred.
        """
        *folders, name = _key(posixpath.normpath(cell.replace("\\", "/"))).split("/")
        found = []
        for file in self._by_name.get(name) or self._by_name.get(whole_number(name)) or []:
            own = _key(file).split("/")[:-1]
            agrees = all(a == b for a, b in zip(own[::-1], folders[::-1], strict=False))
            if agrees and is_audio(self.path(file)):
                found.append(file)
        if len(found) > 1:
            hints = {spelling(prefix + cell) for cell in row for prefix in ("", "fold")}
            hinted = {f: sum(spelling(part) in hints for part in f.split("/")[:-1]) for f in found}
            found = [file for file in found if hinted[file] == max(hinted.values())]
        return found

    def respelt(self, name: str) -> str:
        """The one file whose whole path differs from the name only in case or in accents."""
        found = [file for file in self.search(name) if _key(file) == _key(posixpath.normpath(name))]
        return found[0] if len(found) == 1 else name

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        files = list_files(self.folder)[0]
        if self.also_beside and not any(has_audio_suffix(file.name) for file in files):
            for other in self.folder.parent.glob("*[aA]udio*/"):
                files += list_files(other)[0]
        by_name = defaultdict(list)
        for path in files:
            file = as_text(Path(os.path.relpath(path, self.folder)).as_posix())
            for name in {as_text(path.name), as_text(path.stem)}:
                by_name[_key(name)].append(file)
        return dict(by_name)


class FileColumn:
    """Finds the column of files, and each row's file."""

    def __init__(
        self, columns: Columns, locator: Locator, tables: Sequence[str], start_beside_each: bool
    ) -> None:
        """`tables` names each row's table, where there are several."""
        self.columns, self.table = columns, columns.table
        self.locator, self.tables = locator, tables
        self.start_beside_each = start_beside_each
        # Sorted, so that the sample does not depend on the order of the table's rows.
        rows = sorted(zip(*self.table.columns.values(), range(len(tables)), strict=True))
        self._sampled_rows = [row[-1] for row in rows[:: 1 + len(rows) // SAMPLED_ROWS]]
        column = (columns.named("file") or [self._likeliest_column()])[0]
        columns.use([column], "the files")
        self.files = self._find(self.table.filled_cells(column))
        self._account_for_files()

    @cached_property
    def lengths(self) -> dict[int, float]:
        """The file's length in seconds, for a sample of the rows."""
        lengths = {}
        for row in self._sampled_rows:
            with suppress(UserError):  # decoding lists all bad files at once
                sound = Sound.open(self.locator.path(self.files[row]))
                if sound.findings.stated_samples:
                    lengths[row] = sound.findings.stated_samples / sound.rate
        return lengths

    def _as_written(self, row: int, cell: str) -> str:
        start = posixpath.dirname(self.tables[row]) if self.start_beside_each else ""
        return posixpath.join(start, cell.replace("\\", "/"))

    def _likeliest_column(self) -> str:
        """The column whose cells name the most files."""

        def as_written(cells: list[str]) -> frozenset[str]:
            names = (self._as_written(row, cells[row]) for row in self._sampled_rows)
            return frozenset(filter(self.locator.exists, names))

        def by_searching(cells: list[str]) -> frozenset[str]:
            found = (self.locator.search(cells[row]) for row in self._sampled_rows)
            return frozenset(files[0] for files in found if files)

        free = self.columns.free
        likely = {name: cells for name, cells in free.items() if any(map(has_audio_suffix, cells))}
        best = list(likely or free)
        for find in (as_written, by_searching) if len(likely) != 1 else ():
            found = {name: find(free[name]) for name in best}
            if most := max(map(len, found.values()), default=0):
                # Columns that name the same files are as good as each other.
                by_files = {files: name for name, files in found.items() if len(files) == most}
                best = list(by_files.values())
                break
        if len(best) != 1:
            raise UserError(
                f"{self.table.name} has several columns that could hold the files: "
                f"{some(best, 12)}. Choose one with data.file=COLUMN."
            )
        return best[0]

    def _find(self, cells: list[str]) -> list[str]:
        files = [self._as_written(row, cell) for row, cell in enumerate(cells)]
        missing = [row for row, file in enumerate(files) if not self.locator.exists(file)]
        unclear = {}
        for row in missing:
            # If most paths exist, a missing file must not be replaced by another of the same name.
            if len(missing) <= len(files) / 2:
                files[row] = self.locator.respelt(files[row])
                continue
            hints = [*(of[row] for of in self.table.columns.values()), *words(self.tables[row])]
            found = self.locator.search(cells[row], hints)
            files[row] = found[0] if found else files[row]
            if len(found) > 1:
                unclear[row] = f"{cells[row]} could be {some(found, 3, ' or ')}"
        if unclear:
            row = min(unclear)
            self.columns.account.ask(
                f"{self.table.at(row)}: {unclear[row]}. Write full paths, or name the folder to "
                "use with data.root=DIR.",
                "row",
                (self.table.lines[row] for row in unclear),
            )
        return files

    def _account_for_files(self) -> None:
        """Also names unlisted audio in the same folders, which the user may have forgotten."""
        account, listed = self.columns.account, set(map(posixpath.normpath, self.files))
        account.use("file", sorted(listed), "audio")
        for folder in sorted(set(map(posixpath.dirname, listed))):
            with suppress(OSError):
                names = sorted(as_text(path.name) for path in self.locator.path(folder).iterdir())
                audio = (name for name in names if has_audio_suffix(name) and not is_hidden(name))
                files = (posixpath.join(folder, name) for name in audio)
                account.leave_out("file", (f for f in files if f not in listed), NOT_LISTED)
