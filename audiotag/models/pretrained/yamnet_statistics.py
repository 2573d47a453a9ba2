"""YAMNet as a front end: statistics over time of several of its layers."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from audiotag.features import levels
from audiotag.models.pretrained.cached import CachedEncoder
from audiotag.models.pretrained.yamnet import BANDS, FRAME, HOP, YamnetBands, YamnetBody
from audiotag.models.pretrained.yamnet_file import SHA256, read_weights, yamnet_path

# The convolutions, counted from 1, whose mean and whose deviation are taken. The last ones alone
# are too close to AudioSet's classes.
MEANS, DEVIATIONS = (9, 13, 17, 21, 23, 25, 27), (13, 17, 21)


class YamnetStatistics(CachedEncoder):
    """(batch, samples) -> a stream for each statistic, (batch, values, 1)

    The convolutions run once over the whole window, not on patches of 0.96 s. That is not what
    YAMNet was trained on, but it is as accurate and no overlap is computed twice.
    """

    name, digest = "YAMNet", SHA256

    def __init__(self, sr: Literal[16_000], weights: str | None, blank: bool = False) -> None:
        super().__init__()
        self.pretrained = nn.ModuleDict({"bands": YamnetBands(), "body": YamnetBody()})
        if not blank:
            found = read_weights(yamnet_path(weights, "model.weights=FILE"))
            self.pretrained.load_state_dict({k: v for k, v in found.items() if "output" not in k})
        self.pretrained.requires_grad_(False)
        self.sizes = [4 * BANDS]
        for number, layer in enumerate(self.pretrained.body, 1):
            self.sizes += [layer.out_channels for kept in (MEANS, DEVIATIONS) if number in kept]

    @property
    def pretrained_blocks(self) -> list[list[nn.Module]]:
        return self.pretrained.body.blocks

    def stored_arguments(self) -> dict[str, Any]:
        return {"weights": None}  # they are in the model file

    def forward(self, waveforms: Tensor) -> list[Tensor]:
        return list(self.embeddings(waveforms).split(self.sizes, dim=1))

    def _embed(self, waveforms: Tensor) -> Tensor:
        """Each window is brought to one level, and repeats its sound if it ends in silence."""
        if (frames := 1 + (waveforms.shape[1] - FRAME) // HOP) < 2:
            raise ValueError("YAMNet needs at least 35 ms")
        waveforms, has_sound = levels.normalised(waveforms[:, None], frames)
        bands = levels.looped(self.pretrained.bands(waveforms[:, 0]).mT, has_sound)
        changes = (bands[:, 1:] - bands[:, :-1]).abs().mean(1)
        statistics = [bands.mean(1), _deviation(bands), bands.amax(1), changes]
        for number, maps in enumerate(self.pretrained.body.maps(bands), 1):
            if number in MEANS:
                steps = maps.mean(3).mT  # (batch, time, channels)
                # The square root evens out channels that are seldom active.
                statistics.append(_root(steps.mean(1)))
                if number in DEVIATIONS:
                    statistics.append(_root(_deviation(steps)))
        return torch.cat(statistics, dim=1)


def _deviation(steps: Tensor) -> Tensor:
    return _root((steps - steps.mean(1, keepdim=True)).square().mean(1), floor=1e-8)


def _root(values: Tensor, floor: float = 1e-4) -> Tensor:
    """Near zero, a bare root would magnify rounding and have no finite gradient."""
    return (values + floor).sqrt()
