"""Data modules for a LightningModule of the user's own. They need no config."""

import os
from functools import partial
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset

from audiotag.audio.waveforms import excerpt
from audiotag.config import compose
from audiotag.corpora.corpus import Corpus
from audiotag.corpora.fold_audio import FoldAudio
from audiotag.data.clips import Clip
from audiotag.errors import UserError
from audiotag.features.automatic import follow_data
from audiotag.features.front_end import FrontEnd
from audiotag.instantiate import build
from audiotag.training.data.batches import with_workers


class Windows(Dataset[tuple[Tensor, Tensor]]):
    """A waveform, (channels, samples), and its targets, (classes,).

    A long clip gives several windows, each with all its labels. Hidden labels are NaN.
    """

    def __init__(self, audio: FoldAudio, part: str) -> None:
        self.recordings, self.task, self.channels = (
            audio.recordings[part],
            audio.task,
            audio.channels,
        )
        self.samples = round(audio.task.clip_seconds * audio.sample_rate)
        starts = self.recordings.window_starts(self.samples)
        self.places = [(row, start) for row, of_row in enumerate(starts) for start in of_row]
        self.clips: list[Clip] = [self.recordings.clips[row] for row, _ in self.places]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        (row, start), labels = self.places[index], self.clips[index].labels
        waveform = excerpt(self.recordings[row], start, self.samples, self.channels)
        targets = torch.from_numpy(self.task.targets([labels])[0]).float()
        return torch.from_numpy(waveform), targets if labels is not None else targets * torch.nan


class ClipDataModule(LightningDataModule):
    """Batches of features, (batch, frames, bins), and targets, (batch, classes), from any corpus.

    Loaders read waveforms, and the features are computed once a batch is on the device.

    `data`, `features` and `spatial` name options, and `keys` are the keys of `data`. `features`
    may also be a layer with nnAudio's convention, or None for waveforms. Both need `sample_rate`.
    """

    def __init__(
        self,
        data: str | Corpus,
        fold: int | str | None = None,
        features: str | nn.Module | None = "auto_mel",
        spatial: str = "none",
        sample_rate: int | None = None,
        batch_size: int = 32,
        num_workers: int = 0,
        **keys: Any,
    ) -> None:
        super().__init__()
        self.batch_size, self.num_workers = batch_size, num_workers
        options = {"data": data, "features": features, "spatial": spatial}
        config = compose([f"{group}={o}" for group, o in options.items() if isinstance(o, str)])
        if isinstance(data, Corpus) and keys:
            raise UserError(f"Give {', '.join(keys)} to the corpus itself.")
        keys = {key: str(v) if isinstance(v, os.PathLike) else v for key, v in keys.items()}
        corpus = data if isinstance(data, Corpus) else build("data", config["data"] | keys)
        corpus.wanted_rate = sample_rate or config["features"]["sr"]
        name = corpus.fold_named(fold)
        task = corpus.task_for(name)

        self.layer: nn.Module | None
        if isinstance(features, str):
            asked = config["features"] | {"sr": corpus.wanted_rate}
            rate, is_stereo = partial(corpus.rate_for, name), partial(corpus.is_stereo, name)
            specs = follow_data(asked, config["spatial"], rate, is_stereo)
            self.layer = FrontEnd(specs["features"], specs["spatial"], task.clip_seconds)
            sample_rate, channels = self.layer.sample_rate, self.layer.channels
        elif sample_rate is None or spatial != "none":
            raise UserError(
                "With a layer of your own or features=None, give sample_rate, and no spatial."
            )
        else:
            self.layer = None if features is None else _OnChannelMean(features)
            channels = 2 if features is None and corpus.is_stereo(name) else 1
        if self.layer and any(weight.requires_grad for weight in self.layer.parameters()):
            raise UserError(
                "These features have weights to learn, which an optimiser would not see here. "
                "Pass features=None, and apply the layer in your LightningModule."
            )
        needs_stereo = channels == 2 and features is not None
        self.audio = FoldAudio(corpus, name, sample_rate, channels, needs_stereo)
        self.classes, self.sample_rate = task.classes, sample_rate

    def prepare_data(self) -> None:
        """Downloads and decodes the audio, and says what became of each file."""
        self.audio.announce()
        self.audio.decode([clip for _, clip in self.audio.corpus.split(self.audio.fold)])

    def train_dataloader(self) -> DataLoader[Any]:
        return self._loader("train")

    def val_dataloader(self) -> DataLoader[Any]:
        return self._loader("valid")

    def test_dataloader(self) -> DataLoader[Any]:
        self.audio.require_test_clips()
        return self._loader("test")

    predict_dataloader = test_dataloader

    def _loader(self, part: str) -> DataLoader[Any]:
        windows = Windows(self.audio, part)
        return DataLoader(
            windows,
            batch_size=self.batch_size,
            shuffle=part == "train",
            **with_workers(self.num_workers),
        )

    @torch.no_grad()
    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> tuple[Tensor, Tensor]:
        waveforms, targets = batch
        if self.layer is None:
            return waveforms, targets
        return self.layer.to(waveforms.device).eval()(waveforms), targets


class _OnChannelMean(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, waveforms: Tensor) -> Tensor:
        """(batch, channels, samples) -> (batch, frames, bins)"""
        return self.layer(waveforms.mean(1)).transpose(1, 2)


class Dcase2016Task4DataModule(ClipDataModule):
    """CHiME-Home, by default with Xu et al.'s mel bands. Without `root`, it is downloaded."""

    def __init__(self, root: Any = None, features: Any = "mfb", **arguments: Any) -> None:
        super().__init__("chime_home", features=features, root=root, **arguments)


class Dcase2019Task1ADataModule(ClipDataModule):
    """TAU 2019, by default with Pham et al.'s spectrograms. Without `root`, it is downloaded."""

    def __init__(self, root: Any = None, features: Any = "gam_mel_cqt", **arguments: Any) -> None:
        super().__init__("tau2019", features=features, root=root, **arguments)
