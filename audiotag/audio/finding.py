"""Finds the audio below a folder, and gives a reason for everything else that is there."""

import os
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from audiotag.audio.sound import Sound
from audiotag.errors import UserError

# A file's content decides whether it is audio. But one with any of these suffixes always counts as
# audio, so it is an error if it cannot be read.
AUDIO_SUFFIXES = (
    *(".wav", ".wave", ".bwf", ".rf64", ".w64", ".aif", ".aiff", ".aifc", ".au", ".caf", ".sph"),
    *(".flac", ".ogg", ".oga", ".opus", ".mp3", ".m4a", ".aac", ".wma", ".amr", ".wv", ".wac"),
    *(".mp4", ".mov", ".mkv", ".webm", ".avi", ".3gp"),
)
# Folders that operating systems create. They are ignored, like names that start with a dot.
SYSTEM_NAMES = ("__macosx", "$recycle.bin", "system volume information", "@eadir")
HIDDEN, NOT_AUDIO = "hidden, or left by an operating system", "not audio"


@dataclass
class Contents:
    audio: list[Path] = field(default_factory=list)
    other_files: dict[Path, str] = field(default_factory=dict)  # each with why it is left out
    other_folders: dict[Path, str] = field(default_factory=dict)
    unreachable: dict[Path, str] = field(default_factory=dict)  # these may hold audio

    @property
    def not_audio(self) -> list[Path]:
        """The other files, without the hidden ones."""
        return [path for path, reason in self.other_files.items() if reason == NOT_AUDIO]


def has_audio_suffix(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES) and name.lower() not in AUDIO_SUFFIXES


def is_audio(path: Path) -> bool:
    if has_audio_suffix(path.name):
        return True
    with suppress(UserError):
        sound = Sound.open(path)
        # FFmpeg finds a moment of broken sound in some programs and archives.
        return not sound.findings.is_incomplete or next(sound.blocks).shape[1] > sound.rate / 4
    return False


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_NAMES


def list_files(folder: Path) -> tuple[list[Path], Contents]:
    """The visible files at any depth, and the rest. A linked folder is read only once."""
    files: list[Path] = []
    contents = Contents()
    seen: dict[tuple[int, int], Path] = {}
    waiting = deque([folder])  # links go last, so that a folder is listed under its real name
    while waiting:
        here = waiting.popleft()
        try:
            status = here.stat()
            if (first := seen.setdefault((status.st_dev, status.st_ino), here)) != here:
                contents.other_folders[here] = f"a link to {first.name}, which is read once"
                continue
            entries = sorted(os.scandir(here), key=lambda entry: entry.name)
        except OSError as error:
            contents.unreachable[here] = f"{here}: {error.strerror}"
            continue
        if not entries and here != folder:
            contents.other_folders[here] = "empty"
        for entry in entries:
            path = here / entry.name
            if is_hidden(entry.name):
                contents.other_files |= dict.fromkeys(_all_files(path), HIDDEN)
            # Path.exists raises for some links.
            elif entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110
                target = path.readlink()
                contents.unreachable[path] = f"{path}: is a link to {target}, which is missing"
            elif not entry.is_dir():
                files.append(path)
            elif not entry.is_symlink():
                waiting.appendleft(path)
            elif folder.resolve().is_relative_to(path.resolve()):
                contents.other_folders[path] = "a link to a parent folder"
            else:
                waiting.append(path)
    return sorted(files), contents


def _all_files(path: Path) -> list[Path]:
    if path.is_symlink() or not path.is_dir():
        return [path]
    return [Path(place, name) for place, _, names in os.walk(path) for name in names]


def find_audio(folder: Path) -> Contents:
    files, contents = list_files(folder)
    for path in files:
        if is_audio(path):
            contents.audio.append(path)
        else:
            contents.other_files[path] = NOT_AUDIO
    return contents
