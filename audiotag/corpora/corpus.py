"""What a corpus reader provides. Nothing downstream knows which corpus it is working on."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import Field, NonNegativeInt
from torch import Tensor

from audiotag.audio.sound import Sound
from audiotag.data.clips import Clip
from audiotag.data.splits import Split, hold_out_validation
from audiotag.data.store import WaveformStore
from audiotag.errors import UserError
from audiotag.task import Task

FINAL_SETS = ("eval", "leaderboard", "test")


def is_final(fold: str | None) -> bool:
    """A final test set, rather than one fold of a cross-validation."""
    return str(fold).lower() in FINAL_SETS


@dataclass(kw_only=True)
class Corpus(ABC):
    """Its fields are the keys of `data` in the config."""

    root: str | None = None
    split_seed: NonNegativeInt = 0
    valid_fraction: Annotated[float, Field(gt=0, le=0.5)] = 0.1

    # Official folds stand as they are, even where the same audio lies on both sides.
    has_official_folds: ClassVar[bool] = False
    # If so, a mono model's store holds only the channel mean, and a stereo model needs another.
    too_large_for_spare_channels: ClassVar[bool] = False
    channels: ClassVar[int | None] = None  # of every file, if that is known without them
    skip_bad = False
    remedy_for_bad_files = "Restore them, then run the same command again."

    @property
    @abstractmethod
    def title(self) -> str:
        """What results call the corpus. Generated data says that it is."""

    @property
    @abstractmethod
    def task(self) -> Task: ...

    @property
    @abstractmethod
    def folds(self) -> tuple[str, ...]:
        """Their names, the default first. `all` is always added."""

    @property
    def scenes_are_assumed(self) -> bool:
        """Only because each recording has one label."""
        return False

    @property
    def descriptions(self) -> dict[str, str]:
        """What class names that are only codes stand for."""
        return {}

    @abstractmethod
    def fetch(self) -> Path:
        """Find, download or generate the corpus, and return its folder."""

    @abstractmethod
    def read(self) -> list[Clip]:
        """Every clip, from `self.folder`."""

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
        """The cross-validation that `fold` is part of. A final test set stands alone."""
        rotating = [name for name in self.folds if not is_final(name)]
        return rotating if fold in rotating else [fold]

    def published_pooled(self, system: str, fold: str) -> dict[str, list[float]]:
        """Like `published`, for the mean over all of those folds."""
        return self.published(system, fold)

    def submissions(self, fold: str, clips: Sequence[Clip], scores: Tensor) -> dict[str, str]:
        """The challenge's files for these test scores, as name -> text."""
        return {}

    @cached_property
    def folder(self) -> Path:
        return self.fetch().resolve()

    @cached_property
    def clips(self) -> list[Clip]:
        return self.read()

    @cached_property
    def sample_rate(self) -> int:
        """Of its files, for a front end with `sr: auto`."""
        return Sound.open(self.clips[0].path).rate

    def is_stereo(self, sample_rate: int) -> bool:
        """Whether every file has two channels, and some file has two that differ."""
        if self.channels:
            return self.channels == 2
        paths = [clip.path for clip in self.clips]
        with suppress(UserError):  # decoding lists all bad files at once
            if Sound.open(paths[0]).channels != 2:
                return False
        entries = self.store(sample_rate, channels=2).add(paths)[0].values()
        return all(e.channels == 2 for e in entries) and any(e.channels_differ for e in entries)

    def store(self, sample_rate: int, channels: int) -> WaveformStore:
        mono = channels == 1 and self.too_large_for_spare_channels
        return WaveformStore(self.folder, sample_rate, mono)

    def fold_named(self, fold: int | str | None) -> str:
        name = self.folds[0] if fold is None else str(fold)
        if name not in (*self.folds, "all"):
            raise UserError(
                f"fold={name} does not exist. Choose from: {', '.join(self.folds)}, all."
            )
        return name

    def split(self, fold: str) -> Split:
        if fold == "all":
            train, test = [clip for clip in self.clips if clip.labels is not None], list[Clip]()
        else:
            train, test = self.divide(fold)
        if not train or (not test and fold != "all"):
            part = "test" if train else "training"
            raise UserError(f"fold={fold} has no {part} clips in {self.folder}. Choose another.")
        return self.hold_out(train, test)

    def hold_out(self, train: list[Clip], test: list[Clip]) -> Split:
        return hold_out_validation(train, test, self.valid_fraction, self.split_seed)
