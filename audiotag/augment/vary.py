"""Augmentation that imitates other takes and other microphones, on spectrograms."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt
from torch import Tensor

from audiotag.augment.batch import Augmentation, Batch, Fraction
from audiotag.augment.mixup import blend
from audiotag.errors import UserError
from audiotag.features.front_end import FrontEnd, Stream
from audiotag.task import Task

NEPERS_PER_DB = 0.1151
SHORTEST_CROP = 75  # frames
LINEAR_FLOOR = 1e-10
HISS_DB = (-50, -15)  # beside the sound; as in a quiet recording in 16 bits
NOISE_SLOPES = (0, 0, 0, 0, 1, -1, -2, -3)  # dB an octave; from white noise to pink


class Vary(Augmentation):
    """Each patch starts anywhere and wraps round. The other changes are drawn up to their limits.

    Spatial features move with the levels, and along frequency only if they have the same bins.
    """

    noises: Tensor | None  # (windows, frames, bins)

    def __init__(
        self,
        streams: Sequence[Stream],
        task: Task,
        takes_any_length: bool,
        stretch: Fraction,
        shift_bins: NonNegativeInt,
        gain_db: NonNegativeFloat,
        tilt_db: NonNegativeFloat,
        mask_fraction: Fraction,
        crop: Annotated[float, Field(gt=0, le=1)] = 1,
        mix_share: Fraction = 0,
        noise_share: Fraction = 0,
        hiss_share: Fraction = 0,
        front_end: FrontEnd | None = None,
    ) -> None:
        super().__init__()
        if any(stream.scale == "other" for stream in streams):
            raise UserError(
                "augment=vary changes the levels of a spectrogram, but these features are not a "
                "spectrogram. Choose other features, or add augment=none."
            )
        idle = {}
        if crop < 1 and task.weak_labels:
            idle["crop"] = "a tag may be too brief to be in a crop"
        if crop < 1 and not takes_any_length:
            idle["crop"] = "this network takes patches of one length"
        if not (front_end and front_end.normalises):  # hiss is added at a known level
            idle["hiss_share"] = "it needs features.normalise=true"
        self.idle_keys = idle
        self.crop = 1 if "crop" in idle else crop
        self.hiss_share = 0 if "hiss_share" in idle else hiss_share
        self.noise_share = noise_share
        noises = _noise_features(front_end) if front_end and (noise_share or hiss_share) else None
        self.register_buffer("noises", noises, persistent=False)
        self.streams, self.task = streams, task
        self.stretch, self.shift_bins, self.mix_share = stretch, shift_bins, mix_share
        self.gain_db, self.tilt_db, self.mask_fraction = gain_db, tilt_db, mask_fraction

    def forward(self, batch: Batch) -> Batch:
        return self.mixed(self._with_noise(batch.replace(self.varied(batch.inputs))))

    def varied(self, patches: Tensor) -> Tensor:
        """(patches, frames, bins) -> (patches, frames of a crop, bins)"""
        count, frames, _ = patches.shape
        device, kept = patches.device, min(frames, max(SHORTEST_CROP, int(self.crop * frames)))
        offsets, speeds = torch.rand(2, count, 1, device=device)
        steps = torch.arange(kept, device=device) * (1 + self.stretch * (2 * speeds - 1))
        rows = (frames * offsets + steps).long() % frames
        rows += frames * torch.arange(count, device=device)[:, None]
        patches = patches.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, rows.shape)
        patches = self._with_hiss(patches)
        draws = 2 * torch.rand(5, count, 1, 1, device=device) - 1
        return torch.cat([self._colour(s, x, draws) for s, x in self._by_stream(patches)], dim=2)

    def mixed(self, batch: Batch) -> Batch:
        """The first `mix_share` of the single patches each get one from the other end of those.

        Tags sound together, and all of them count. Scenes are blended, and so are their labels.
        """
        patches, targets = batch.inputs, batch.targets
        if not (count := round(self.mix_share * batch.singles)):
            return batch
        partners = batch.singles - 1 - torch.arange(count, device=patches.device)
        if self.task.one_label:
            shares = 0.5 * torch.rand(count, device=patches.device)
            mixed = blend(patches[:count], patches[partners], shares)
            labels = blend(targets[:count], targets[partners], shares)
        else:
            mixed = self._together(patches[:count], patches[partners])
            labels = torch.maximum(targets[:count], targets[partners])
        return batch.replace(
            torch.cat([mixed, patches[count:]]), torch.cat([labels, targets[count:]])
        )

    def _with_noise(self, batch: Batch) -> Batch:
        """Noise has no tag. It says nothing about a scene, so it gets the batch's mean label."""
        patches, targets = batch.inputs, batch.targets
        if self.noises is None or not (count := round(self.noise_share * batch.singles)):
            return batch
        noises = _excerpts(self.noises, count, patches.shape[1])
        label = targets.mean(0) if self.task.one_label else torch.zeros_like(targets[0])
        before, after = slice(0, batch.singles - count), slice(batch.singles, None)
        return batch.replace(
            torch.cat([patches[before], noises, patches[after]]),
            torch.cat([targets[before], label.expand(count, -1), targets[after]]),
        )

    def _with_hiss(self, patches: Tensor) -> Tensor:
        if self.noises is None or not (count := round(self.hiss_share * len(patches))):
            return patches
        lowest, highest = HISS_DB
        levels = lowest + (highest - lowest) * torch.rand(count, 1, 1, device=patches.device)
        white = _excerpts(self.noises[: NOISE_SLOPES.count(0)], count, patches.shape[1])
        hiss = [
            _from_nepers(_to_nepers(values, stream) + NEPERS_PER_DB * levels, stream)
            if stream.key == "features"
            else values
            for stream, values in self._by_stream(white)
        ]
        rest = len(patches) - count  # mixing takes the first ones
        return torch.cat([patches[:rest], self._together(patches[rest:], torch.cat(hiss, dim=2))])

    def _together(self, first: Tensor, second: Tensor) -> Tensor:
        """Nearly the features of both waveforms added, as the powers of unrelated sounds add."""
        parts = []
        for (stream, a), (_, b) in zip(*map(self._by_stream, (first, second)), strict=True):
            if stream.key == "features":
                a, b = _to_nepers(a, stream), _to_nepers(b, stream)
                share = torch.sigmoid(2 * (b - a))  # of the power, that the second has
                both = torch.maximum(a, b) - 0.5 * torch.maximum(share, 1 - share).log()
                parts.append(_from_nepers(both, stream))
            else:
                is_aligned = share.shape == a.shape
                parts.append(a.lerp(b, share if is_aligned else share.mean(2, keepdim=True)))
        return torch.cat(parts, dim=2)

    def _colour(self, stream: Stream, values: Tensor, draws: Tensor) -> Tensor:
        if stream.key != "features" and stream.bins != self.streams[0].bins:
            return values
        shift, gain, tilt, centre, width = draws
        sources = torch.arange(stream.bins, device=values.device)
        sources = sources + (shift * (self.shift_bins + 0.5)).round().long()
        values = values.gather(2, sources.clamp(0, stream.bins - 1).expand_as(values))
        heights = torch.linspace(-1, 1, stream.bins, device=values.device)
        kept = ((heights - centre).abs() >= self.mask_fraction * width.abs()).to(values.dtype)
        if stream.key != "features":
            return values * kept
        values = _to_nepers(values, stream)
        colour = NEPERS_PER_DB * (self.gain_db * gain + self.tilt_db * tilt * heights)
        mean = values.mean((1, 2), keepdim=True) + colour.mean(2, keepdim=True)
        return _from_nepers(torch.addcmul(mean.lerp(colour, kept), values, kept), stream)

    def _by_stream(self, patches: Tensor) -> list[tuple[Stream, Tensor]]:
        parts = patches.split([stream.bins for stream in self.streams], dim=2)
        return list(zip(self.streams, parts, strict=True))


