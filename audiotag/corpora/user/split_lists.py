"""A split that lies in files among the class folders, such as testing_list.txt or split.csv."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from audiotag.corpora.user.locating import Locator
from audiotag.corpora.user.names import spelling
from audiotag.corpora.user.parts import NO_NAME
from audiotag.corpora.user.split_in_names import part_named_in
from audiotag.corpora.user.table import TABLE_SUFFIXES, NoRecordings, read_table, read_text
from audiotag.corpora.user.table_split import holds_parts
from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.errors import UserError, some
from audiotag.results.run_folder import is_a_runs_file

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")


def parts_in_lists(
    others: Mapping[str, Path], clips: Sequence[Clip], locator: Locator, account: Account
) -> list[str] | None:
    """Each clip's part, if any of the other files in the folder gives some of them one."""
    recordings = {clip.path.stem for clip in clips}
    classes = {spelling(name) for clip in clips for name in clip.labels or ()}
    parts: dict[str, str] = {}
    for name, path in others.items():
        is_an_annotation = path.name.split(".")[0] in recordings or path.stem in recordings
        if is_an_annotation or is_a_runs_file(path):
            continue
        advice = f"Correct it, or leave it out with data.ignore={path.name}."
        for cells, part in _rows(path, locator, classes):
            found = next(filter(None, (locator.search(cell, cells) for cell in cells)), [])
            if len(found) > 1:
                raise UserError(f"{name} lists a file that could be {some(found, 3)}. {advice}")
            for file in found:
                account.use("file", [name], "the split")
                if parts.setdefault(file, part) != part:
                    raise UserError(
                        f"{name} puts {file} in {part}, but it is in {parts[file]} too. {advice}"
                    )
    return [parts.get(clip.file, NO_NAME) for clip in clips] if parts else None


def _rows(path: Path, locator: Locator, classes: set[str]) -> Iterator[tuple[Sequence[str], str]]:
    """Cells of which one may name a recording, and the part that they belong to."""
    suffix, named = path.suffix.lower(), part_named_in(path.stem)
    if suffix in (*TABLE_SUFFIXES, ".txt"):
        try:
            columns = read_table(path, locator.is_recording).columns
        except UserError as error:
            # A table that says nothing of a split must not stop a folder from being read.
            if not isinstance(error, NoRecordings) and "split" in path.stem.lower():
                raise
        else:
            for column, cells in columns.items():
                are_labels = classes.issuperset(map(spelling, set(cells)))  # such as `train`
                if holds_parts(column, cells) and not are_labels:
                    rows = zip(*columns.values(), strict=True)
                    yield from zip(rows, (cell or NO_NAME for cell in cells), strict=True)
                    return
    if named != NO_NAME and suffix in LIST_SUFFIXES:
        for line in read_text(path).splitlines():
            pieces = line.translate(str.maketrans(',;"', "\t\t\t")).split("\t")
            yield [*map(str.strip, pieces), *line.split()[:1]], named
