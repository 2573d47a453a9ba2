"""One fold of any corpus, as Lightning's loaders."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule, Trainer
from torch import Tensor
from torch.utils.data import DataLoader

from audiotag.corpora.fold_audio import FoldAudio
from audiotag.inference.tagger import Tagger
from audiotag.training import distributed as peers
from audiotag.training.data.batches import Batch, Epoch, Patches
from audiotag.training.data.patches import Excerpts, PatchTable
from audiotag.training.data.weak_labels import Bags, ByClip
from audiotag.training.settings import Loader, Recipe

SCORED_TOGETHER = 16  # recordings


def epoch_seed(seed: int, trainer: Trainer) -> int:
    """Each epoch starts its own random numbers, so a resumed run repeats an undisturbed one."""
    return int(np.random.SeedSequence([seed, trainer.current_epoch]).generate_state(1)[0])


def in_groups(recordings: Any) -> DataLoader[Any]:
    """Lists of recordings, which may differ in length."""
    return DataLoader(recordings, batch_size=SCORED_TOGETHER * peers.count(), collate_fn=list)


class StageDataModule(LightningDataModule):
    def __init__(self, recipe: Recipe, seed: int) -> None:
        super().__init__()
        self.recipe, self.seed = recipe, seed

    def epoch_loader(
        self,
        patches: Patches,
        bags: Bags,
        score: ByClip,
        workers: int = 0,
    ) -> DataLoader[Batch]:
        """The batches of the epoch that is about to start. `score` is as in `Bags.draw`."""
        trainer = self.trainer
        assert trainer is not None
        pieces, seed = trainer.accumulate_grad_batches, epoch_seed(self.seed, trainer)

        trainer.lightning_module.eval()  # clips are chosen by their scores in testing
        drawn = bags.draw(trainer.current_epoch / (trainer.max_epochs or 1), score)
        trainer.lightning_module.train()
        return DataLoader(
            Epoch(
                patches, bags.singles, drawn, self.recipe, pieces, seed, peers.rank(), peers.count()
            ),
            batch_size=None,
            num_workers=workers if patches.targets.is_cpu else 0,
            pin_memory=trainer.strategy.root_device.type == "cuda" and patches.targets.is_cpu,
            generator=torch.Generator(),  # or it would draw from training's random numbers
        )


class AudioDataModule(StageDataModule):
    """Training batches are patches; validation batches are whole recordings."""

    def __init__(
        self, audio: FoldAudio, tagger: Tagger, recipe: Recipe, loader: Loader, seed: int
    ) -> None:
        super().__init__(recipe, seed)
        self.audio, self.tagger, self.loader = audio, tagger, loader

    @cached_property
    def patches(self) -> PatchTable:
        """Made once the Tagger is on its device, where the features are computed."""
        front_end, patching = self.tagger.front_end, self.tagger.network.patching
        recordings, targets = self.audio.recordings["train"], self.audio.training_labels
        table = PatchTable(recordings, targets, front_end, patching)
        table.prepare(front_end, self.tagger.device, self.loader)
        return table

    def teardown(self, stage: str) -> None:
        # Kept features would otherwise stay through scoring.
        if patches := vars(self).pop("patches", None):
            patches.kept = None

    def train_dataloader(self) -> DataLoader[Batch]:
        workers = self.loader.workers
        if workers is None:
            # On a CPU they would compete with training, and kept features need no reading.
            streaming = self.tagger.device.type == "cuda" and self.patches.kept is None
            workers = min(8, torch.get_num_threads() - 1) if streaming else 0
        return self.epoch_loader(
            self.patches, self.bags, partial(self._by_clip, self.tagger), workers
        )

    @cached_property
    def bags(self) -> Bags:
        front_end, patching = self.tagger.front_end, self.tagger.network.patching
        starts = self.audio.recordings["train"].window_starts(front_end.window_samples)
        return Bags(
            self.tagger.task,
            list(map(len, starts)),
            self.audio.training_labels,
            len(patching.starts(front_end.clip_frames, patching.train_hop)),
            peaks=partial(
                self._by_clip, lambda clips, _: front_end(clips, keep_level=True).amax(1)
            ),
        )

    def _by_clip(self, apply: Callable[[Tensor, int], Tensor], rows: list[int]) -> list[Tensor]:
        recordings, hop = self.audio.recordings["train"], self.tagger.network.patching.valid_hop
        return peers.shared_out(
            lambda mine: self.tagger.map_windows(apply, map(recordings.__getitem__, mine), hop),
            rows,
            "Looking through long recordings",
        )

    def on_after_batch_transfer(self, batch: Any, dataloader_idx: int) -> Any:
        front_end = self.tagger.front_end
        is_audio = isinstance(batch, Batch) and isinstance(batch.inputs, Excerpts)
        if is_audio and not front_end.trainable:
            return batch._replace(inputs=batch.inputs.patches(front_end))
        return batch

    def val_dataloader(self) -> DataLoader[np.ndarray]:
        return in_groups(self.audio.recordings["valid"])
