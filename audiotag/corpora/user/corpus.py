"""What a user's folder and a user's table have in common: task, background, groups and folds."""

import posixpath
import statistics
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import PositiveFloat

from audiotag.audio.inspection import FileFacts
from audiotag.corpora.corpus import Corpus
from audiotag.corpora.user.bandwidth import Mismatch, find_mismatch, rate_questions
from audiotag.corpora.user.grouping import Grouping
from audiotag.corpora.user.labels import conflicting_spellings
from audiotag.corpora.user.names import fold_order, spelling, words
from audiotag.corpora.user.parts import PartKeys, Parts, Role, assign_roles, role_of
from audiotag.data.account import Account, Kind
from audiotag.data.clips import Clip
from audiotag.data.drawing import draw_folds, draw_validation
from audiotag.data.recordings import Decoded, as_reason, describe_faults
from audiotag.data.splits import Split
from audiotag.errors import UserError

if TYPE_CHECKING:  # reading a corpus needs no torch
    from audiotag.task import Task

SHORTEST_WINDOW, LONGEST_WINDOW = 1.0, 10.0  # seconds
# Long recordings get a shorter window, so that a model can say when a sound occurs.
LONG_RECORDING, WINDOW_FOR_LONG_RECORDINGS = 15.0, 4.0


@dataclass
class Listing:
    """The clips as the user gave them: a group may be empty, and a fold None."""

    clips: list[Clip]
    account: Account
    unit: Kind  # whether each clip comes from a row or from a file
    tables: list[Path]  # the tables that were read
    audio: list[Path]  # all audio files, including those that are left out
    notes: list[str] = field(default_factory=list)
    parts: Parts = field(default_factory=Parts)
    unreachable: list[str] = field(default_factory=list)  # errors of unreadable folders and links

    @property
    def inputs(self) -> list[Path]:
        return [*self.tables, *self.audio]

    def with_parts(self, parts: Parts, names: Sequence[str] | None) -> "Listing":
        """Gives each clip its fold. `names` has each clip's part as the user wrote it."""
        if names is None or not parts.fold_of or not self.clips:
            return self
        clips = []
        for clip, name in zip(self.clips, names, strict=True):
            if name in parts.fold_of:
                clips.append(replace(clip, fold=parts.fold_of[name] if parts.folds else None))
            else:
                self.account.leave_out(self.unit, [clip.origin], f"in the part {name}")
        return replace(self, clips=clips, parts=parts)


