"""Joins a basic feature layer and, optionally, a spatial one."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from audiotag.errors import UserError
from audiotag.features import levels
from audiotag.instantiate import Spec, build, checked_value

OUR_KEYS = ("sr", "filter_length", "loop_padding", "normalise")


@dataclass(frozen=True)
class Stream:
    """One kind of feature. A frame holds the streams' bins side by side, in order."""

    key: str  # where the config describes it
    bins: int
    filter_length: int | None  # for networks that slide filters along a frame
    # How values follow the audio's gain: plus slope * log(gain), or times gain ** slope.
    scale: Literal["log", "linear", "other"] = "log"
    slope: float = 1
    frame_seconds: float = 0  # from one frame to the next


class FrontEnd(nn.Module):
    """Waveforms to features, always in float32.

    A layer is any module that follows nnAudio's convention. It never sees the keys
    `filter_length`, `loop_padding` and `normalise`, and `sr` is passed on only to a layer that
    takes it. The same goes for `blank`, which says that saved buffers are about to be loaded.
    """

    def __init__(
        self, features: Spec, spatial: Spec | None, clip_seconds: float, blank: bool = False
    ) -> None:
        super().__init__()
        self.sample_rate: int = checked_value("features.sr", features.get("sr"), PositiveInt)
        self.window_samples = round(clip_seconds * self.sample_rate)
        self.hop_length: int | None = features.get("hop_length")
        self.channels = 2 if spatial else 1
        self.loops = checked_value(
            "features.loop_padding", features.get("loop_padding", False), bool
        )

        self.normalises = checked_value(
            "features.normalise", features.get("normalise", False), bool
        )

        specs = {"features": features, "spatial": spatial} if spatial else {"features": features}
        self.layers = nn.ModuleDict(
            {key: self._build(key, spec, blank) for key, spec in specs.items()}
        )
        self.streams: list[Stream] = []
        frames = {}
        for key, spec in specs.items():
            name = f"{key}.filter_length"
            filter_length = checked_value(name, spec.get("filter_length"), PositiveInt | None)
            for output in self._try_layer(key):
                _, bins, frames[key] = output.shape
                step = (self.hop_length or self.window_samples / frames[key]) / self.sample_rate
                self.streams.append(Stream(key, bins, filter_length, frame_seconds=step))
        self.clip_frames = frames["features"]
        if frames.get("spatial", self.clip_frames) != self.clip_frames:
            raise UserError(
                f"A clip has {self.clip_frames} frames of features but {frames['spatial']} of "
                "spatial features. Give spatial the same hop_length, center and n_fft as features."
            )

    @property
    def trainable(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    def forward(self, waveforms: Tensor, keep_level: bool = False) -> Tensor:
        """(batch, channels, samples) -> (batch, frames, bins of all streams)"""
        with torch.autocast(waveforms.device.type, enabled=False):
            waveforms, has_sound = waveforms.float(), None
            if self.normalises and not keep_level:
                waveforms, has_sound = levels.normalised(waveforms, self.clip_frames)
            outputs = [out for key in self.layers for out in self.outputs_of(key, waveforms)]
            features = torch.cat([output.mT for output in outputs], dim=2)
        if not self.loops:
            return features
        if has_sound is None:
            has_sound = levels.stretches(waveforms, features.shape[1]).abs().amax((1, 3)) > 0
        return levels.looped(features, has_sound)

    @torch.no_grad()
    def measured_streams(self) -> list[Stream]:
        """With their scales. Layers do not state theirs, so it is measured on noise."""
        noise = torch.randn(1, self.channels, self.window_samples, generator=torch.Generator())
        self.eval()
        quiet, loud = (self.outputs_of("features", gain * noise) for gain in (0.03, 0.3))
        self.train()
        basic = map(_with_scale, self.streams, quiet, loud)
        return [*basic, *self.streams[len(quiet) :]]

    def outputs_of(self, key: str, waveforms: Tensor) -> list[Tensor]:
        output = self.layers[key](waveforms if key == "spatial" else waveforms.mean(1))
        return [output] if isinstance(output, Tensor) else list(output)

    def _build(self, key: str, spec: Spec, blank: bool) -> nn.Module:
        arguments = {name: spec[name] for name in spec if name not in OUR_KEYS}
        layer = build(key, arguments, sr=self.sample_rate, blank=blank)
        if not isinstance(layer, nn.Module):
            raise UserError(f"{key}._target_={spec['_target_']} is not a torch.nn.Module.")
        for module in layer.modules():
            if type(module).__module__.startswith("nnAudio."):
                # Its fixed kernels follow from its arguments, and can take hundreds of megabytes.
                for name, buffer in list(module.named_buffers(recurse=False)):
                    module.register_buffer(name, buffer, persistent=False)
        return layer

    def _try_layer(self, key: str) -> list[Tensor]:
        """The layer's outputs for a silent clip."""
        self.eval()
        try:
            with torch.no_grad():
                outputs = self.outputs_of(key, torch.zeros(1, self.channels, self.window_samples))
        except (RuntimeError, ValueError, AssertionError) as error:
            raise UserError(
                f"{key} cannot process a clip of {self.window_samples} samples: {error}"
            ) from error
        self.train()
        if shapes := [tuple(output.shape) for output in outputs if output.ndim != 3]:
            raise UserError(
                f"{key} must give (batch, bins, frames), but gives {shapes[0]}. "
                f"For nnAudio's STFT and CQT layers, set {key}.output_format=Magnitude."
            )
        return outputs


def _with_scale(stream: Stream, quiet: Tensor, loud: Tensor) -> Stream:
    """From its values for the same noise at two levels, of which one is ten times the other."""
    ratios = (loud / quiet)[quiet != 0]
    if len(ratios) and ratios.median() > 2 and (ratios / ratios.median() - 1).abs().median() < 0.01:
        slope = round(math.log10(ratios.median()), 2)
        return replace(stream, scale="linear" if quiet.min() >= 0 else "other", slope=slope)
    # A layer that takes the level out by itself shows no slope.
    slope = round(float((loud - quiet).median()) / math.log(10), 1)
    return replace(stream, slope=slope if slope > 0 else 1)
