"""A stranger's model file may ask for absurd sizes. These limits lie far above real use."""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch import nn

MAX_WINDOW_SAMPLES = 50_000_000
MAX_WINDOW_VALUES = 500_000_000  # in all of a clip's frames
MAX_FRAME_SAMPLES = 262_144  # twice the 50 ms of the highest rate
MAX_PARAMETER_TENSORS = 20_000
# By the names that our front ends, nnAudio's and the encoders' configs share.
RANGES = {
    "sr": (1, 2_000_000),
    "n_fft": (1, MAX_FRAME_SAMPLES),
    "hop_length": (1, MAX_WINDOW_SAMPLES),
    "fmin": (0, 1_000_000),
    "filter_scale": (0, 16),
    "bins_per_octave": (1, 192),
    **dict.fromkeys(["n_mels", "n_bins", "n_mfcc", "num_mel_bins"], (1, 2048)),
    **dict.fromkeys(["freq_bins", "win_length"], (1, MAX_FRAME_SAMPLES)),
    **dict.fromkeys(["max_length", "max_source_positions"], (1, 65_536)),
}


class BeyondLimits(ValueError):
    """Its message says which size is too large."""


def require_sane_sizes(seconds: float, specs: Mapping[str, Mapping[str, Any]]) -> None:
    rate = specs["features"]["sr"]
    for key in {"features", "spatial"} & specs.keys():
        spec = {**specs[key], **(specs[key].get("stored") or {}).get("config", {})}
        for name, (low, high) in RANGES.items():
            if isinstance(spec.get(name), int | float) and not low <= spec[name] <= high:
                raise BeyondLimits(f"it claims {key}.{name}={spec[name]}, beyond {low} to {high:,}")
        frames = float(seconds) * rate / (spec.get("hop_length") or 512)
        kernel = 0.0
        if "bins_per_octave" in spec and "cqt" in spec.get("spectrograms", ["cqt"]):
            kernel = 1.5 * spec["bins_per_octave"] * rate / max(spec.get("fmin", 32), 1e-9)
        if not 0 < seconds * rate + kernel <= MAX_WINDOW_SAMPLES:
            raise BeyondLimits(f"it claims clips or filters beyond {MAX_WINDOW_SAMPLES:,} samples")
        if frames * spec.get("n_fft", 2048) > MAX_WINDOW_VALUES:
            raise BeyondLimits(f"it claims {frames:,.0f} frames a clip")


@contextmanager
def parameters_within(budget: int) -> Iterator[None]:
    """Stops a network that outgrows its file as it is built, before its memory is touched."""
    sizes: list[int] = []
    thread = threading.get_ident()

    def count(module: nn.Module, name: str, parameter: Any) -> None:
        nonlocal budget
        is_sized = parameter is not None and not nn.parameter.is_lazy(parameter)
        if is_sized and threading.get_ident() == thread:
            sizes.append(parameter.numel())
            budget -= sizes[-1]
            if budget < 0 or len(sizes) > MAX_PARAMETER_TENSORS:
                raise ValueError("it claims a larger network than it holds")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield
