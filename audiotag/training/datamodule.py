"""One fold of any corpus, as Lightning's loaders."""

import os
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader

from audiotag.corpora.corpus import Corpus
from audiotag.data.recordings import Recordings
from audiotag.data.splits import Split
from audiotag.data.store import WaveformStore
from audiotag.inference.tagger import Tagger
from audiotag.results.identity import digest
from audiotag.training.batches import Batch, Epoch
from audiotag.training.patches import Excerpts, PatchTable
from audiotag.training.settings import Loader, Recipe

SCORED_TOGETHER = 16  # recordings


def epoch_seed(seed: int, epoch: int) -> int:
    """Each epoch starts its own random numbers, so a resumed run repeats an undisturbed one."""
    return int(np.random.SeedSequence([seed, epoch]).generate_state(1)[0])


class AudioDataModule(LightningDataModule):
    """Training batches are patches; validation and test batches are whole recordings."""

    def __init__(
        self,
        corpus: Corpus,
        fold: int | str | None,
        tagger: Tagger,
        recipe: Recipe,
        loader: Loader,
        seed: int,
    ) -> None:
        super().__init__()
        self.corpus, self.fold = corpus, corpus.fold_named(fold)
        self.tagger, self.recipe, self.loader, self.seed = tagger, recipe, loader, seed

    @cached_property
    def split(self) -> Split:
        return self.corpus.split(self.fold)

    @cached_property
    def recordings(self) -> dict[str, Recordings]:
        """Each part's audio: downloaded, decoded and checked on first use."""
        store = WaveformStore(self.corpus.folder, self.tagger.sample_rate)
        everything = Recordings([clip for _, clip in self.split], store)
        if self.tagger.front_end.channels == 2:
            everything.require_stereo()
        return {part: Recordings(clips, store) for part, clips in vars(self.split).items()}

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the audio, its labels and its split, the same wherever the files lie."""
        rows = [
            [part, clip.file, clip.labels, clip.group, clip.subset, entry.digest]
            for part, recordings in self.recordings.items()
            for clip, entry in zip(recordings.clips, recordings.entries, strict=True)
        ]
        return digest(rows)

    @cached_property
    def patches(self) -> PatchTable:
        """Made once the Tagger is on its device, where the features are computed."""
        front_end, patching = self.tagger.front_end, self.tagger.network.patching
        table = PatchTable(self.recordings["train"], self.targets("train"), front_end, patching)
        table.prepare(front_end, self.tagger.device, self.loader.feature_memory_gb * 1e9)
        return table

    def targets(self, part: str) -> Tensor:
        return self.tagger.task.targets(c.labels or () for c in getattr(self.split, part))

    def train_dataloader(self) -> DataLoader[Batch]:
        assert self.trainer is not None
        seed = epoch_seed(self.seed, self.trainer.current_epoch)
        pieces = self.trainer.accumulate_grad_batches
        on_gpu = self.tagger.device.type == "cuda"
        workers = self.loader.workers
        if workers is None:
            # On a CPU they would compete with training, and kept features need no reading.
            streaming = on_gpu and self.patches.kept is None
            workers = min(8, (os.cpu_count() or 1) - 1) if streaming else 0
        return DataLoader(
            Epoch(self.patches, self.recipe.batch_size, pieces, seed),
            batch_size=None,
            num_workers=workers,
            pin_memory=on_gpu,
            generator=torch.Generator(),  # or it would draw from training's random numbers
        )

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        front_end = self.tagger.front_end
        is_audio = isinstance(batch, Batch) and isinstance(batch.inputs, Excerpts)
        if is_audio and not front_end.trainable:
            return batch._replace(inputs=batch.inputs.patches(front_end))
        return batch

    def val_dataloader(self) -> DataLoader[np.ndarray]:
        return self._whole_recordings("valid")

    def test_dataloader(self) -> DataLoader[np.ndarray]:
        return self._whole_recordings("test")

    def _whole_recordings(self, part: str) -> DataLoader[np.ndarray]:
        recordings: Any = self.recordings[part]
        return DataLoader(recordings, batch_size=SCORED_TOGETHER, collate_fn=list)
