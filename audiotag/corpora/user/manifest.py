"""A user's own recordings, listed in a table."""

import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from audiotag.audio.finding import list_files
from audiotag.corpora.user.columns import Columns
from audiotag.corpora.user.corpus import Listing, UserCorpus
from audiotag.corpora.user.labels import Labels, read_labels
from audiotag.corpora.user.locating import FileColumn, Locator
from audiotag.corpora.user.parts import NO_NAME, Parts
from audiotag.corpora.user.spare_columns import SpareColumns
from audiotag.corpora.user.split_in_names import split_off_parts
from audiotag.corpora.user.table import TABLE_SUFFIXES, NoRecordings, Table, read_table
from audiotag.corpora.user.table_split import TableSplit
from audiotag.corpora.user.times import Span, ask_about_unnamed_times, read_times
from audiotag.data.account import HEADER, Account
from audiotag.data.clips import Clip
from audiotag.errors import UserError, some
from audiotag.utils.files import as_text

COLUMN_KEYS = ("file", "label", "group", "fold", "start", "end", "duration", "ignore")


@dataclass(kw_only=True)
class Manifest(UserCorpus):
    path: str | None = None
    encoding: str | None = None
    file: str | None = None
    label: str | None = None
    separator: str | None = None
    start: str | None = None
    end: str | None = None
    duration: str | None = None

    @cached_property
    def table_path(self) -> Path:
        """The path of a table, or of a folder of tables."""
        if self.path is None:
            raise UserError("data=manifest needs a table of recordings: data.path=FILE.csv.")
        if not (path := Path(self.path).expanduser()).exists():
            raise UserError(f"data.path={self.path} does not exist.", key="data.path")
        return path

    @property
    def title(self) -> str:
        path = self.table_path
        return as_text(path.resolve().name if path.is_dir() else path.name)

    def fetch(self) -> Path:
        beside = self.table_path if self.table_path.is_dir() else self.table_path.parent
        folder = beside if self.root is None else Path(self.root).expanduser()
        if not folder.is_dir():
            raise UserError(f"data.root={self.root} is not a folder.", key="data.root")
        return folder

    def list_clips(self) -> Listing:
        if not self.table_path.is_dir():
            return self.list_tables([self.table_path])
        files = list_files(self.table_path)[0]
        return self.list_tables([file for file in files if file.suffix.lower() in TABLE_SUFFIXES])

    def list_tables(self, paths: list[Path]) -> Listing:
        """Gives each column its purpose. Anything unclear becomes a question."""
        account, locator = Account(), Locator(self.folder, also_beside=self.root is None)
        table, tables = self._read_tables(paths, locator, account)
        account.use("row", table.header_lines, HEADER)
        for line, content in table.other_lines.items():
            account.leave_out("row", [line], content)
        account.use("row", table.lines, "a clip")

        columns = Columns(table, {key: getattr(self, key) for key in COLUMN_KEYS}, account)
        file_column = FileColumn(columns, locator, tables, start_beside_each=self.root is None)
        files = file_column.files
        spans: list[Span] | None = None
        labels: list[Labels] = []
        parts, part_names, groups = Parts(), None, [""] * len(files)
        with account.asking():
            spans = read_times(columns, file_column)
        split = TableSplit(columns)
        with account.asking():
            labels = read_labels(columns, self.separator)
        with account.asking():
            part_names, where, are_folds = split.read(files, labels or [()] * len(files), tables)
            if divided := split_off_parts({name for of_row in labels for name in of_row}):
                if not part_names and not self.fold:
                    part_names = [divided[of_row[0]][1] if of_row else NO_NAME for of_row in labels]
                labels = [tuple(sorted({divided[name][0] for name in of_row})) for of_row in labels]
            parts = self.assign_parts(part_names, where, are_folds)
        spare = SpareColumns(columns, files, labels or range(len(files)), part_names)
        with account.asking():
            groups = spare.read_groups()
        if spans is None:
            with account.asking():
                ask_about_unnamed_times(columns, file_column)
        spare.leave_out_or_ask()
        spans = spans or [(None, None)] * len(files)
        if not account.questions:  # otherwise the rows may differ in times that were not read
            _require_each_clip_once(table, files, spans, account)

        audio = list(map(locator.path, files))
        rows = zip(files, audio, labels, groups, spans, table.lines, strict=bool(labels))
        clips = [
            Clip(file, path, of_row, group, start=start, end=end, origin=line)
            for file, path, of_row, group, (start, end), line in rows
        ]
        listing = Listing(clips, account, "row", paths, audio, table.notes)
        return listing.with_parts(parts, part_names)

    def _read_tables(
        self, paths: list[Path], locator: Locator, account: Account
    ) -> tuple[Table, list[str]]:
        """All tables joined, and for each row the name of its table if they are in a folder."""
        if not self.table_path.is_dir():
            table = read_table(self.table_path, locator.is_recording, self.encoding)
            return table, [""] * len(table.lines)
        tables = {}
        for path in paths:
            name = as_text(path.relative_to(self.table_path).as_posix())
            try:
                tables[name] = read_table(path, locator.is_recording, self.encoding)
                account.use("file", [name], "a table")
            except NoRecordings:
                account.leave_out("file", [name], "not a table of recordings and their labels")
        if not tables:
            raise NoRecordings(
                f"data.path={self.path} holds no table that lists recordings.", key="data.path"
            )
        names = [name for name, table in tables.items() for _ in table.lines]
        return Table.joined(str(self.table_path), tables), names


def _require_each_clip_once(
    table: Table, files: Sequence[str], spans: Sequence[Span], account: Account
) -> None:
    clips = list(zip(map(posixpath.normpath, files), spans, strict=True))
    counts = Counter(clips)
    if lines := [line for line, clip in zip(table.lines, clips, strict=True) if counts[clip] > 1]:
        ((name, _), count), *_ = counts.most_common(1)
        account.ask(
            f"{table.name} lists {name} {count} times; see {some(lines)}. Use one row for each "
            "file or part of a file, and separate its labels with semicolons.",
            "row",
            lines,
        )
