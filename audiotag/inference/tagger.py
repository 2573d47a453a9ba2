"""The one path from waveforms to scores, shared by validation, testing and prediction."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from audiotag import audio
from audiotag.errors import UserError
from audiotag.features.front_end import FrontEnd
from audiotag.models.network import Network, TwoStageNetwork
from audiotag.parts import Spec, build, checked_value
from audiotag.task import Task

# Frames of all patches scored at once: enough to keep a device busy, few enough for its cache.
CPU_BATCH_FRAMES, GPU_BATCH_FRAMES = 8_000, 32_000


class Tagger(nn.Module):
    """A front end and a network, built from the config's `features`, `spatial` and `model`."""

    def __init__(self, task: Task, specs: Mapping[str, Spec], blank: bool = False) -> None:
        super().__init__()
        self.task = task
        self.specs = {key: specs[key] for key in ("features", "spatial", "model") if specs.get(key)}
        self.thresholds = dict.fromkeys(task.classes, 0.5)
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
    def sample_rate(self) -> int:
        return self.front_end.sample_rate

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, clips: Tensor, hop: int | None = None) -> Tensor:
        """(batch, channels, clip samples) -> probabilities, (batch, classes), in float32"""
        with torch.autocast(clips.device.type, enabled=False):
            features = self.front_end(clips)
            logits = self.network.slide(features, hop or self.network.patching.score_hop)
            return self.task.pool_patches(logits)

    def predict(
        self, source: str | os.PathLike[str] | np.ndarray | Tensor, sample_rate: int | None = None
    ) -> dict[str, float]:
        """Each class's score for a file or an array of any length.

        An array is taken to be at the model's rate unless `sample_rate` says otherwise.
        """
        if isinstance(source, str | os.PathLike):
            name = os.fspath(source)
            waveform, rate = audio.read(Path(source).expanduser())
        else:
            name = "the array"
            array = source.numpy(force=True) if isinstance(source, Tensor) else np.asarray(source)
            waveform = audio.from_array(array)
            rate = checked_value("sample_rate", sample_rate, PositiveInt | None) or self.sample_rate
        if self.front_end.channels == 2:
            audio.require_stereo(len(waveform), name)
        scores = self.score([audio.resample(waveform, rate, self.sample_rate)])
        return dict(zip(self.classes, scores[0].tolist(), strict=True))

    def score(self, recordings: Iterable[np.ndarray], hop: int | None = None) -> Tensor:
        """Waveforms of any length at the model's rate -> (recordings, classes), on the CPU"""
        by_recording = self._map_clips(self, recordings, hop or self.network.patching.score_hop)
        pooled = [self.task.pool_clips(scores) for scores in by_recording]
        return torch.stack(pooled) if pooled else torch.empty(0, len(self.classes))

    def embed(self, recordings: Iterable[np.ndarray], hop: int) -> Sequence[Tensor]:
        """What a two-stage network's heads get: (clips, patches, values) for each recording"""
        network = self.network
        assert isinstance(network, TwoStageNetwork)

        def embed_clips(clips: Tensor, hop: int) -> Tensor:
            return network.patching.each(network.embed, self.front_end(clips), hop)

        return self._map_clips(embed_clips, recordings, hop)

    @torch.no_grad()
    def _map_clips(
        self, apply: Callable[[Tensor, int], Tensor], recordings: Iterable[np.ndarray], hop: int
    ) -> Sequence[Tensor]:
        """Apply to batches of clips, and return each recording's results on the CPU."""
        patching = self.network.patching
        patches = len(patching.starts(self.front_end.clip_frames, hop))
        budget = CPU_BATCH_FRAMES if self.device.type == "cpu" else GPU_BATCH_FRAMES
        batch_size = max(1, budget // (patches * patching.frames))

        clip_counts: list[int] = []
        clips = self._clips(recordings, clip_counts)
        results = []
        # cuDNN would otherwise round to TF32, and a model would score differently on a GPU.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            while batch := list(islice(clips, batch_size)):
                results.append(apply(torch.from_numpy(np.stack(batch)).to(self.device), hop))
        return torch.cat(results).cpu().split(clip_counts) if results else ()

    def _clips(self, recordings: Iterable[np.ndarray], counts: list[int]) -> Iterator[np.ndarray]:
        """Cuts recordings into clips, noting in `counts` how many each gives."""
        samples, channels = self.front_end.clip_samples, self.front_end.channels
        for waveform in recordings:
            starts = audio.clip_starts(waveform.shape[1], samples)
            counts.append(len(starts))
            for start in starts:
                yield audio.excerpt(waveform, start, samples, channels)
