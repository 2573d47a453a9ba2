"""A user's own recordings, in a folder for each class."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from audiotag.audio.finding import Contents, find_audio
from audiotag.corpora.user.beside_folders import ask_about_groups_in_tables, parts_in_lists
from audiotag.corpora.user.corpus import Listing, UserCorpus
from audiotag.corpora.user.labels import Labels, labels_of_folders
from audiotag.corpora.user.layout import Layout
from audiotag.corpora.user.locating import NOT_LISTED, Locator
from audiotag.corpora.user.manifest import Manifest
from audiotag.corpora.user.names import pick
from audiotag.corpora.user.parts import NO_NAME, Parts, says_fold
from audiotag.corpora.user.split_in_names import parts_in_file_names, split_off_parts
from audiotag.corpora.user.table import TABLE_SUFFIXES
from audiotag.data.account import Account, Outcome
from audiotag.data.clips import Clip
from audiotag.data.recordings import as_reason
from audiotag.errors import UserError
from audiotag.runs.run_folder import is_a_runs_file
from audiotag.utils.files import as_text


class OnlyTables(UserError):
    """The folder has no folders of classes, but tables that may hold the labels."""


@dataclass(kw_only=True)
class Folder(UserCorpus):
    group: Literal["subfolder", "none"] | None = None
    fold: Literal["none"] | None = None
    layout: str | None = None

    # Whether it was given to `check` or `evaluate`, where advice about `data=` does not apply.
    is_command_argument = False

    @property
    def title(self) -> str:
        return as_text(self.folder.name)

    def fetch(self) -> Path:
        if self.root is None:
            raise UserError("data=folder needs data.root=DIR, with a subfolder for each class.")
        if not Path(self.root).expanduser().is_dir():
            raise UserError(f"data.root={self.root} is not a folder.", key="data.root")
        return Path(self.root).expanduser()

    def list_clips(self) -> Listing:
        contents = find_audio(self.folder)
        account = self._account_for(contents)
        listing = Listing([], account, "file", [], contents.audio)
        paths = self._not_ignored(contents, account, listing)
        if metadata := self._from_metadata(contents):
            metadata.account.entries = account.entries | metadata.account.entries
            return metadata

        paths = _in_folders(paths, account)
        if not paths:
            raise self._no_classes("no audio in such folders", contents)
        layout = Layout(paths, self.layout, self.fold != "none", account)
        folders, parts_of_files = layout.classes, layout.parts
        if not self.layout and (divided := split_off_parts(set(folders))):
            if not parts_of_files and not self.fold:
                parts_of_files = [divided[name][1] for name in folders]
            folders = [divided[name][0] for name in folders]
        if not (classes := set(folders) - {NO_NAME}):
            raise self._no_classes("only folders that are parts of a split", contents)
        if len(classes) == 1 and self.fold != "none":
            raise self._no_classes(f"only {classes.pop()}", contents)
        labels: dict[str, Labels] = {name: (name,) for name in classes}
        with account.asking():
            labels = labels_of_folders(classes, self.title)
        groups = layout.groups if self.group != "none" else [""] * len(paths)
        if self.group == "subfolder" and not any(groups):
            account.ask(
                "data.group=subfolder would do nothing, as no class has several subfolders."
            )

        rows = [row for row, name in enumerate(folders) if name != NO_NAME]
        files = list(paths)
        account.leave_out("file", files, "in no class's folder")
        account.use("file", (files[row] for row in rows), "a clip")
        listing.clips = [
            Clip(files[r], paths[files[r]], labels[folders[r]], groups[r], origin=files[r])
            for r in rows
        ]
        names = [parts_of_files[row] for row in rows] if parts_of_files else None
        parts, others = Parts(), self._others(contents)
        locator = Locator(self.folder, also_beside=False)
        if not self.group and not any(groups):
            ask_about_groups_in_tables(others, listing.clips, locator, account)
        with account.asking():
            if names is None and not self.fold:
                names = self._split_beyond_folders(listing, others, locator, classes)
            if not account.questions:
                parts = self.assign_parts(names, self.title, any(map(says_fold, set(names or ()))))
        return listing.with_parts(parts, names)

    def _split_beyond_folders(
        self, listing: Listing, others: dict[str, Path], locator: Locator, classes: set[str]
    ) -> list[str] | None:
        files = [clip.file for clip in listing.clips]
        names = parts_in_lists(others, listing.clips, locator, listing.account)
        for name, path in others.items():
            if listing.account.entries["file", name].outcome == Outcome.USED:
                listing.tables.append(path)
        return names or (None if self.layout else parts_in_file_names(files, classes))

    def _others(self, contents: Contents) -> dict[str, Path]:
        """By name, the files that may describe all the recordings, such as a list of test files."""
        stems = {path.stem for path in contents.audio}
        return {
            self._name(path): path
            for path in contents.not_audio
            if not {path.stem, path.name.split(".")[0]} & stems and not is_a_runs_file(path)
        }

    def _name(self, path: Path) -> str:
        return as_text(path.relative_to(self.folder).as_posix())

    def _account_for(self, contents: Contents) -> Account:
        account = Account()
        account.leave_out("file", map(self._name, contents.audio), NOT_LISTED)
        for path, reason in contents.other_files.items():
            account.leave_out("file", [self._name(path)], reason)
        for path, reason in contents.other_folders.items():
            account.leave_out("folder", [self._name(path)], reason)
        for path, fault in contents.unreachable.items():
            account.leave_out("file", [self._name(path)], as_reason(fault, path))
        # A whole class may be in a format that cannot be read, so such folders are named too.
        with_audio = {path.parent for path in contents.audio}
        with_audio |= {parent for folder in with_audio for parent in folder.parents}
        with_files = {path.parent for path in contents.not_audio}
        for folder in sorted(with_files - with_audio - {self.folder}):
            account.leave_out("folder", [self._name(folder)], "holds no audio")
        return account

    def _not_ignored(
        self, contents: Contents, account: Account, listing: Listing
    ) -> dict[str, Path]:
        """The audio files by name, without the folders or files that `data.ignore` names."""
        paths = {self._name(path): path for path in contents.audio}
        if self.ignore:
            everything = [*contents.audio, *contents.unreachable, *contents.other_files]
            names = {part for path in everything for part in self._name(path).split("/")}
            # A recording can be named too, but a message should not offer each of them.
            names -= {path.name for path in contents.audio if path.name not in self.ignore}
            ignored = set(pick("ignore", self.ignore, names, "folder"))
            dropped = {path for path in everything if ignored & {*self._name(path).split("/")}}
            account.leave_out("file", map(self._name, dropped), "named by data.ignore")
            paths = {name: path for name, path in paths.items() if path not in dropped}
            for path in dropped:
                contents.unreachable.pop(path, None)
                contents.other_files.pop(path, None)
        listing.unreachable = list(contents.unreachable.values())
        return paths

    def _from_metadata(self, contents: Contents) -> Listing | None:
        """As in Hugging Face's audio folders, a table called metadata overrides the folders."""
        tables = [path for path in _tables(contents) if path.stem.lower() == "metadata"]
        if not tables or self.layout:
            return None
        group = None if self.group == "subfolder" else self.group
        manifest = Manifest(
            path=str(self.folder),
            group=group,
            fold=self.fold,
            train=self.train,
            valid=self.valid,
            test=self.test,
        )
        with suppress(UserError):  # it is not a table of recordings
            listing = manifest.list_tables(tables)
            if listing.clips:
                if listing.account.questions:
                    listing.account.questions[-1] += f" {self._advice_on_metadata(tables[0])}"
                return listing
        return None

    def _advice_on_metadata(self, table: Path) -> str:
        advice = f"To take the labels from the folders instead, add data.ignore={table.name}."
        if self.is_command_argument:
            return advice
        return f"To answer, use data=manifest data.path={self.root}. {advice}"

    def _no_classes(self, found: str, contents: Contents) -> UserError:
        tables = _tables(contents)
        if len(tables) == 1:
            table = str(Path(self.root or "", self._name(tables[0])))
        else:
            table = str(self.root) if tables else "FILE"
        if self.is_command_argument:
            folder, remedy = self.root, "give it in place of the folder"
        else:
            folder, remedy = f"data.root={self.root}", f"use data=manifest data.path={table}"
        faults = "".join(f" {fault}." for fault in list(contents.unreachable.values())[:3])
        message = (
            f"{folder} needs a folder of audio files for each class, and has {found}.{faults} "
            f"If a table holds the labels, {remedy}."
        )
        error_type = OnlyTables if tables else UserError
        return error_type(message, key="data.root")


def _tables(contents: Contents) -> list[Path]:
    return [path for path in contents.not_audio if path.suffix.lower() in TABLE_SUFFIXES]


def _in_folders(paths: dict[str, Path], account: Account) -> dict[str, Path]:
    account.leave_out("file", (name for name in paths if "/" not in name), "in no class's folder")
    return {name: path for name, path in paths.items() if "/" in name}
