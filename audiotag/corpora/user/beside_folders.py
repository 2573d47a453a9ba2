"""Lists and tables that lie among class folders, such as testing_list.txt or speakers.csv."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml

from audiotag.corpora.user.columns import is_named_group
from audiotag.corpora.user.locating import Locator
from audiotag.corpora.user.names import spelling
from audiotag.corpora.user.parts import NO_NAME, role_of
from audiotag.corpora.user.split_in_names import part_named_in
from audiotag.corpora.user.table import TABLE_SUFFIXES, NoRecordings, read_table, read_text
from audiotag.corpora.user.table_split import holds_parts
from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.errors import UserError, some

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv")
NESTED_SUFFIXES = (".json", ".yaml", ".yml")

Row = tuple[Sequence[str], str]  # cells of which one may name a recording, and its part


def parts_in_lists(
    others: Mapping[str, Path], clips: Sequence[Clip], locator: Locator, account: Account
) -> list[str] | None:
    """Each clip's part, if any of the other files in the folder gives some of them one."""
    classes = {spelling(name) for clip in clips for name in clip.labels or ()}
    parts: dict[str, str] = {}
    for name, path in others.items():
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


def ask_about_groups_in_tables(
    others: Mapping[str, Path], clips: Sequence[Clip], locator: Locator, account: Account
) -> None:
    for name, path in others.items():
        for column, cells in _columns(path, locator).items():
            is_shared = 1 < len(set(cells)) <= len(cells) / 2
            if is_named_group(column) and is_shared and len(cells) > len(clips) / 2:
                account.ask(
                    f"{name} gives each recording's {column}, and clips that share one may be too "
                    "similar to divide between training and test. To keep them together, give "
                    f"each {column} a subfolder in its class, or train on a table that has the "
                    "labels too. If it does not matter, add data.group=none.",
                    "file",
                    [name],
                )
                break


def _columns(path: Path, locator: Locator) -> dict[str, list[str]]:
    """The columns of a table of recordings. Any other kind of file has none, and is no error."""
    if path.suffix.lower() in (*TABLE_SUFFIXES, ".txt", ".json"):
        try:
            return read_table(path, locator.is_recording).columns
        except UserError as error:
            is_a_split = "split" in path.stem.lower() and path.suffix.lower() in TABLE_SUFFIXES
            if is_a_split and not isinstance(error, NoRecordings):
                raise
    return {}


def _rows(path: Path, locator: Locator, classes: set[str]) -> Iterator[Row]:
    suffix, named, columns = path.suffix.lower(), part_named_in(path.stem), _columns(path, locator)
    for column, cells in columns.items():
        are_labels = classes.issuperset(map(spelling, set(cells)))  # `train` may be a class
        if holds_parts(column, cells) and not are_labels:
            rows = zip(*columns.values(), strict=True)
            yield from zip(rows, (cell or NO_NAME for cell in cells), strict=True)
            return
    if suffix in NESTED_SUFFIXES:
        with suppress(yaml.YAMLError, ValueError, UserError):
            text = read_text(path)
            content = json.loads(text) if suffix == ".json" else yaml.load(text, yaml.BaseLoader)
            yield from _nested(content, named, classes)
    elif named != NO_NAME and columns:
        yield from ((row, named) for row in zip(*columns.values(), strict=True))
    elif named != NO_NAME and suffix in LIST_SUFFIXES:
        for line in read_text(path).splitlines():
            pieces = line.translate(str.maketrans(',;"', "\t\t\t")).split("\t")
            yield [*map(str.strip, pieces), *line.split()[:1]], named


def _nested(content: object, part: str, classes: set[str]) -> Iterator[Row]:
    """Rows from JSON or YAML, written as {"test": ["a.wav"]} or as {"a.wav": "test"}."""
    if isinstance(content, list):
        for item in content:
            yield from _nested(item, part, classes)
    elif isinstance(content, dict):
        for key, value in content.items():
            named = NO_NAME if spelling(key) in classes else part_named_in(key)
            if isinstance(value, str) and role_of(value) and spelling(value) not in classes:
                yield [key], value
            else:
                yield from _nested(value, named if role_of(named) else part, classes)
    elif isinstance(content, str) and part != NO_NAME and not content.isdecimal():
        yield [content], part
