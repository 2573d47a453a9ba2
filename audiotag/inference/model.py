"""What users get from `audiotag.load`: a model that scores files, folders and arrays."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import nn

from audiotag.audio.finding import NOT_AUDIO, find_audio
from audiotag.data.seen import Seen
from audiotag.detection.thresholds import choose_thresholds, threshold_notes
from audiotag.errors import UserError, some, suggest
from audiotag.inference.timeline import Timeline
from audiotag.inference.windows import Reading, Recording, Source, WindowForm
from audiotag.instantiate import checked_value
from audiotag.task import Task

# Gives the same recordings each time, in the form that is asked for.
RecordingSource = Callable[[WindowForm], Iterable[Recording]]


class Model(nn.Module):
    """`forward` maps windows, (batch, channels, samples), to probabilities, (batch, classes)."""

    form: WindowForm

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.task = task
        self._thresholds = dict.fromkeys(task.classes, 0.5)
        self.seen = Seen()
        self.system = ""  # names how it was made; the same for all folds and seeds

    def timelines_of(
        self, recordings: RecordingSource, embed: bool = False
    ) -> Iterator[Timeline | UserError]:
        """For each recording in turn, its timeline or its fault."""
        raise NotImplementedError

    @property
    def classes(self) -> tuple[str, ...]:
        return self.task.classes

    @property
    def sample_rate(self) -> int:
        return self.form.rate

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def thresholds(self) -> dict[str, float]:
        return self._thresholds

    @thresholds.setter
    def thresholds(self, by_class: Mapping[str, float]) -> None:
        """Classes that are not named keep theirs."""
        for name in by_class.keys() - self._thresholds.keys():
            raise UserError(f"The model has no class {name!r}. {suggest(name, self.classes)}")
        self._thresholds = self._thresholds | {name: float(v) for name, v in by_class.items()}

    def choose_thresholds(
        self, scores: np.ndarray, truth: np.ndarray, precision: float | None = None
    ) -> list[str]:
        """On validation clips, (clips, classes). Gives notes on what they cannot support."""
        chosen = choose_thresholds(scores, truth, precision)
        self.thresholds = dict(zip(self.classes, chosen, strict=True))
        return threshold_notes(self.thresholds, scores, truth, precision)

    @property
    def threshold_array(self) -> np.ndarray:
        return np.array([self._thresholds[name] for name in self.classes])

    def predict(self, source: Source, sample_rate: int | None = None) -> dict[str, Any]:
        """Each class's score for a file or an array of any length; for a folder, that by file.

        An array is taken to be at the model's rate unless `sample_rate` says otherwise.
        In a folder, a file that cannot be read is left out with a warning.
        """
        if not isinstance(source, str | os.PathLike) or not Path(source).expanduser().is_dir():
            return self.timeline(source, sample_rate).overall
        contents, scores = find_audio(Path(source).expanduser()), {}
        for fault in contents.unreachable.values():
            warnings.warn(fault, stacklevel=2)
        if others := [str(path) for path, why in contents.other_files.items() if why == NOT_AUDIO]:
            warnings.warn(f"Left out, as they are not audio: {some(others)}", stacklevel=2)
        for result in self.timelines(contents.audio):
            if isinstance(result, UserError):
                warnings.warn(str(result), stacklevel=2)
            else:
                scores[result.file] = _with_warnings(result).overall
        return scores

    def timeline(
        self, source: Source, sample_rate: int | None = None, embed: bool = False
    ) -> Timeline:
        """The scores of each window of a file or an array and, with `embed`, its embedding."""
        (result,) = self.timelines([source], sample_rate, embed)
        if isinstance(result, UserError):
            raise result
        return _with_warnings(result)

    def timelines(
        self, sources: Sequence[Source], sample_rate: int | None = None, embed: bool = False
    ) -> Iterator[Timeline | UserError]:
        rate = checked_value("sample_rate", sample_rate, PositiveInt | None) or self.sample_rate
        return self.timelines_of(lambda form: (Reading(one, form, rate) for one in sources), embed)


def _with_warnings(timeline: Timeline) -> Timeline:
    for note in timeline.notes:
        warnings.warn(f"{timeline.file} {note}.", stacklevel=3)
    return timeline