@dataclass(kw_only=True)
class UserCorpus(Corpus):
    task_: Literal["tags", "scenes"] | None = None
    background: str = "background"
    group: str | None = None
    fold: str | None = None
    train: str | None = None
    valid: str | None = None
    test: str | None = None
    ignore: str | None = None
    relatives: bool = True
    clip_seconds: PositiveFloat | None = None
    skip_bad: bool = False

    keeps_relatives_apart = True
    remedy_for_bad_files = "Fix them, or add data.skip_bad=true to continue without them."

    @abstractmethod
    def list_clips(self) -> Listing: ...

    @cached_property
    def listing(self) -> Listing:
        listing = self.list_clips()
        labels = {name for clip in listing.clips for name in clip.labels or ()}
        for pair in conflicting_spellings(name for name in labels if not self.is_background(name)):
            listing.account.ask(f"{self.title} has the labels {pair}. Use one spelling.")
        is_usual = spelling(self.background) in ("background", "none")
        if labels and not is_usual and not any(map(self.is_background, labels)):
            cause = "data.task=scenes" if self.task_ == "scenes" else "no clip has that label"
            listing.account.ask(f"data.background={self.background} would do nothing, as {cause}.")
        return listing

    def assign_parts(self, names: Sequence[str] | None, where: str, are_folds: bool) -> Parts:
        """Decides what each part of the user's split is for. `names` has each clip's part."""
        keys = PartKeys(self.train, self.valid, self.test)
        if names is not None:
            return assign_roles(Counter(names), keys, where, are_folds)
        for key, value in keys._asdict().items():
            if value:
                raise UserError(
                    f"data.{key}={value} would do nothing, as no split was found. Say where it is "
                    "with data.fold=COLUMN for a table, or data.layout=split/class for a folder."
                )
        return Parts()

    def is_background(self, label: str) -> bool:
        name = spelling(self.background)
        return (
            self.task_ != "scenes" and name != "none" and spelling(label) in (name, f"{name}noise")
        )

    @cached_property
    def classes(self) -> set[str]:
        names = {name for clip in self.listing.clips for name in clip.labels or ()}
        return {name for name in names if not self.is_background(name)}

    @cached_property
    def labelled(self) -> list[Clip]:
        """The listed clips, without their background labels."""
        clips = self.listing.clips
        if all(self.classes.issuperset(labels or ()) for labels in {c.labels for c in clips}):
            return clips
        return [
            replace(clip, labels=tuple(name for name in clip.labels or () if name in self.classes))
            for clip in clips
        ]

    @cached_property
    def kind(self) -> Literal["tags", "scenes"]:
        tagged = next((clip for clip in self.labelled if len(clip.labels or ()) != 1), None)
        if tagged and self.task_ == "scenes":
            raise UserError(
                f"data.task=scenes needs one label for each clip, but {tagged.file} has "
                f"{len(tagged.labels or ())}."
            )
        return self.task_ or ("tags" if tagged else "scenes")

    @property
    def scenes_are_assumed(self) -> bool:
        return self.task_ is None and self.kind == "scenes"

    @cached_property
    def decoded(self) -> Decoded:
        return self.first_read(self.labelled)

    @cached_property
    def grouping(self) -> Grouping:
        """The groups of the clips that can be used."""
        facts, faults = self.decoded
        clips = [clip for clip in self.labelled if clip not in faults] if faults else self.labelled
        store = self.store if self.relatives else None
        return Grouping(clips, facts, store, self.group != "none", self.kind == "scenes")

    def require_usable(self) -> None:
        """Raises a UserError for anything that the user must fix before the clips are split."""
        self.listing.account.require_answers()
        if len({clip.labels for clip in self.labelled}) < 2:
            raise UserError(
                f"{self.title} has only the label {', '.join(self.classes) or self.background}. "
                f"A model needs two or more, of which one may be {self.background}."
            )
        if not self.decoded.facts:
            raise UserError(
                f"No file of {self.title} can be read, for example "
                f"{next(iter(self.decoded.faults.values()))}. "
                "If their paths start from another folder, name it with data.root=DIR."
            )
        if (faults := self.faults) and not self.skip_bad:
            remedy = self.remedy_for_bad_files
            if any(clip.path in self.decoded.facts for clip in self.decoded.faults):
                remedy += (
                    " If the files are already cut to their times, add data.start=none instead."
                )
            raise UserError(f"{describe_faults(faults)}\n{remedy}")

    @property
    def faults(self) -> list[str]:
        return list(dict.fromkeys([*self.listing.unreachable, *self.decoded.faults.values()]))

    def read(self) -> list[Clip]:
        self.require_usable()
        clips = self.grouping.clips
        if self.listing.parts.folds:
            return clips
        if len({clip.group for clip in clips}) < 2:
            raise UserError(
                f"All of {self.title} is one recording or one group, so nothing can be held out "
                "for a test. Add recordings. If its clips are independent, add data.group=none, or "
                "data.relatives=false if they only share a background."
            )
        folds = draw_folds(clips, self.grouping.keys, self.split_seed)
        return [replace(clip, fold=folds[clip.group]) for clip in clips]

    @cached_property
    def parts(self) -> Parts:
        if self.listing.parts.folds:
            self.listing.account.require_answers()
            return self.listing.parts
        drawn = tuple(sorted({str(clip.fold) for clip in self.clips}, key=fold_order))
        return Parts(folds=drawn, rotating=drawn)

    @property
    def folds(self) -> tuple[str, ...]:
        return self.parts.folds

    def fold_named(self, fold: int | str | None) -> str:
        """Accepts other spellings: 1 also names the fold `01` or `fold1`, and `val` is `valid`."""
        name = str(fold)
        if fold is None or name in (*self.folds, "all"):
            return super().fold_named(fold)

        def same(one: str, other: str) -> bool:
            if one.isdecimal():
                return [int(one)] == [int(word) for word in words(other) if word.isdecimal()]
            return spelling(one) == spelling(other) or role_of(one) == other

        fitting = [other for other in self.folds if same(name, other)]
        return super().fold_named(fitting[0] if len(fitting) == 1 else fold)

    def folds_pooled_with(self, fold: str) -> list[str]:
        return list(self.parts.rotating) if fold in self.parts.rotating else [fold]

    def labelled_clips(self) -> list[Clip]:
        return [clip for clip in self.clips if clip.fold not in self.parts.never_trained]

    def divide(self, fold: str) -> tuple[list[Clip], list[Clip]]:
        for_learning = {Role.TRAIN, Role.VALID, *self.parts.rotating} - {fold}
        return (
            [clip for clip in self.clips if clip.fold in for_learning],
            [clip for clip in self.clips if clip.fold == fold],
        )

    def hold_out(self, train: list[Clip], test: list[Clip]) -> Split:
        left_out = self.grouping.too_close(test, train, "test")
        train = [clip for clip in train if clip not in left_out]
        valid = [clip for clip in train if clip.fold == Role.VALID] if test else []
        if valid and len(valid) < len(train):
            train = [clip for clip in train if clip.fold != Role.VALID]
            left_out |= self.grouping.too_close(valid, train, "validation")
        else:
            train, valid = self._draw_validation(train)
            left_out |= self.grouping.too_close(valid, train, "validation", by_group=False)
        split = Split(train, valid, test).without(left_out)
        if not split.train or not split.valid:
            raise UserError(
                f"{self.title} has too few clips for both training and validation, after leaving "
                f"out {len(left_out)} that are too close to held-out clips. Add recordings. "
                "If your groups need not stay together, add data.group=none."
            )
        return split

    def _draw_validation(self, clips: list[Clip]) -> tuple[list[Clip], list[Clip]]:
        """Holds out whole groups if possible, or else recordings, or else stretches of time."""
        for candidates in self.grouping.coarse_to_fine(clips):
            keys, fraction = self.grouping.keys, self.valid_fraction
            if held := draw_validation(candidates, keys, fraction, self.split_seed):
                pairs = list(zip(clips, candidates, strict=True))
                return (
                    [clip for clip, candidate in pairs if candidate.group not in held],
                    [clip for clip, candidate in pairs if candidate.group in held],
                )
        return clips, []

    def facts_of(self, clips: Sequence[Clip]) -> dict[Path, FileFacts]:
        return self.decoded.facts

    def typical_seconds(self, fold: str) -> float:
        return statistics.median(
            self.decoded.seconds(clip) for clip, _ in self.training_facts(fold)
        )

    def clip_seconds_for(self, fold: str) -> float:
        seconds = self.typical_seconds(fold)
        if seconds > LONG_RECORDING:
            return self.clip_seconds or WINDOW_FOR_LONG_RECORDINGS
        return self.clip_seconds or min(max(round(seconds, 1), SHORTEST_WINDOW), LONGEST_WINDOW)

    @property
    def task(self) -> "Task":
        return self.task_for(self.folds[0])

    def task_for(self, fold: str) -> "Task":
        from audiotag.task import Task

        return Task(tuple(sorted(self.classes)), self.kind, self.clip_seconds_for(fold))

    def mismatch(self, fold: str) -> Mismatch | None:
        return find_mismatch(self.training_facts(fold))

    def rate_for(self, fold: str) -> int:
        rate, mismatch = super().rate_for(fold), self.mismatch(fold)
        return mismatch.fair_rate if mismatch and mismatch.shows_at(rate) else rate

    def rate_notes(self, fold: str, rate: int) -> list[str]:
        mismatch = self.mismatch(fold)
        return [mismatch.describe(rate)] if mismatch and rate >= mismatch.fair_rate else []

    def rate_questions(self, fold: str, rate: int) -> list[str]:
        return rate_questions(self.training_facts(fold), rate)

    @property
    def skipped(self) -> dict[Clip, str]:
        return self.decoded.faults

    def account(self, split: Split | None) -> Account:
        """Without a split, the account says only which items can be used."""
        listing, (facts, faults) = self.listing, self.decoded
        account = listing.account.copy()
        if split:
            account.add_split(listing.unit, {clip: clip.origin for clip in self.clips}, split)
        for clip, fault in faults.items():
            reason = as_reason(fault, clip.path)
            account.leave_out(listing.unit, [clip.origin], reason)
            if clip.path not in facts:
                account.leave_out("file", [posixpath.normpath(clip.file)], reason)
        readable = (clip for clip in listing.clips if clip.path in facts)
        notes = {posixpath.normpath(clip.file): facts[clip.path].note for clip in readable}
        for file, note in notes.items():
            if note:
                account.remark("file", file, note)
        return account

    def idle_keys(self, fold: str) -> dict[str, str]:
        if fold in ("all", Role.VALID) or Role.VALID not in self.folds:
            return {}
        return dict.fromkeys(
            ["valid_fraction", "split_seed"], "your split has its own validation part"
        )

    def notes(self, fold: str) -> list[str]:
        notes = [*self.listing.notes, *self.grouping.notes()]
        if self.scenes_are_assumed and self.typical_seconds(fold) > LONG_RECORDING:
            notes.append(
                "Each label is assumed to describe its whole recording. If it marks a brief sound "
                "somewhere in it, add data.task=tags."
            )
        return notes
