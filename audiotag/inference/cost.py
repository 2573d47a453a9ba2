"""A model's size and work, as papers and DCASE's low-complexity task state them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from audiotag.inference.tagger import Tagger, on_the_cpu
from audiotag.runs.record import Cost


def cost_of(tagger: Tagger) -> Cost:
    """For scoring one window as `predict` does. Features without weights are not counted.

    Multiply-adds are those of convolutions and matrix products. Parameters are those that scoring
    uses, which leaves out the head of an earlier stage.
    """
    form, front_end = tagger.form, tagger.front_end
    window = torch.zeros(1, form.channels, form.samples)
    features = torch.zeros(1, front_end.clip_frames, sum(s.bins for s in front_end.streams))
    counter, used = FlopCounterMode(display=False), _UsedParameters()
    # torch cannot count inside its fused kernels for attention and LSTMs.
    unfused = torch.backends.mkldnn.flags(enabled=False, allow_tf32=None, fp32_precision=None)
    with on_the_cpu(tagger), _without_cache(tagger), sdpa_kernel(SDPBackend.MATH), unfused:
        with counter, used:
            for key, layer in front_end.layers.items():
                if next(layer.parameters(), None) is not None:
                    front_end.outputs_of(key, window)
            tagger.network.slide(features, tagger.network.patching.score_hop)
        parameters = sum(one.numel() for one in tagger.parameters() if id(one) in used.ids)
    return Cost(
        parameters=parameters,
        multiply_adds=counter.get_total_flops() // 2,
        clip_seconds=tagger.task.clip_seconds,
    )


@contextmanager
def _without_cache(tagger: Tagger) -> Iterator[None]:
    caching = [part for part in tagger.parts.values() if getattr(part, "is_caching", False)]
    tagger.call_on_parts("stop_caching")
    try:
        yield
    finally:
        if caching:
            tagger.call_on_parts("start_caching")


class _UsedParameters(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.ids: set[int] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.ids |= {
            id(one) for one in tree_leaves((args, kwargs)) if isinstance(one, nn.Parameter)
        }
        return func(*args, **(kwargs or {}))
