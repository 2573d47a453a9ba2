"""One fold of any corpus, as Lightning's loaders."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from audiotag.corpora.corpus import Corpus
from audiotag.data.clips import Clip
from audiotag.data.recordings import Recordings
from audiotag.data.splits import Split, without_repeats
from audiotag.data.store import Entry, WaveformStore
from audiotag.inference.tagger import Tagger
from audiotag.results.identity import digest
from audiotag.training.batches import Batch, Epoch, Examples
from audiotag.training.patches import Excerpts, PatchTable
from audiotag.training.settings import Loader, Recipe

SCORED_TOGETHER = 16  # recordings


def epoch_seed(seed: int, trainer: Trainer) -> int:
    """Each epoch starts its own random numbers, so a resumed run repeats an undisturbed one."""
    return int(np.random.SeedSequence([seed, trainer.current_epoch]).generate_state(1)[0])


def in_groups(recordings: Any) -> DataLoader[Any]:
    """Lists of recordings, which may differ in length."""
    return DataLoader(recordings, batch_size=SCORED_TOGETHER, collate_fn=list)


class StageDataModule(LightningDataModule):
    def __init__(self, recipe: Recipe, seed: int) -> None:
        super().__init__()
        self.recipe, self.seed = recipe, seed

    def epoch_loader(self, examples: Examples, workers: int = 0) -> DataLoader[Batch]:
        """The batches of the epoch that is about to start."""
        trainer = self.trainer
        assert trainer is not None
        pieces = trainer.accumulate_grad_batches
        return DataLoader(
            Epoch(examples, self.recipe, pieces, epoch_seed(self.seed, trainer)),
            batch_size=None,
            num_workers=workers,
            pin_memory=trainer.strategy.root_device.type == "cuda",
            generator=torch.Generator(),  # or it would draw from training's random numbers
        )


class AudioDataModule(StageDataModule):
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
        super().__init__(recipe, seed)
        self.corpus, self.fold = corpus, corpus.fold_named(fold)
        self.tagger, self.loader = tagger, loader
        self.entries: dict[Path, Entry] = {}  # of the files decoded so far
        self.repeats = 0  # clips left out because another part holds the same audio

    @cached_property
    def split(self) -> Split:
        """Downloads, decodes and checks the audio on first use, naming all bad files at once."""
        split = self.corpus.split(self.fold)
        clips = [clip for _, clip in split]
        self.decode(clips)
        if self.corpus.has_official_folds:
            return split
        split = without_repeats(split, {path: entry.digest for path, entry in self.entries.items()})
        self.repeats = len(clips) - len(list(split))
        return split

    @cached_property
    def recordings(self) -> dict[str, Recordings]:
        parts = vars(self.split).items()
        return {part: Recordings(clips, self.store, self.entries) for part, clips in parts}

    @cached_property
    def store(self) -> WaveformStore:
        return self.corpus.store(self.tagger.sample_rate, self.tagger.front_end.channels)

    def decode(self, clips: list[Clip]) -> None:
        paths = [clip.path for clip in clips]
        self.entries.update(zip(paths, self.store.add(paths), strict=True))
        if self.tagger.front_end.channels == 2:
            Recordings(clips, self.store, self.entries).require_stereo()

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

    def teardown(self, stage: str) -> None:
        # Kept features would otherwise stay through scoring, and into a sweep's next job.
        self.patches.kept = None
        del self.patches

    def targets(self, part: str) -> Tensor:
        return self.tagger.task.targets(c.labels or () for c in getattr(self.split, part))

    def train_dataloader(self) -> DataLoader[Batch]:
        workers = self.loader.workers
        if workers is None:
            # On a CPU they would compete with training, and kept features need no reading.
            streaming = self.tagger.device.type == "cuda" and self.patches.kept is None
            workers = min(8, (os.cpu_count() or 1) - 1) if streaming else 0
        return self.epoch_loader(self.patches, workers)

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        front_end = self.tagger.front_end
        is_audio = isinstance(batch, Batch) and isinstance(batch.inputs, Excerpts)
        if is_audio and not front_end.trainable:
            return batch._replace(inputs=batch.inputs.patches(front_end))
        return batch

    def val_dataloader(self) -> DataLoader[np.ndarray]:
        return in_groups(self.recordings["valid"])

    def test_dataloader(self) -> DataLoader[np.ndarray]:
        return in_groups(self.recordings["test"])
