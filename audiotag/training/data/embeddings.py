"""Data for a stage that trains only a head: what the frozen network makes of each patch."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from audiotag.augment.batch import Batch
from audiotag.inference.tagger import Tagger
from audiotag.training.settings import Loader


def encode(tagger: Tagger, waveforms: Iterable[np.ndarray], hop: int) -> Iterator[np.ndarray]:
    """(windows, patches, values) for each waveform"""

    def encode_patches(windows: Tensor, hop: int) -> Tensor:
        return tagger.network.patching.each(tagger.network.encode, tagger.front_end(windows), hop)

    return tagger.score_windows(waveforms, hop, encode_patches)


class Embeddings:
    """Every patch's embedding and target, by number."""

    def __init__(
        self, clips: Sequence[np.ndarray], targets: Tensor, loader: Loader, device: torch.device
    ) -> None:
        values = torch.from_numpy(np.concatenate(clips)).flatten(0, 1)
        self.values = values.to(loader.place_for(values.nbytes, device))  # (patches, values)
        self.per_window = clips[0].shape[1]
        patches = torch.tensor([len(windows) * self.per_window for windows in clips])
        self.targets = targets.repeat_interleave(patches, dim=0).to(self.values.device)

    def take(self, numbers: Tensor) -> Batch:
        numbers = numbers.to(self.values.device, non_blocking=True)
        return Batch(self.values[numbers], self.targets[numbers].float())
