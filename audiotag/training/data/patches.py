"""Training patches: cut from kept features, or computed from the stretch of audio they need."""

import math

import numpy as np
import torch
from torch import Tensor

from audiotag.audio.waveforms import excerpt
from audiotag.augment.batch import Batch
from audiotag.data.recordings import Recordings
from audiotag.features.front_end import FrontEnd
from audiotag.models.network import Patching
from audiotag.training.settings import Loader
from audiotag.utils.console import track

# Samples that go through the front end at once when features are kept.
KEEP_BATCH_SAMPLES = {"cpu": 500_000, "cuda": 8_000_000}


def with_features(batch: Batch, front_end: FrontEnd) -> Batch:
    """The one step in which a training batch's waveforms, if it holds any, become patches."""
    if batch.frames is None:
        return batch
    return batch._replace(inputs=_patches(front_end, batch.inputs, batch.frames), frames=None)


def _patches(front_end: FrontEnd, waveforms: Tensor, frames: Tensor) -> Tensor:
    """`frames`, (patches, patch frames), says which frames of each waveform make its patch."""
    rows = torch.arange(len(frames), device=frames.device)
    return front_end(waveforms)[rows[:, None], frames]


class PatchTable:
    """Every training patch of some recordings, by number."""

    def __init__(
        self, recordings: Recordings, targets: Tensor, front_end: FrontEnd, patching: Patching
    ) -> None:
        self.recordings, self.patching = recordings, patching
        self.channels, self.window_samples = front_end.channels, front_end.window_samples
        self.clip_frames, self.hop_length = front_end.clip_frames, front_end.hop_length or 0
        starts = recordings.window_starts(self.window_samples)
        self.windows = [(row, start) for row, of_row in enumerate(starts) for start in of_row]
        self.targets = targets[[row for row, _ in self.windows]]  # (windows, classes)
        self.per_window = len(patching.starts(self.clip_frames, patching.train_hop))
        self.kept: Tensor | None = None  # (windows, frames, bins)
        self.margin = self.clip_frames  # frames each side of a patch that its excerpt includes

    def __len__(self) -> int:
        return len(self.windows) * self.per_window

    def take(self, numbers: Tensor) -> Batch:
        """The numbered patches and their targets."""
        numbers = numbers.to(self.targets.device, non_blocking=True)
        windows, positions = numbers // self.per_window, numbers % self.per_window
        if self.kept is not None:
            patches = self.patching.cut(self.kept, self.patching.train_hop)
            return Batch(patches[windows, positions], self.targets[windows].float())
        starts, samples, frames = self._locate(positions * self.patching.train_hop, self.margin)
        places = zip(windows.tolist(), starts.tolist(), strict=True)
        waveforms = np.stack([self._read(window, start, samples) for window, start in places])
        return Batch(torch.from_numpy(waveforms), self.targets[windows].float(), frames=frames)

    @torch.no_grad()
    def prepare(self, front_end: FrontEnd, device: torch.device, loader: Loader) -> None:
        """Keep all features if they are fixed and fit; else find how much audio a patch needs."""
        was_training = front_end.training
        front_end.eval()
        shape = (len(self.windows), self.clip_frames, sum(s.bins for s in front_end.streams))
        needed = 4 * math.prod(shape)  # bytes
        if not front_end.trainable and needed <= loader.feature_memory_gb * 1e9:
            self.kept = torch.empty(shape, device=loader.place_for(needed, device))
            self.targets = self.targets.to(self.kept.device)
            size = max(1, KEEP_BATCH_SAMPLES[device.type] // self.window_samples)
            for windows in track(torch.arange(len(self.windows)).split(size), "Computing features"):
                waveforms = np.stack(
                    [self._read(c, 0, self.window_samples) for c in windows.tolist()]
                )
                features = front_end(torch.from_numpy(waveforms).to(device))
                self.kept[windows[0] : windows[-1] + 1] = features
        elif self.hop_length and not (front_end.loops or front_end.normalises):
            self.margin = self._measure_margin(front_end, device)
        front_end.train(was_training)

    def _measure_margin(self, front_end: FrontEnd, device: torch.device) -> int:
        """The least margin with which excerpts give the same patches as the whole window.

        Layers do not state how far they look, so this is measured on noise.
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
                found = _patches(front_end, waveforms, frames.to(device))
                if (found - expected).abs().max() <= tolerance:
                    return margin
            except (RuntimeError, IndexError, AssertionError):  # too short for this layer
                pass
            margin += 1 + margin // 4
        return self.clip_frames

    def _locate(self, first_frames: Tensor, margin: int) -> tuple[Tensor, int, Tensor]:
        """For patches that begin at these frames: their excerpts' starts, length and frames.

        An excerpt is its window less a whole number of hops, so its frames line up with the
        window's, and where it touches the window's edge it is padded as the window would be.
        """
        spare = max(0, self.clip_frames - self.patching.frames - 2 * margin)
        skipped = (first_frames - margin).clamp(0, spare)
        frames = (first_frames - skipped)[:, None] + torch.arange(self.patching.frames)
        return skipped * self.hop_length, self.window_samples - spare * self.hop_length, frames

    def _read(self, window: int, start: int, samples: int) -> np.ndarray:
        row, window_start = self.windows[window]
        return excerpt(self.recordings[row], window_start + start, samples, self.channels)
