"""Stage 2's data: what the frozen stage 1 makes of each patch, extracted once."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader

from audiotag.training.datamodule import AudioDataModule, StageDataModule, in_groups
from audiotag.training.peers import shared_out


class Embeddings:
    """Every patch's embedding and target, by number."""

    def __init__(self, recordings: Sequence[Tensor], targets: Tensor) -> None:
        self.values = torch.cat(list(recordings)).flatten(0, 1)  # (patches, values)
        patches = torch.tensor([clips.shape[:2].numel() for clips in recordings])
        self.targets = targets.repeat_interleave(patches, dim=0)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, numbers: Tensor) -> tuple[Tensor, Tensor]:
        return self.values[numbers], self.targets[numbers]


class EmbeddingDataModule(StageDataModule):
    def __init__(self, data: AudioDataModule) -> None:
        super().__init__(data.recipe, data.seed)
        audio, tagger, patching = data.audio, data.tagger, data.tagger.network.patching

        def extract(part: str, hop: int) -> Sequence[Tensor]:
            embed = partial(tagger.embed, hop=hop)
            return shared_out(embed, audio.recordings[part], "Extracting embeddings")

        self.train = Embeddings(extract("train", patching.train_hop), audio.targets("train"))
        self.valid = extract("valid", patching.valid_hop)

    def train_dataloader(self) -> DataLoader[Any]:
        return self.epoch_loader(self.train)

    def val_dataloader(self) -> DataLoader[Any]:
        return in_groups(self.valid)
