"""A front end and a network: the model that training makes."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from audiotag.audio.waveforms import SILENT_RANGE
from audiotag.errors import UserError
from audiotag.features.front_end import FrontEnd
from audiotag.inference.model import Model, RecordingSource
from audiotag.inference.timeline import Timeline
from audiotag.inference.windows import (
    Recording,
    ScoredRecording,
    WindowForm,
    by_recording,
    scored_windows,
)
from audiotag.instantiate import Spec, build
from audiotag.models.network import Network
from audiotag.task import Task

# Frames of all patches scored at once: enough to keep a device busy, few enough for its cache.
CPU_BATCH_FRAMES, GPU_BATCH_FRAMES = 8_000, 32_000
MAX_BATCH_SAMPLES = 1_000_000  # for each 8,000 frames

# Gets a batch of windows and the hop between patches. Gives a row for each window.
OnWindows = Callable[[Tensor, int], Tensor]


class Tagger(Model):
    """Built from the config's `features`, `spatial` and `model`."""

    # (classes,): what a silent window scores. Models of format 1 leave that to the network.
    silence: Tensor | None

    def __init__(self, task: Task, specs: Mapping[str, Spec], blank: bool = False) -> None:
        super().__init__(task)
        self.specs = {key: specs[key] for key in ("features", "spatial", "model") if specs.get(key)}
        self.register_buffer("silence", None, persistent=False)
        front_end = FrontEnd(specs["features"], specs.get("spatial"), task.clip_seconds, blank)
        self.front_end = front_end
        self.network = self.build_network(len(task.classes), blank)
        if self.network.patching.frames > front_end.clip_frames:
            raise UserError(
                f"The model needs patches of {self.network.patching.frames} frames, but the front "
                f"end gives {front_end.clip_frames} for a clip of {task.clip_seconds:g} s. "
                "Lower features.hop_length or model.patch_frames, or use longer clips."
            )
        needs_stereo = front_end.channels == 2 and not self.network.knows_mono
        self.form = WindowForm(
            front_end.sample_rate, front_end.channels, front_end.window_samples, needs_stereo
        )

    def build_network(self, classes: int, blank: bool) -> Network:
        streams, frames = self.front_end.streams, self.front_end.clip_frames
        spec = self.specs["model"]
        network = build(
            "model", spec, classes=classes, streams=streams, clip_frames=frames, blank=blank
        )
        if not isinstance(network, Network):
            raise UserError("model._target_ must be a subclass of audiotag.models.network.Network.")
        if any(map(nn.parameter.is_lazy, network.parameters())):  # they are sized on first use
            patches = torch.zeros(2, network.patching.frames, sum(s.bins for s in streams))
            with torch.no_grad():
                network.eval()(patches)
            network.train()
        return network

    @property
    def parts(self) -> dict[str, nn.Module]:
        """The module that each of `specs` has built."""
        return {**self.front_end.layers, "model": self.network}

    def call_on_parts(self, method: str) -> None:
        """Calls this method of each part that has it."""
        for part in self.parts.values():
            getattr(part, method, lambda: None)()

    def forward(self, clips: Tensor, hop: int | None = None) -> Tensor:
        """(batch, channels, window samples) -> probabilities, (batch, classes), in float32"""
        with torch.autocast(clips.device.type, enabled=False):
            return self._scores(clips, self.logits(clips, hop))

    def logits(self, windows: Tensor, hop: int | None = None) -> Tensor:
        """(batch, channels, window samples) -> (batch, patches, classes)"""
        return self.network.slide(self.front_end(windows), hop or self.network.patching.score_hop)

    def _scores(self, windows: Tensor, logits: Tensor) -> Tensor:
        scores = self.task.pool_patches(logits)
        if self.silence is None:
            return scores
        is_silent = (windows.amax(2) - windows.amin(2)).amax(1, keepdim=True) <= SILENT_RANGE
        return torch.where(is_silent, self.silence, scores)

    def _scores_and_embeddings(self, windows: Tensor, hop: int) -> Tensor:
        logits, embeddings = self.network.slide_with_embeddings(self.front_end(windows), hop)
        return torch.cat([self._scores(windows, logits), embeddings.mean(1)], dim=1)

    def timelines_of(
        self, recordings: RecordingSource, embed: bool = False
    ) -> Iterator[Timeline | UserError]:
        apply = self._scores_and_embeddings if embed else self
        silence_is_a_class = self.silence is not None and bool(self.silence.max() == 1)
        for recording, starts, ends, is_silent, values in self._scored(
            recordings(self.form), apply, self.network.patching.score_hop
        ):
            if recording.fault:
                yield recording.fault
            elif not np.isfinite(values).all():
                yield UserError(f"{recording.name}: has samples far outside -1 to 1")
            else:
                scores, embeddings = np.split(values, [len(self.classes)], axis=1)
                is_silent = np.zeros_like(is_silent) if silence_is_a_class else is_silent
                sounding = scores if is_silent.all() else scores[~is_silent]
                yield Timeline(
                    file=recording.name,
                    task=self.task,
                    thresholds=self.thresholds,
                    notes=tuple(recording.notes),
                    starts=starts,
                    ends=ends,
                    scores=scores,
                    embeddings=embeddings,
                    is_silent=is_silent,
                    pooled=self.task.pool_windows(scores),
                    pooled_without_silence=self.task.pool_windows(sounding),
                )

    def score_windows(
        self,
        waveforms: Iterable[np.ndarray],
        hop: int | None = None,
        apply: OnWindows | None = None,
    ) -> Iterator[np.ndarray]:
        """For each waveform at the model's rate: (windows, classes), or else what `apply` gives."""
        recordings = (Recording(waveform, self.form) for waveform in waveforms)
        scored = self._scored(recordings, apply or self, hop or self.network.patching.score_hop)
        return (recording.values for recording in scored)

    def _scored(
        self, recordings: Iterable[Recording], apply: OnWindows, hop: int
    ) -> Iterator[ScoredRecording]:
        patching, device = self.network.patching, self.device
        frames = len(patching.starts(self.front_end.clip_frames, hop)) * patching.frames
        frames = max(frames, self.form.samples * CPU_BATCH_FRAMES // MAX_BATCH_SAMPLES)
        budget = CPU_BATCH_FRAMES if device.type == "cpu" else GPU_BATCH_FRAMES

        def score(windows: np.ndarray) -> np.ndarray:
            with scoring(self):
                return apply(torch.from_numpy(windows).to(device), hop).numpy(force=True)

        return by_recording(scored_windows(recordings, score, max(1, budget // frames)))


@contextmanager
def scoring(tagger: Model) -> Iterator[None]:
    """In float32, without gradients or dropout, even in the middle of training."""
    was_training = {layer: layer.training for layer in tagger.modules()} if tagger.training else {}
    if was_training:
        tagger.eval()
    try:
        # cuDNN would otherwise round to TF32, and a model would score differently on a GPU.
        with (
            torch.no_grad(),
            torch.autocast(tagger.device.type, enabled=False),
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            yield
    finally:
        for layer, mode in was_training.items():  # outer layers come first
            layer.train(mode)


@contextmanager
def on_the_cpu(tagger: Model) -> Iterator[None]:
    """Scoring, for a result that must not depend on the device."""
    device = tagger.device
    try:
        with scoring(tagger.cpu()):
            yield
    finally:
        tagger.to(device)
