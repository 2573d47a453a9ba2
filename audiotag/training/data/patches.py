"""Training patches: cut from kept features, or computed from the stretch of audio they need."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from audiotag.audio.waveforms import excerpt
from audiotag.data.recordings import Recordings
from audiotag.features.front_end import FrontEnd
from audiotag.models.network import Patching
from audiotag.training.settings import Loader
from audiotag.utils.console import track

# Samples that go through the front end at once when features are kept.
KEEP_BATCH_SAMPLES = {"cpu": 500_000, "cuda": 8_000_000}


class Excerpts(NamedTuple):
    """Patches that have yet to pass through the front end."""

    waveforms: Tensor  # (patches, channels, samples)
    frames: Tensor  # (patches, patch frames): which of an excerpt's frames make its patch

    def patches(self, front_end: FrontEnd) -> Tensor:
        rows = torch.arange(len(self.frames), device=self.frames.device)
        return front_end(self.waveforms)[rows[:, None], self.frames]


class PatchTable:
    """Every training patch of some recordings, by number."""

    def __init__(
        self, recordings: Recordings, targets: Tensor, front_end: FrontEnd, patching: Patching
    ) -> None:
        self.recordings, self.patching = recordings, patching
        self.channels, self.window_samples = front_end.channels, front_end.window_samples
        self.clip_frames, self.hop_length = front_end.clip_frames, front_end.hop_length or 0
        starts = recordings.window_starts(self.window_samples)
        self.clips = [(row, start) for row, of_row in enumerate(starts) for start in of_row]
        self.targets = targets[[row for row, _ in self.clips]]  # (clips, classes)
        self.per_window = len(patching.starts(self.clip_frames, patching.train_hop))
        self.kept: Tensor | None = None  # (clips, frames, bins)
        self.margin = self.clip_frames  # frames each side of a patch that its excerpt includes

    def __len__(self) -> int:
        return len(self.clips) * self.per_window

    def take(self, numbers: Tensor) -> tuple[Tensor | Excerpts, Tensor]:
        """The numbered patches and their targets."""
        numbers = numbers.to(self.targets.device, non_blocking=True)
        clips, positions = numbers // self.per_window, numbers % self.per_window
        if self.kept is not None:
            patches = self.patching.cut(self.kept, self.patching.train_hop)
            return patches[clips, positions], self.targets[clips].float()
        starts, samples, frames = self._locate(positions * self.patching.train_hop, self.margin)
        places = zip(clips.tolist(), starts.tolist(), strict=True)
        waveforms = np.stack([self._read(clip, start, samples) for clip, start in places])
        return Excerpts(torch.from_numpy(waveforms), frames), self.targets[clips].float()

    @torch.no_grad()
    def prepare(self, front_end: FrontEnd, device: torch.device, loader: Loader) -> None:
        """Keep all features if they are fixed and fit; else find how much audio a patch needs."""
        was_training = front_end.training
        front_end.eval()
        shape = (len(self.clips), self.clip_frames, sum(s.bins for s in front_end.streams))
        needed = 4 * math.prod(shape)  # bytes
        if not front_end.trainable and needed <= loader.feature_memory_gb * 1e9:
            self.kept = torch.empty(shape, device=loader.place_for(needed, device))
            self.targets = self.targets.to(self.kept.device)
            size = max(1, KEEP_BATCH_SAMPLES[device.type] // self.window_samples)
            for clips in track(torch.arange(len(self.clips)).split(size), "Computing features"):
                waveforms = np.stack(
                    [self._read(c, 0, self.window_samples) for c in clips.tolist()]
                )
                features = front_end(torch.from_numpy(waveforms).to(device))
                self.kept[clips[0] : clips[-1] + 1] = features
        elif self.hop_length and not (front_end.loops or front_end.normalises):
            self.margin = self._measure_margin(front_end, device)
        front_end.train(was_training)

    def _measure_margin(self, front_end: FrontEnd, device: torch.device) -> int:
        """The least margin with which excerpts give the same patches as the whole clip.

        Any layer may plug in, and none declares how far it looks, so we try it on noise.
        """
        noise = torch.randn(self.channels, self.window_samples, generator=torch.Generator())
        noise = (noise * torch.linspace(0.01, 0.5, self.window_samples)).to(device)
        last = self.clip_frames - self.patching.frames
        first_frames = torch.tensor([0, last // 2, last])
        expected = self.patching.cut(front_end(noise[None]), 1)[0, first_frames]
        tolerance = 1e-4 * expected.abs().max()
        margin = 0
        while self.patching.frames + 2 * margin < self.clip_frames:
            starts, samples, frames = self._locate(first_frames, margin)
            waveforms = torch.stack([noise[:, start : start + samples] for start in starts])
            try:
                found = Excerpts(waveforms, frames.to(device)).patches(front_end)
                if (found - expected).abs().max() <= tolerance:
                    return margin
            except (RuntimeError, IndexError, AssertionError):  # too short for this layer
                pass
            margin += 1 + margin // 4
        return self.clip_frames

    def _locate(self, first_frames: Tensor, margin: int) -> tuple[Tensor, int, Tensor]:
        """For patches that begin at these frames: their excerpts' starts, length and frames.

        An excerpt is its clip less a whole number of hops, so its frames line up with the
        clip's, and where it touches the clip's edge it is padded as the clip would be.
        """
        spare = max(0, self.clip_frames - self.patching.frames - 2 * margin)
        skipped = (first_frames - margin).clamp(0, spare)
        frames = (first_frames - skipped)[:, None] + torch.arange(self.patching.frames)
        return skipped * self.hop_length, self.window_samples - spare * self.hop_length, frames

    def _read(self, clip: int, start: int, samples: int) -> np.ndarray:
        row, clip_start = self.clips[clip]
        return excerpt(self.recordings[row], clip_start + start, samples, self.channels)
