"""A user's own recordings, in a folder for each class."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from audiotag.audio.sound import find_audio
from audiotag.console import console
from audiotag.corpora.user.corpus import PART_NAMES, UserCorpus
from audiotag.data.clips import Clip
from audiotag.errors import UserError
from audiotag.files import as_text

MIN_SUBFOLDERS = 3  # to train, validate and test on different ones


@dataclass(kw_only=True)
class Folder(UserCorpus):
    """CLASS/a.wav or CLASS/GROUP/a.wav; or either of these under train, valid and test."""

    group: Literal["subfolder", "none"] | None = None

    @property
    def title(self) -> str:
        return as_text(self.folder.name)

    def fetch(self) -> Path:
        if self.root is None:
            raise UserError("data=folder needs a folder with one for each class: data.root=DIR.")
        if not Path(self.root).expanduser().is_dir():
            raise UserError(f"data.root={self.root} is not a folder.")
        return Path(self.root).expanduser()

    def list_clips(self) -> list[Clip]:
        files = [path.relative_to(self.folder) for path in find_audio(self.folder)]
        tops = {file.parts[0].lower() for file in files if len(file.parts) > 1}
        is_split = bool(tops) and tops <= PART_NAMES.keys()
        # Each file's class, then its subfolders.
        places = {file: file.parts[is_split:-1] for file in files}
        if strays := [file for file in files if not places[file]]:
            console.print(f"{len(strays)} file(s) lie in no class's folder, such as {strays[0]}.")
        places = {file: place for file, place in places.items() if place}
        classes = {place[0] for place in places.values()}
        if len(classes) < 2:
            found = f"only {classes.pop()}" if classes else "no audio in such folders"
            raise UserError(
                f"data.root={self.root} needs a folder of audio files for each class, and has "
                f"{found}. If a table holds the labels, use data=manifest data.path=FILE."
            )
        by_subfolder = self.group == "subfolder" or (not self.group and _has_many(places))
        return [
            Clip(
                as_text(file.as_posix()),
                self.folder / file,
                (as_text(place[0]),),
                f"{as_text(place[1])}/" if by_subfolder and place[1:] else "",
                PART_NAMES[file.parts[0].lower()] if is_split else None,
            )
            for file, place in places.items()
        ]


def _has_many(places: dict[Path, tuple[str, ...]]) -> bool:
    """Whether each class could be split by subfolder. A file outside one stands for itself."""
    groups: dict[str, set[str | Path]] = {}
    for file, (name, *subfolders) in places.items():
        groups.setdefault(name, set()).add(subfolders[0] if subfolders else file)
    return min(map(len, groups.values())) >= MIN_SUBFOLDERS
