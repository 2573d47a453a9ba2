"""What a corpus reader provides. Nothing downstream knows which corpus it is working on."""

import statistics
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, ClassVar, cast

from pydantic import Field, NonNegativeInt

from audiotag.audio.inspection import FileFacts
from audiotag.audio.sound import Sound
from audiotag.data.account import Account
from audiotag.data.clips import Clip
from audiotag.data.recordings import Decoded, decode
from audiotag.data.splits import Split, hold_out_validation
from audiotag.data.store import Form, Store
from audiotag.errors import UserError

if TYPE_CHECKING:  # reading a corpus needs no torch
    from torch import Tensor

    from audiotag.task import Task

FINAL_SETS = ("eval", "leaderboard", "test")
SAMPLED_FILES = 20


def is_final(fold: str | None) -> bool:
    """Whether it is a final test set, rather than one fold of a cross-validation."""
    return str(fold).lower() in FINAL_SETS


@dataclass(kw_only=True)
class Corpus(ABC):
    """Its fields are the keys of `data` in the config."""

    root: str | None = None
    split_seed: NonNegativeInt = 0
    valid_fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.1

    # Official folds are never changed, even if the same audio is on both sides.
    has_official_folds: ClassVar[bool] = False
    # Whether `split` already keeps relatives of held-out clips out of training. If it does not,
    # they are removed afterwards.
    keeps_relatives_apart: ClassVar[bool] = False
    # Whether to store only the channel mean for a mono model. A stereo model then decodes again.
    too_large_for_spare_channels: ClassVar[bool] = False
    channels: ClassVar[int | None] = None  # of every file, if that is known without them
    skip_bad = False
    # `features.sr`, if a job is going to train on the corpus.
    wanted_rate = cast(int | str | None, None)
    remedy_for_bad_files = "Restore them, then run the same command again."

    @property
    @abstractmethod
    def title(self) -> str:
        """The corpus's name in results. For generated data, it must say so."""

    @property
    @abstractmethod
    def task(self) -> "Task": ...

    @property
    @abstractmethod
    def folds(self) -> tuple[str, ...]:
        """The folds' names, the default first. `all` is always added."""

    @property
    def scenes_are_assumed(self) -> bool:
        """Whether the task is scenes only because each recording has one label."""
        return False

    @property
    def identity(self) -> str:
        """Anything besides the clips that must change a run's name when it changes."""
        return ""

    @property
    def descriptions(self) -> dict[str, str]:
        """The meaning of each class whose name is only a code."""
        return {}

    @abstractmethod
    def fetch(self) -> Path:
        """Find, download or generate the corpus, and return its folder."""

    @abstractmethod
    def read(self) -> list[Clip]:
        """List every clip in `self.folder`."""

    def divide(self, fold: str) -> tuple[list[Clip], list[Clip]]:
        """The clips to learn from, and the clips to test on."""
        return (
            [clip for clip in self.clips if clip.fold != fold],
            [clip for clip in self.clips if clip.fold == fold],
        )

    def notes(self, fold: str) -> list[str]:
        """What the reader of a score should know."""
        return []

    def published(self, system: str, fold: str) -> dict[str, list[float]]:
        """Rows of published scores, per class and then the mean, that are fair to compare with.

        `system` is the selected model, features and spatial options, joined by spaces.
        """
        return {}

    def folds_pooled_with(self, fold: str) -> list[str]:
        """The cross-validation that `fold` is part of. A final test set is not pooled."""
        rotating = [name for name in self.folds if not is_final(name)]
        return rotating if fold in rotating else [fold]

    def published_pooled(self, system: str, fold: str) -> dict[str, list[float]]:
        """Like `published`, for the mean over all of those folds."""
        return self.published(system, fold)

    def submissions(self, fold: str, clips: Sequence[Clip], scores: "Tensor") -> dict[str, str]:
        """The challenge's files for these test scores, as name -> text."""
        return {}

    @cached_property
    def folder(self) -> Path:
        return self.fetch().resolve()

    @cached_property
    def clips(self) -> list[Clip]:
        return self.read()

    @cached_property
    def store(self) -> Store:
        return Store(self.folder)

    def form(self, sample_rate: int, channels: int) -> Form:
        return Form(sample_rate, mono=channels == 1 and self.too_large_for_spare_channels)

    def first_read(self, clips: Sequence[Clip]) -> Decoded:
        """Reads the files' facts. Also stores samples at the likely rate, to decode only once."""
        rate = _likely_rate(clips) if self.wanted_rate == "auto" else self.wanted_rate
        return decode(clips, self.store, Form(rate) if isinstance(rate, int) else None)

    def training_facts(self, fold: str) -> list[tuple[Clip, FileFacts]]:
        """The clips that automatic settings are based on, with their facts. Never test clips."""
        split = self.split(fold)
        facts = self.facts_of([clip for _, clip in split])
        clips = (*split.train, *split.valid)
        return [(clip, facts[clip.path]) for clip in clips if clip.path in facts]

    def facts_of(self, clips: Sequence[Clip]) -> dict[Path, FileFacts]:
        return self.first_read(clips).facts

    def task_for(self, fold: str) -> "Task":
        return self.task

    def rate_for(self, fold: str) -> int:
        """The sample rate for a front end with `sr: auto`."""
        rates = [facts.rate for _, facts in self.training_facts(fold)]
        if not rates:
            raise UserError(f"No training file in {self.folder} can be read.")
        return statistics.median_low(rates)

    def is_stereo(self, fold: str) -> bool:
        """Whether every file has two channels, and some file has two that differ."""
        if self.channels:
            return self.channels == 2
        files = [facts for _, facts in self.training_facts(fold)]
        return all(f.channels == 2 for f in files) and any(f.channels_differ for f in files)

    def fold_named(self, fold: int | str | None) -> str:
        name = self.folds[0] if fold is None else str(fold)
        if name not in (*self.folds, "all"):
            raise UserError(
                f"fold={name} does not exist. Choose from: {', '.join(self.folds)}, all."
            )
        return name

    @cached_property
    def _splits(self) -> dict[str, Split]:
        return {}

    def split(self, fold: str) -> Split:
        if fold not in self._splits:
            train, test = (self.labelled_clips(), []) if fold == "all" else self.divide(fold)
            if not train or (not test and fold != "all"):
                part = "test" if train else "training"
                raise UserError(
                    f"fold={fold} has no {part} clips in {self.folder}. Choose another."
                )
            self._splits[fold] = self.hold_out(train, test)
        return self._splits[fold]

    def labelled_clips(self) -> list[Clip]:
        """The clips that `fold=all` learns from."""
        return [clip for clip in self.clips if clip.labels is not None]

    def hold_out(self, train: list[Clip], test: list[Clip]) -> Split:
        return hold_out_validation(train, test, self.valid_fraction, self.split_seed)

    def rate_notes(self, fold: str, rate: int) -> list[str]:
        return []

    def rate_questions(self, fold: str, rate: int) -> list[str]:
        """Reasons not to train at a rate that the user has not chosen."""
        return []

    @property
    def skipped(self) -> dict[Clip, str]:
        """The clips that were dropped before the split, each with its fault."""
        return {}

    def account(self, split: Split) -> Account:
        account = Account()
        origins = {clip: clip.file for clip in (*self.clips, *split.test)}
        account.add_split("file", origins, split)
        return account

    def idle_keys(self, fold: str) -> dict[str, str]:
        """Its keys that would do nothing, each with the reason."""
        return {}


def _likely_rate(clips: Sequence[Clip]) -> int | None:
    rates = []
    for clip in clips[:: 1 + len(clips) // SAMPLED_FILES]:
        with suppress(UserError):  # decoding lists all bad files at once
            rates.append(Sound.open(clip.path).rate)
    return statistics.median_low(rates) if rates else None
