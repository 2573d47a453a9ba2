"""What a user's folder and a user's table have in common: task, background, groups and folds."""

import posixpath
import re
import statistics
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from pydantic import PositiveFloat

from audiotag.audio.sound import Sound
from audiotag.corpora.corpus import Corpus, is_final
from audiotag.corpora.user.labels import rival_spellings, spelling
from audiotag.data.clips import Clip
from audiotag.data.splits import Split, draw_folds, hold_out_validation, joined_groups
from audiotag.errors import UserError, listing
from audiotag.task import Task

PART_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
PART_NAMES |= dict.fromkeys(["val", "valid", "validation", "dev"], "valid")
PIECE_OF_RECORDING = re.compile(r"[ ._-](part|chunk|seg|segment|slice)[ _-]?\d+\.\w+$", re.I)
# In seconds. Recordings beyond LONG are cut finely enough to say when a sound occurs.
SHORTEST_CLIP, LONGEST_CLIP, LONG, CLIP_OF_LONG = 1.0, 10.0, 15.0, 4.0
MEASURED_FILES = 200


@dataclass(kw_only=True)
class UserCorpus(Corpus):
    task_: Literal["tags", "scenes"] | None = None
    background: str = "background"
    group: str | None = None
    clip_seconds: PositiveFloat | None = None
    skip_bad: bool = False

    remedy_for_bad_files = "Mend them, or go on without them with data.skip_bad=true."

    @abstractmethod
    def list_clips(self) -> list[Clip]:
        """As the user gave them: a group may be empty, and folds None."""

    @cached_property
    def listed(self) -> list[Clip]:
        return self.list_clips()

    @cached_property
    def classes(self) -> set[str]:
        names = {name for clip in self.listed for name in clip.labels or ()}
        return {name for name in names if not self.is_background(name)}

    def questions(self) -> list[str]:
        """What the user must settle before training."""
        rivals = rival_spellings(self.classes)
        return [f"{self.title} has the labels {pair}. Use one spelling." for pair in rivals]

    def is_background(self, label: str) -> bool:
        name = spelling(self.background)
        return (
            self.task_ != "scenes" and name != "none" and spelling(label) in (name, f"{name}noise")
        )

    @cached_property
    def grouped(self) -> list[Clip]:
        """The listed clips, less their background labels, and each in a group."""
        kept, links = self.classes, []
        for clip in self.listed:
            file = posixpath.normpath(clip.file)
            recording = file if self.group == "none" else PIECE_OF_RECORDING.sub("", file)
            links.append((clip.group or recording, file))
        return [
            replace(clip, labels=tuple(filter(kept.__contains__, clip.labels or ())), group=group)
            for clip, group in zip(self.listed, joined_groups(links), strict=True)
        ]

    def read(self) -> list[Clip]:
        if questions := self.questions():
            raise UserError(
                questions[0] if len(questions) == 1 else f"Mend these:{listing(questions)}"
            )
        clips = self.grouped
        if clips[0].fold is not None:
            return clips
        labels, groups = [clip.labels or ("",) for clip in clips], [clip.group for clip in clips]
        if len(set(groups)) < 3:
            raise UserError(
                f"{self.title} holds {len(set(groups))} recording(s) or group(s). Training, "
                "validation and test each need their own, so add more."
            )
        folds = draw_folds(labels, groups, self.split_seed)
        return [replace(clip, fold=fold) for clip, fold in zip(clips, folds, strict=True)]

    @cached_property
    def kind(self) -> Literal["tags", "scenes"]:
        odd = next((clip for clip in self.grouped if len(clip.labels or ()) != 1), None)
        if odd and self.task_ == "scenes":
            raise UserError(
                f"data.task=scenes needs one label a clip, but {odd.file} has "
                f"{len(odd.labels or ())}."
            )
        return self.task_ or ("tags" if odd else "scenes")

    @property
    def scenes_are_assumed(self) -> bool:
        return self.task_ is None and self.kind == "scenes"

    @cached_property
    def task(self) -> Task:
        classes = tuple(sorted(self.classes))
        if len({clip.labels for clip in self.clips}) < 2:
            raise UserError(
                f"{self.title} has only the label {', '.join(classes) or self.background}. "
                f"A model needs two or more, of which one may be {self.background}."
            )
        seconds = self.typical[0]
        fitting = min(max(round(seconds, 1), SHORTEST_CLIP), LONGEST_CLIP)
        return Task(
            classes, self.kind, self.clip_seconds or (CLIP_OF_LONG if seconds > LONG else fitting)
        )

    @cached_property
    def typical(self) -> tuple[float, int]:
        """The median length and sample rate of a sample of the clips."""
        clips, lengths, rates = sorted(self.listed, key=lambda clip: clip.path), [], []
        for clip in clips[:: 1 + len(clips) // MEASURED_FILES]:
            with suppress(UserError):  # decoding lists all bad files at once
                sound = Sound.open(clip.path)
                end = sound.stated_samples / sound.rate if clip.end is None else clip.end
                lengths.append(end - (clip.start or 0))
                rates.append(sound.rate)
        if not lengths:
            raise UserError(
                f"The files of {self.title} cannot be opened, for example {clips[0].path}. "
                "If their paths start from another folder, name it with data.root=DIR."
            )
        return statistics.median(lengths), statistics.median_low(rates)

    @cached_property
    def sample_rate(self) -> int:
        return self.typical[1]

    @property
    def folds(self) -> tuple[str, ...]:
        names = {clip.fold or "" for clip in self.clips}
        # Numbers in their order; of train and test, test is the one to score.
        rotating = sorted(names, key=lambda name: (name != "valid", name.zfill(12)))
        return tuple(sorted(rotating, key=lambda name: (name != "test", not is_final(name))))

    def fold_named(self, fold: int | str | None) -> str:
        return super().fold_named(PART_NAMES.get(str(fold).lower(), fold))

    def folds_pooled_with(self, fold: str) -> list[str]:
        return [fold] if "train" in self.folds else super().folds_pooled_with(fold)

    def divide(self, fold: str) -> tuple[list[Clip], list[Clip]]:
        train, test = super().divide(fold)
        # A final test set teaches nothing, whichever fold is scored.
        return _apart_from(test, [clip for clip in train if not is_final(clip.fold)]), test

    def hold_out(self, train: list[Clip], test: list[Clip]) -> Split:
        given = [clip for clip in train if clip.fold == "valid"]
        if test and given and (rest := _apart_from(given, train)):
            return Split(rest, given, test)
        return hold_out_validation(train, test, self.valid_fraction, self.split_seed, ("",))

    def notes(self, fold: str) -> list[str]:
        used = {clip for _, clip in self.split(fold)}
        left_out = sum(clip not in used and not is_final(clip.fold) for clip in self.clips)
        notes = [f"{left_out} clip(s) were left out of training: their groups are also held out."]
        notes *= bool(left_out)
        if self.scenes_are_assumed and self.typical[0] > LONG:
            notes.append(
                "Each label is taken to describe its whole recording. If it marks a brief sound "
                "somewhere in it, add data.task=tags."
            )
        return notes


def _apart_from(held_out: list[Clip], clips: list[Clip]) -> list[Clip]:
    groups = {clip.group for clip in held_out}
    return [clip for clip in clips if clip.group not in groups]
