"""Stage 2's data: what the frozen stage 1 makes of each patch, extracted once."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from audiotag.inference.tagger import Tagger
from audiotag.models.network import TwoStageNetwork
from audiotag.training.data.datamodule import AudioDataModule, StageDataModule, in_groups
from audiotag.training.distributed import shared_out
from audiotag.training.settings import Loader


def embed(tagger: Tagger, recordings: Iterable[np.ndarray], hop: int) -> Iterator[Tensor]:
    """What a two-stage network's heads get: (clips, patches, values) for each recording"""
    network = tagger.network
    assert isinstance(network, TwoStageNetwork)

    def embed_clips(clips: Tensor, hop: int) -> Tensor:
        return network.patching.each(network.embed, tagger.front_end(clips), hop)

    return tagger.map_windows(embed_clips, recordings, hop)


class Embeddings:
    """Every patch's embedding and target, by number."""

    def __init__(
        self, recordings: Sequence[Tensor], targets: Tensor, loader: Loader, device: torch.device
    ) -> None:
        values = torch.cat(list(recordings)).flatten(0, 1)
        self.values = values.to(loader.place_for(values.nbytes, device))  # (patches, values)
        self.per_window = recordings[0].shape[1]
        patches = torch.tensor([clips.shape[:2].numel() for clips in recordings])
        self.targets = targets.repeat_interleave(patches, dim=0).to(self.values.device)

    def take(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        numbers = numbers.to(self.values.device, non_blocking=True)
        return self.values[numbers], self.targets[numbers].float()


class EmbeddingDataModule(StageDataModule):
    def __init__(self, data: AudioDataModule) -> None:
        super().__init__(data.recipe, data.seed)
        audio, tagger, patching = data.audio, data.tagger, data.tagger.network.patching

        def extract(part: str, hop: int) -> Sequence[Tensor]:
            work = partial(embed, tagger, hop=hop)
            return shared_out(work, audio.recordings[part], "Extracting embeddings")

        embeddings = extract("train", patching.train_hop)
        self.train = Embeddings(embeddings, audio.training_labels, data.loader, tagger.device)
        self.valid = extract("valid", patching.valid_hop)
        self.bags = data.bags

    @torch.no_grad()
    def _score_clips(self, rows: list[int]) -> list[Tensor]:
        assert self.trainer is not None
        head = self.trainer.lightning_module
        embeddings = (self.train.values[self.bags.patches[row]] for row in rows)
        return [
            self.bags.task.pool_patches(head(clips.to(head.device))).cpu() for clips in embeddings
        ]

    def train_dataloader(self) -> DataLoader[Any]:
        return self.epoch_loader(self.train, self.bags, self._score_clips)

    def val_dataloader(self) -> DataLoader[Any]:
        return in_groups(self.valid)
