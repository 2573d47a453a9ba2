"""An ensemble: the mean of several models' probabilities."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, reduce
from operator import or_
from typing import Any

import numpy as np
import soxr
import torch
from torch import Tensor, nn

from audiotag.audio.waveforms import window_starts
from audiotag.errors import UserError, some
from audiotag.inference.model import Model, RecordingSource
from audiotag.inference.timeline import Timeline
from audiotag.inference.windows import WindowForm

FILTER_REACH = 256  # samples at the lower rate; soxr's filter ends well within this
MAX_FILTER_VALUES = 5_000_000


class Ensemble(Model):
    """Each member reads a recording in its own way: at its own rate, channels and window length."""

    def __init__(self, members: Sequence[Model], shares: Sequence[float] | None = None) -> None:
        """`shares` weigh the members, and add up to 1. By default they are equal."""
        first = members[0]
        longest = max(member.task.clip_seconds for member in members)
        super().__init__(replace(first.task, clip_seconds=longest))
        for number, member in enumerate(members, 1):
            if member.task.kind != first.task.kind:
                raise UserError(
                    f"Model 1 is for {self.task.kind}, but model {number} for {member.task.kind}."
                )
            if differing := sorted({*first.classes} ^ {*member.classes}):
                raise UserError(
                    f"Models 1 and {number} must have the same classes, but only one has "
                    f"{some(differing)}."
                )
        self.members: Sequence[Model] = nn.ModuleList(members)  # type: ignore[assignment]
        self.shares = [*map(float, shares)] if shares else [1 / len(members)] * len(members)
        self.columns = [[member.classes.index(name) for name in self.classes] for member in members]
        self.thresholds = {
            name: float(np.mean([member.thresholds[name] for member in members]))
            for name in self.classes
        }
        self.seen = reduce(or_, (member.seen for member in members))
        forms = [member.form for member in members]
        rate = max(form.rate for form in forms)
        self.form = WindowForm(
            rate,
            max(form.channels for form in forms),
            max(math.ceil(form.samples * rate / form.rate) for form in forms),
            any(form.needs_stereo for form in forms),
        )

    def timelines_of(
        self, recordings: RecordingSource, embed: bool = False
    ) -> Iterator[Timeline | UserError]:
        streams = (member.timelines_of(recordings, embed) for member in self.members)
        for results in zip(*streams, strict=True):
            timelines = [result for result in results if isinstance(result, Timeline)]
            faults = (result for result in results if isinstance(result, UserError))
            yield next(faults, None) or self._mean_of(timelines)

    def _mean_of(self, timelines: list[Timeline]) -> Timeline:
        """On the finest member's windows. Each other member gives its nearest window."""
        finest = max(timelines, key=lambda timeline: len(timeline.starts))
        rows = [_nearest_windows(timeline, finest) for timeline in timelines]
        each = list(zip(timelines, rows, self.columns, strict=True))
        return replace(
            finest,
            task=self.task,
            thresholds=self.thresholds,
            scores=self.weighted([t.scores[r][:, columns] for t, r, columns in each]),
            embeddings=np.hstack([t.embeddings[r] for t, r, _ in each]),
            is_silent=np.all([t.is_silent[r] for t, r, _ in each], 0),
            pooled=self.weighted([t.pooled[columns] for t, _, columns in each]),
            pooled_without_silence=self.weighted([t.pooled_without_silence[c] for t, _, c in each]),
        )

    def forward(self, clips: Tensor) -> Tensor:
        """What `predict` does for a clip of the longest window, in a form that exports."""
        scores = []
        for member, columns in zip(self.members, self.columns, strict=True):
            rate, channels, samples, _ = member.form
            audio = clips if channels == self.form.channels else clips.mean(1, keepdim=True)
            if rate != self.form.rate:
                audio = _resampled(audio, self.form.rate, rate)
            starts = window_starts(audio.shape[2], samples)
            windows = torch.stack([audio[:, :, at : at + samples] for at in starts], dim=1)
            by_window = (
                member(windows.flatten(0, 1)).unflatten(0, (-1, len(starts))).transpose(0, 1)
            )
            scores.append(self.task.pool_windows(by_window)[:, columns])
        return self.weighted(scores)

    def weighted(self, scores: Sequence[Any]) -> Any:
        """The mean of an array or a tensor from each member."""
        return sum(share * one for share, one in zip(self.shares, scores, strict=True))


def _nearest_windows(timeline: Timeline, finest: Timeline) -> np.ndarray:
    """For each of the finest's windows, the number of the one whose centre is nearest."""
    centres, wanted = ((one.starts + one.ends) / 2 for one in (timeline, finest))
    return np.searchsorted((centres[1:] + centres[:-1]) / 2, wanted)


def _resampled(audio: Tensor, rate: int, new_rate: int) -> Tensor:
    """soxr's result, as one convolution: (batch, channels, samples) -> the same at `new_rate`"""
    common = math.gcd(rate, new_rate)
    down, up = rate // common, new_rate // common  # a block's samples, before and after
    responses, delay = _impulse_responses(down, up)
    channels, samples = audio.shape[1:]
    blocks = nn.functional.pad(audio, (0, -samples % down)).flatten(0, 1).unflatten(1, (-1, down))
    kernel = torch.from_numpy(responses).to(audio.device)[:, None]
    result = nn.functional.conv_transpose1d(blocks.mT, kernel, stride=up)
    return result[:, 0, delay : delay + round(samples * up / down)].unflatten(0, (-1, channels))


@cache
def _impulse_responses(down: int, up: int) -> tuple[np.ndarray, int]:
    """What soxr makes of an impulse at each place in a block, (down, samples), and their delay."""
    reach = math.ceil(FILTER_REACH / up)  # in blocks
    if (2 * reach + 1) * down * down > MAX_FILTER_VALUES:
        raise UserError(
            f"Resampling between the members' rates, {down}:{up}, needs too large a filter."
        )
    impulses = np.eye((2 * reach + 1) * down, down, -reach * down, np.float32)
    return np.ascontiguousarray(soxr.resample(impulses, down, up).T), reach * up
