"""One fold of any corpus, as Lightning's loaders."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, DistributedSampler, Subset

from audiotag.corpora.fold_audio import FoldAudio
from audiotag.errors import UserError
from audiotag.inference.tagger import OnWindows
from audiotag.runs.identity import digest, system_name
from audiotag.training.data.batches import Batches, EpochSampler, with_workers
from audiotag.training.data.embeddings import Embeddings, encode
from audiotag.training.data.patches import PatchTable
from audiotag.training.data.silence import silent_classes
from audiotag.training.data.weak_labels import Bags
from audiotag.training.distillation import Teacher
from audiotag.training.distributed import Processes
from audiotag.training.module import Clips, TaggerModule

SCORED_TOGETHER = 32  # clips


class AudioDataModule(LightningDataModule):
    """Training batches are patches. All other batches are whole clips."""

    def __init__(
        self, audio: FoldAudio, module: TaggerModule, teacher: Teacher | None = None
    ) -> None:
        super().__init__()
        self.audio, self.module, self.teacher = audio, module, teacher
        # A job cuts each batch into pieces and accumulates them. In other Trainers, accumulation
        # adds up whole batches, as usual.
        self.pieces_per_batch = 1
        # What is computed once for a stage of training, by the stage's number.
        self._patches: dict[int, PatchTable | Embeddings] = {}
        self._encoded_valid: dict[int, list[np.ndarray]] = {}
        self._drawn: tuple[int, list[Tensor]] | None = None

    def setup(self, stage: str) -> None:
        module = self.trainer.lightning_module if self.trainer else self.module
        if stage == "fit":
            self.prepare_module(module)
        else:
            self._attach(module)

    def prepare_module(self, module: Any) -> None:
        """Gives a module what follows from the training clips, and notes that it has seen them."""
        self._attach(module)
        module.tagger.silence = torch.from_numpy(self._scores_for_silence).to(module.device)
        module.objective.set_class_shares(self.bags.class_shares)
        module.tagger.seen |= self.audio.seen
        if self.teacher:
            module.tagger.seen |= self.teacher.seen(self.audio)
        module.tagger.system = system_name(module.settings.model_dump(), self._corpus_digest)

    @cached_property
    def _corpus_digest(self) -> str:
        """The same for all folds."""
        corpus = self.audio.corpus
        return digest([str(corpus.folder), [(clip.file, clip.labels) for clip in corpus.clips]])

    def _attach(self, module: Any) -> None:
        """A trainer's module may be another than the one that was built with this data."""
        if not isinstance(module, TaggerModule):
            raise UserError(
                "This data module is for the module that audiotag.build gives. For a "
                "LightningModule of your own, use audiotag.ClipDataModule."
            )
        if (module.task, module.tagger.form) != (self.module.task, self.module.tagger.form):
            raise UserError(
                "The module and the data differ in their classes, clip length, sample rate or "
                "channels. Build both with the same overrides, or use init=RUN for other data."
            )
        self.module = module

    def teardown(self, stage: str) -> None:
        # The trainer keeps its loaders, so features would otherwise stay in memory through scoring.
        for patches in self._patches.values():
            if isinstance(patches, PatchTable):
                patches.kept = None
        self._patches, self._encoded_valid, self._drawn = {}, {}, None

    @cached_property
    def _scores_for_silence(self) -> np.ndarray:
        return self.audio.task.scores_for_silence(silent_classes(self.audio))

    @cached_property
    def _training(self) -> tuple[Any, Tensor]:
        """The waveforms to train on, and their targets: (waveforms, classes)"""
        if self.teacher is None:
            return self.audio.recordings["train"], self.audio.training_labels
        device = self.trainer.strategy.root_device if self.trainer else self.module.device
        taught = self.teacher.teach(self.audio, device)
        return taught, taught.targets

    @cached_property
    def bags(self) -> Bags:
        front_end, patching = self.module.tagger.front_end, self.module.tagger.network.patching
        recordings, labels = self._training
        if labels.is_floating_point():  # a teacher's
            labels = torch.from_numpy(self.audio.task.decide(labels.numpy(), 0.5))
        starts = recordings.window_starts(front_end.window_samples)
        per_window = len(patching.starts(front_end.clip_frames, patching.train_hop))
        return Bags(self.audio.task, list(map(len, starts)), labels, per_window)

    @property
    def patches(self) -> PatchTable | Embeddings:
        """Made once the module is on its device, where features are computed."""
        module, tagger = self.module, self.module.tagger
        if module.stage_number not in self._patches:
            (recordings, targets), loader = self._training, module.settings.loader
            patches: PatchTable | Embeddings
            if module.stage.head:
                encoded = self._encode(recordings, tagger.network.patching.train_hop)
                patches = Embeddings(encoded, targets, loader, tagger.device)
            else:
                patches = PatchTable(recordings, targets, tagger.front_end, tagger.network.patching)
                patches.prepare(tagger.front_end, tagger.device, loader)
            self._patches[module.stage_number] = patches
        return self._patches[module.stage_number]

    def _encode(self, recordings: Any, hop: int) -> list[np.ndarray]:
        work = partial(encode, self.module.tagger, hop=hop)
        processes = Processes.of(self.trainer)
        return processes.map_across_ranks(work, recordings, "Extracting embeddings")

    def train_dataloader(self) -> DataLoader[Any]:
        if not self.trainer:
            self.prepare_module(self.module)  # a Trainer that gets only loaders calls no `setup`
        patches, settings = self.patches, self.module.settings
        on_gpu = self.module.device.type == "cuda"
        workers = settings.loader.workers
        if isinstance(patches, Embeddings) or not patches.targets.is_cpu:
            workers = 0
        elif workers is None:
            # On a CPU they would compete with training, and kept features need no reading.
            workers = min(8, torch.get_num_threads() - 1) if on_gpu and patches.kept is None else 0
        sampler = EpochSampler(
            self.bags,
            self._draw_bags,
            settings.recipe,
            settings.seed,
            self.trainer,
            self.module,
            self.pieces_per_batch,
        )
        if getattr(self.trainer, "overfit_batches", 0):  # Lightning then takes them by number
            return DataLoader(Subset(Batches(patches), list(sampler)), batch_size=None)  # type: ignore[arg-type]
        return DataLoader(
            Batches(patches),
            sampler=sampler,
            batch_size=None,
            **with_workers(workers),
            pin_memory=on_gpu and patches.targets.is_cpu,
            generator=torch.Generator(),  # or it would draw from training's random numbers
        )

    def _draw_bags(self, epoch: int) -> list[Tensor]:
        """Once an epoch, although Lightning may start a loader twice."""
        if self._drawn is None or self._drawn[0] != epoch:
            epochs = self.trainer.max_epochs if self.trainer else None
            if not epochs or epochs < 0:  # no limit
                epochs = self.module.settings.trainer["max_epochs"]
            self._drawn = epoch, self.bags.draw(epoch / epochs, self._peaks, self._window_scores)
        return self._drawn[1]

    def _peaks(self, rows: list[int]) -> list[Tensor]:
        front_end = self.module.tagger.front_end
        return self._by_window(rows, lambda windows, _: front_end(windows, keep_level=True).amax(1))

    def _window_scores(self, rows: list[int]) -> list[Tensor]:
        if not isinstance(patches := self.patches, Embeddings):
            return self._by_window(rows, self.module.tagger)
        return [self.module.score_encoded(patches.values[self.bags.patches[row]]) for row in rows]

    def _by_window(self, rows: list[int], apply: OnWindows) -> list[Tensor]:
        tagger, recordings = self.module.tagger, self.audio.recordings["train"]

        def work(rows: Iterable[int]) -> Iterable[np.ndarray]:
            waveforms = (recordings[row] for row in rows)
            return tagger.score_windows(waveforms, tagger.network.patching.valid_hop, apply)

        found = Processes.of(self.trainer).map_across_ranks(work, rows, "Searching long recordings")
        return list(map(torch.from_numpy, found))

    def val_dataloader(self) -> DataLoader[Any]:
        return self._whole_clips("valid")

    def test_dataloader(self) -> DataLoader[Any]:
        self.audio.require_test_clips()
        return self._whole_clips("test")

    predict_dataloader = test_dataloader

    def _whole_clips(self, part: str) -> DataLoader[Any]:
        """Every process gets every batch, and the module shares out the work on it.

        Lightning's own sampler would repeat clips to give each process as many.
        """
        rows: Any = range(len(self.audio.split.parts[part]))
        return DataLoader(
            rows,
            batch_size=SCORED_TOGETHER * Processes.of(self.trainer).size,
            sampler=DistributedSampler(rows, num_replicas=1, rank=0, shuffle=False),
            collate_fn=partial(self._clips, part),
            generator=torch.Generator(),
        )

    def _clips(self, part: str, rows: list[int]) -> Clips:
        module, clips = self.module, self.audio.split.parts[part]
        labels = [clips[row].labels for row in rows]
        targets = None if None in labels else self.audio.task.targets(labels)
        if part == "valid" and module.stage.head:
            if module.stage_number not in self._encoded_valid:
                hop = module.tagger.network.patching.valid_hop
                self._encoded_valid[module.stage_number] = self._encode(
                    self.audio.recordings[part], hop
                )
            encoded = self._encoded_valid[module.stage_number]
            return Clips(
                [encoded[row] for row in rows], targets, self.audio, part, are_encoded=True
            )
        return Clips([self.audio.recordings[part][row] for row in rows], targets, self.audio, part)
