"""Joins a basic feature layer and, optionally, a spatial one."""

from dataclasses import dataclass

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from audiotag.errors import UserError
from audiotag.parts import Spec, build, checked_value

OUR_KEYS = ("sr", "filter_length", "loop_padding")


@dataclass(frozen=True)
class Stream:
    """One kind of feature. A frame holds the streams' bins side by side, in order."""

    key: str  # where the config describes it
    bins: int
    filter_length: int | None  # for networks that slide filters along a frame


class FrontEnd(nn.Module):
    """Waveforms to features, always in float32.

    A layer is any module that follows nnAudio's convention. It never sees the keys
    `filter_length` and `loop_padding`, and `sr` is passed on only to a layer that takes it.
    So is `blank`, which tells a layer that its saved buffers are about to be loaded.
    """

    def __init__(
        self, features: Spec, spatial: Spec | None, clip_seconds: float, blank: bool = False
    ) -> None:
        super().__init__()
        self.sample_rate: int = checked_value("features.sr", features.get("sr"), PositiveInt)
        self.clip_samples = round(clip_seconds * self.sample_rate)
        self.hop_length: int | None = features.get("hop_length")
        self.channels = 2 if spatial else 1
        self.loops = checked_value(
            "features.loop_padding", features.get("loop_padding", False), bool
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
                self.streams.append(Stream(key, output.shape[1], filter_length))
                frames[key] = output.shape[2]
        self.clip_frames = frames["features"]
        if frames.get("spatial", self.clip_frames) != self.clip_frames:
            raise UserError(
                f"A clip has {self.clip_frames} frames of features but {frames['spatial']} of "
                "spatial features. Give spatial the same hop_length, center and n_fft as features."
            )

    @property
    def trainable(self) -> bool:
        return any(parameter.requires_grad for parameter in self.parameters())

    def forward(self, waveforms: Tensor) -> Tensor:
        """(batch, channels, samples) -> (batch, frames, bins of all streams)"""
        with torch.autocast(waveforms.device.type, enabled=False):
            outputs = [out for key in self.layers for out in self._outputs(key, waveforms.float())]
            features = torch.cat([output.mT for output in outputs], dim=2)
        return _looped(features, waveforms) if self.loops else features

    def _outputs(self, key: str, waveforms: Tensor) -> list[Tensor]:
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
                outputs = self._outputs(key, torch.zeros(1, self.channels, self.clip_samples))
        except (RuntimeError, ValueError, AssertionError) as error:
            raise UserError(
                f"{key} cannot process a clip of {self.clip_samples} samples: {error}"
            ) from error
        self.train()
        if shapes := [tuple(output.shape) for output in outputs if output.ndim != 3]:
            raise UserError(
                f"{key} must give (batch, bins, frames), but gives {shapes[0]}. "
                f"For nnAudio's STFT and CQT layers, set {key}.output_format=Magnitude."
            )
        return outputs


def _looped(features: Tensor, waveforms: Tensor) -> Tensor:
    """Where a clip ends in digital silence, its sound starts again."""
    frames = torch.arange(features.shape[1], device=features.device)
    step = waveforms.shape[2] // len(frames)
    stretches = waveforms[..., : step * len(frames)].unflatten(2, (-1, step))
    has_sound = stretches.abs().amax((1, 3)) > 0  # (batch, frames)
    lengths = (has_sound * frames).amax(1, keepdim=True) + 1
    return features.gather(1, (frames % lengths)[..., None].expand_as(features))