def _excerpts(clips: Tensor, count: int, frames: int) -> Tensor:
    """Random excerpts of these (clips, frames, bins), which wrap round at the end."""
    rows = torch.randint(len(clips), (count, 1), device=clips.device)
    starts = torch.randint(clips.shape[1], (count, 1), device=clips.device)
    return clips[rows, (starts + torch.arange(frames, device=clips.device)) % clips.shape[1]]


def _to_nepers(values: Tensor, stream: Stream) -> Tensor:
    """The natural logarithm of the magnitude, whatever the stream's own scale is."""
    if stream.scale == "linear":
        values = values.clamp(min=LINEAR_FLOOR).log()
    return values if stream.slope == 1 else values / stream.slope


def _from_nepers(nepers: Tensor, stream: Stream) -> Tensor:
    values = nepers if stream.slope == 1 else nepers * stream.slope
    return values.exp() if stream.scale == "linear" else values


@torch.no_grad()
def _noise_features(front_end: FrontEnd) -> Tensor:
    samples, generator, features = front_end.window_samples, torch.Generator(), []
    heights = torch.linspace(0, 1, samples // 2 + 1).clamp(min=0.005)
    front_end.eval()
    for number, slope in enumerate(NOISE_SLOPES):
        # Every second one is the same in both channels.
        white = torch.randn(
            1, 1 if number % 2 else front_end.channels, samples, generator=generator
        )
        noise = torch.fft.irfft(torch.fft.rfft(white) * heights ** (slope / 6), samples)
        features.append(front_end(0.05 * noise.expand(-1, front_end.channels, -1) / noise.std()))
    front_end.train()
    return torch.cat(features)
