"""The one path from waveforms to scores, shared by validation, testing and prediction."""

import os
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from audiotag.audio.finding import NOT_AUDIO, find_audio
from audiotag.audio.waveforms import SILENT_RANGE, cut_windows
from audiotag.errors import UserError, some, suggest
from audiotag.features.front_end import FrontEnd
from audiotag.inference.batching import map_in_batches
from audiotag.inference.reading import Reading, Source
from audiotag.inference.timeline import Timeline
from audiotag.instantiate import Spec, build, checked_value
from audiotag.models.network import Network
from audiotag.task import Task

# Frames of all patches scored at once: enough to keep a device busy, few enough for its cache.
CPU_BATCH_FRAMES, GPU_BATCH_FRAMES = 8_000, 32_000
MAX_BATCH_SAMPLES = 1_000_000  # for each 8,000 frames


class Tagger(nn.Module):
    """A front end and a network, built from the config's `features`, `spatial` and `model`."""

    # (classes,): what a silent clip scores. Models of format 1 leave that to the network.
    silence: Tensor | None

    def __init__(self, task: Task, specs: Mapping[str, Spec], blank: bool = False) -> None:
        super().__init__()
        self.task = task
        self.specs = {key: specs[key] for key in ("features", "spatial", "model") if specs.get(key)}
        self._thresholds = dict.fromkeys(task.classes, 0.5)
        self.register_buffer("silence", None, persistent=False)
        self.front_end = FrontEnd(specs["features"], specs.get("spatial"), task.clip_seconds, blank)
        self.network: Network = build(
            "model",
            specs["model"],
            classes=len(task.classes),
            streams=self.front_end.streams,
            clip_frames=self.front_end.clip_frames,
        )
        if not isinstance(self.network, Network):
            raise UserError("model._target_ must be a subclass of audiotag.models.network.Network.")
        if self.network.patching.frames > self.front_end.clip_frames:
            raise UserError(
                f"The model needs patches of {self.network.patching.frames} frames, but the front "
                f"end gives {self.front_end.clip_frames} for a clip of {task.clip_seconds:g} s. "
                "Lower features.hop_length or model.patch_frames, or use longer clips."
            )

    @property
    def classes(self) -> tuple[str, ...]:
        return self.task.classes

    @property
    def thresholds(self) -> dict[str, float]:
        return self._thresholds

    @thresholds.setter
    def thresholds(self, by_class: Mapping[str, float]) -> None:
        """Classes that are not named keep theirs."""
        for name in by_class.keys() - self._thresholds.keys():
            raise UserError(f"The model has no class {name!r}. {suggest(name, self.classes)}")
        self._thresholds = self._thresholds | {name: float(v) for name, v in by_class.items()}

    @property
    def sample_rate(self) -> int:
        return self.front_end.sample_rate

    @property
    def needs_stereo(self) -> bool:
        return self.front_end.channels == 2 and not self.network.knows_mono

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, clips: Tensor, hop: int | None = None) -> Tensor:
        """(batch, channels, clip samples) -> probabilities, (batch, classes), in float32"""
        with torch.autocast(clips.device.type, enabled=False):
            scores = self.task.pool_patches(self.logits(clips, hop))
        if self.silence is None:
            return scores
        is_silent = (clips.amax(2) - clips.amin(2)).amax(1, keepdim=True) <= SILENT_RANGE
        return torch.where(is_silent, self.silence, scores)

    def logits(self, clips: Tensor, hop: int | None = None) -> Tensor:
        """(batch, channels, clip samples) -> (batch, patches, classes)"""
        return self.network.slide(self.front_end(clips), hop or self.network.patching.score_hop)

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
        """The scores of each clip of a file or an array and, with `embed`, its embedding."""
        (result,) = self.timelines([source], sample_rate, embed)
        if isinstance(result, UserError):
            raise result
        return _with_warnings(result)

    def timelines(
        self, sources: Iterable[Source], sample_rate: int | None = None, embed: bool = False
    ) -> Iterator[Timeline | UserError]:
        """For each source in turn, its timeline or its fault. Short ones share batches."""
        rate = checked_value("sample_rate", sample_rate, PositiveInt | None) or self.sample_rate
        readings: deque[Reading] = deque()  # begun, but not yet scored to their end

        def begin(source: Source) -> Reading:
            readings.append(Reading(source, rate, self.front_end, self.needs_stereo))
            return readings[-1]

        apply = self._with_embeddings if embed else self
        for values in self._in_batches(apply, map(begin, sources), self.network.patching.score_hop):
            reading = readings.popleft()
            if reading.fault:
                yield reading.fault
            elif not values.isfinite().all():
                yield UserError(f"{reading.name}: is too far beyond full scale to be scored")
            else:
                (starts, ends), task = reading.times(), self.task
                scores, rest = np.split(values.numpy().copy(), [len(task.classes)], axis=1)
                is_silent, notes = (
                    np.array(reading.is_silent) & ~self._labels_silence,
                    reading.notes,
                )
                yield Timeline(
                    reading.name,
                    task,
                    self.thresholds,
                    starts,
                    ends,
                    scores,
                    rest,
                    is_silent,
                    (*notes,),
                )

    @property
    def _labels_silence(self) -> np.bool:
        """Whether silence was one of the classes that it was trained on."""
        return np.bool(self.silence is not None and self.silence.max() == 1)

    def score(self, recordings: Iterable[np.ndarray], hop: int | None = None) -> Tensor:
        """Waveforms of any length at the model's rate -> (recordings, classes), on the CPU"""
        return self.task.pool_recordings(self.score_windows(recordings, hop))

    def score_windows(
        self, recordings: Iterable[np.ndarray], hop: int | None = None
    ) -> Iterator[Tensor]:
        """(clips, classes) for each recording"""
        return self.map_windows(self, recordings, hop or self.network.patching.score_hop)

    def map_windows(
        self, apply: Callable[[Tensor, int], Tensor], recordings: Iterable[np.ndarray], hop: int
    ) -> Iterator[Tensor]:
        """For each recording, what `apply` makes of its clips and `hop`, without gradients."""
        shape = self.front_end.window_samples, self.front_end.channels
        return self._in_batches(apply, (cut_windows([one], *shape) for one in recordings), hop)

    def _with_embeddings(self, clips: Tensor, hop: int) -> Tensor:
        """Scores, then the mean over patches of what the network's last linear layer gets."""
        inputs: list[Tensor] = []
        layers = [layer for layer in self.network.modules() if isinstance(layer, nn.Linear)]
        hooks = [
            layer.register_forward_pre_hook(lambda _, got: inputs.extend(got)) for layer in layers
        ]
        try:
            scores = self(clips, hop)
        finally:
            for hook in hooks:
                hook.remove()
        if not inputs:
            raise UserError("This network has no linear layer to take embeddings from.")
        return torch.cat(
            [scores, inputs[-1].reshape(len(clips), -1, inputs[-1].shape[-1]).mean(1)], 1
        )

    def _in_batches(
        self,
        apply: Callable[[Tensor, int], Tensor],
        recordings: Iterable[Iterable[np.ndarray]],
        hop: int,
    ) -> Iterator[Tensor]:
        patching, front_end = self.network.patching, self.front_end
        frames = len(patching.starts(front_end.clip_frames, hop)) * patching.frames
        frames = max(frames, front_end.window_samples * CPU_BATCH_FRAMES // MAX_BATCH_SAMPLES)
        budget = CPU_BATCH_FRAMES if self.device.type == "cpu" else GPU_BATCH_FRAMES

        def apply_to(batch: list[np.ndarray]) -> Tensor:
            # cuDNN would otherwise round to TF32, and a model would score differently on a GPU.
            with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                return apply(torch.from_numpy(np.stack(batch)).to(self.device), hop)

        return map_in_batches(apply_to, recordings, max(1, budget // frames))


def _with_warnings(timeline: Timeline) -> Timeline:
    for note in timeline.notes:
        warnings.warn(f"{timeline.file} {note}.", stacklevel=3)
    return timeline
