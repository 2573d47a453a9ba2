"""One job, from its config to its finished run folder."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning.loggers import Logger
from torch import Tensor, nn
from torch.utils.data import DataLoader

from audiotag.console import console, track
from audiotag.corpora.corpus import Corpus
from audiotag.data.splits import classes_tested_on_seen_groups
from audiotag.errors import UserError
from audiotag.files import locked, write_text
from audiotag.inference.model_file import save_model
from audiotag.inference.tagger import Tagger
from audiotag.metrics import best_f1_thresholds, confusion
from audiotag.parts import build
from audiotag.results import identity
from audiotag.results.provenance import provenance
from audiotag.results.run_folder import RunFolder
from audiotag.results.scores import measure
from audiotag.training.datamodule import AudioDataModule
from audiotag.training.module import TaggerModule
from audiotag.training.settings import Settings
from audiotag.training.stages import train_stages


class Job:
    """Making one builds every part, so a mistake in the config shows before data is fetched."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        settings = Settings.check(config)
        self.corpus: Corpus = build("data", settings.data)
        if not isinstance(self.corpus, Corpus):
            raise UserError("data._target_ must be a subclass of audiotag.corpora.corpus.Corpus.")
        self.fold = self.corpus.fold_named(settings.fold)
        self.settings = replace(
            settings, fold=int(self.fold) if self.fold.isdecimal() else self.fold
        )
        self.config = asdict(self.settings)

        torch.manual_seed(settings.seed)
        self.tagger = Tagger(self.corpus.task, self.config)
        self.module = TaggerModule(self.tagger, settings.recipe, self._build_augment())
        self.data = AudioDataModule(
            self.corpus, self.fold, self.tagger, settings.recipe, settings.loader, settings.seed
        )
        self.tracker = build("logger", settings.logger) if settings.logger else None
        self.code_fingerprint = identity.code_fingerprint(self.config, __name__)

    def _build_augment(self) -> nn.Module:
        if not self.settings.augment:
            return nn.Identity()
        streams, frames = self.tagger.front_end.streams, self.tagger.network.patching.frames
        return build("augment", self.settings.augment, streams=streams, patch_frames=frames)

    def prepare(self) -> int:
        """Fetch and decode the clips of every fold that has labels, and of this one."""
        clips = {
            clip.path: clip for clip in (*self.corpus.clips, *self.corpus.split(self.fold).test)
        }
        self.data.decode(list(clips.values()))
        return len(clips)

    def run(self) -> RunFolder:
        """Train and test, unless this very run has been finished before."""
        name = identity.run_name(self.config, self.data.fingerprint, self.code_fingerprint)
        run = RunFolder(Path(self.settings.output).expanduser().absolute() / name)
        with nullcontext() if run.finished else locked(run.path):
            if run.finished:
                console.print("This run is already finished.")
                return run
            run.write_config(self.config)
            run.write_splits(self.data.split)
            self._announce()
            with self.tracker.open(run, self.config) if self.tracker else nullcontext() as logger:
                self._train_and_test(run, logger)
        return run

    def _announce(self) -> None:
        task, split, trainer = self.tagger.task, self.data.split, self.settings.trainer
        parameters = sum(parameter.numel() for parameter in self.tagger.parameters())
        console.print(
            f"{self.corpus.title}, fold {self.fold}: {len(split.train)} training, "
            f"{len(split.valid)} validation and {len(split.test)} test clips\n"
            f"{len(task.classes)} {task.kind}, in clips of {task.clip_seconds:g} s\n"
            f"Training {parameters:,} parameters on {trainer['accelerator']} "
            f"in {trainer['precision']}"
        )

    def _train_and_test(self, run: RunFolder, logger: Logger | None) -> None:
        task, split = self.tagger.task, self.data.split
        stages, test_scores = [], []
        for best in train_stages(self.module, self.data, self.settings, run, logger):
            valid_scores = self._score(self.data.val_dataloader(), "Scoring validation clips")
            test_scores.append(self._score(self.data.test_dataloader(), "Scoring test clips"))
            stages.append(
                measure(task, split.test, test_scores[-1])
                | {"valid": measure(task, split.valid, valid_scores), "best_epoch": best["epoch"]}
            )
        thresholds = best_f1_thresholds(valid_scores, self.data.targets("valid"))
        self.tagger.thresholds = dict(zip(task.classes, thresholds, strict=True))

        save_model(self.tagger, run.model)
        run.write_predictions("valid_predictions.csv", split.valid, task.classes, valid_scores)
        *earlier_scores, scores = test_scores
        run.write_predictions("predictions.csv", split.test, task.classes, scores)
        for stage, earlier in enumerate(earlier_scores, 1):
            run.write_predictions(
                f"stage{stage}_predictions.csv", split.test, task.classes, earlier
            )
        if task.kind == "scenes" and stages[-1]["score"] is not None:
            run.write_confusion(task.classes, confusion(scores, self.data.targets("test")))
        for name, text in self.corpus.submissions(self.fold, split.test, scores).items():
            write_text(run.path / name, text)
        run.finish(
            {"metric": task.metric, **stages[-1], "earlier_stages": stages[:-1], **self._context()}
        )

    def _score(self, loader: DataLoader[np.ndarray], description: str) -> Tensor:
        scores = self.tagger.score(wave for batch in track(loader, description) for wave in batch)
        if not scores.isfinite().all():
            raise UserError(
                "Some scores are not finite, so the run writes no result. Look for audio far "
                "beyond full scale, or lower recipe.optimizer.lr."
            )
        return scores

    def _context(self) -> dict[str, Any]:
        """What a reader needs in order to judge the scores."""
        choices = self.settings.choices
        system = " ".join(choices.get(group, "") for group in ("model", "features", "spatial"))
        notes = self.corpus.notes(self.fold)
        if seen := classes_tested_on_seen_groups(self.data.split):
            notes.append(
                f"Every test clip of {', '.join(seen)} shares its recording group with training "
                "clips, so this score does not show how it does on new recordings."
            )
        if self.data.repeats:
            notes.append(f"{self.data.repeats} clip(s) were left out: they repeat held-out audio.")
        if "debug" in choices:
            notes.append("This is a debug run; its scores mean nothing.")
        return {
            "corpus": self.corpus.title,
            "fold": self.settings.fold,
            "protocol": self.settings.data.get("protocol"),
            "descriptions": self.corpus.descriptions,
            "notes": notes,
            "published": self.corpus.published(system, self.fold),
            "precision": self.settings.trainer["precision"],
            **provenance(self.tagger.device),
            "data_fingerprint": self.data.fingerprint,
            "code_fingerprint": self.code_fingerprint,
        }
