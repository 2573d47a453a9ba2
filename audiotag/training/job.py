"""One job, from its config to its finished run folder."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from audiotag.console import console
from audiotag.corpora.corpus import Corpus
from audiotag.corpora.fold_audio import FoldAudio
from audiotag.errors import UserError, describe
from audiotag.features.automatic import follow_data
from audiotag.features.encoder import Encoder
from audiotag.files import cache_folder, write_text
from audiotag.inference.tagger import Tagger
from audiotag.locks import locked
from audiotag.parts import build
from audiotag.results import identity
from audiotag.results.reuse import note_inputs
from audiotag.results.run_folder import RunFolder
from audiotag.training import peers
from audiotag.training.brief_sounds import require_lasting_scenes
from audiotag.training.module import TaggerModule
from audiotag.training.outcome import StageOutcome, write_outcome
from audiotag.training.settings import Settings
from audiotag.training.stages import train_stages


class Job:
    """Making one builds every part, so a mistake in the config shows before data is fetched.

    `here=False` checks a job that another machine will run.
    """

    def __init__(self, config: Mapping[str, Any], here: bool = True) -> None:
        settings = Settings.check(config, here)
        self.corpus: Corpus = build("data", settings.data)
        if not isinstance(self.corpus, Corpus):
            raise UserError("data._target_ must be a subclass of audiotag.corpora.corpus.Corpus.")
        fold = self.corpus.fold_named(settings.fold)
        layers = follow_data(
            settings.features,
            settings.spatial,
            lambda: self.corpus.sample_rate,
            self.corpus.is_stereo,
        )
        self.settings = replace(settings, fold=int(fold) if fold.isdecimal() else fold, **layers)
        self.config = asdict(self.settings)
        self.output = Path(settings.output).expanduser().absolute()

        torch.manual_seed(settings.seed)
        self.tagger = Tagger(self.corpus.task, self.config)
        self.module = TaggerModule(self.tagger, settings.recipe, self._build_augment())
        front_end = self.tagger.front_end
        self.data = FoldAudio(self.corpus, fold, front_end.sample_rate, front_end.channels)
        self.tracker = build("logger", settings.logger) if settings.logger else None
        self.sources = identity.sources(self.config, __name__)
        self.source_digests = identity.source_digests(self.sources)
        for layer in front_end.layers.values():
            if isinstance(layer, Encoder):
                self.source_digests["the pretrained encoder"] = layer.digest
                code = [self.source_digests[name] for name in self.sources if "encoder" in name]
                layer.cache = (
                    cache_folder() / "embeddings" / identity.digest([layer.digest, code])[:16]
                )
        self.code_fingerprint = identity.digest(self.source_digests)

    def _build_augment(self) -> nn.Module:
        if not self.settings.augment:
            return nn.Identity()
        return build(
            "augment",
            self.settings.augment,
            streams=self.tagger.front_end.streams,
            task_kind=self.tagger.task.kind,
            patch_frames=self.tagger.network.patching.frames,
            takes_any_length=self.tagger.network.takes_any_length,
        )

    @cached_property
    def folder(self) -> RunFolder:
        name = identity.run_name(self.config, self.data.fingerprint, self.code_fingerprint)
        return RunFolder(self.output / name)

    def prepare(self) -> int:
        """Fetch and decode the clips of every fold that has labels, and of this one."""
        test = self.corpus.split(self.data.fold).test
        clips = {(clip.path, clip.times): clip for clip in (*self.corpus.clips, *test)}
        self.data.decode(list(clips.values()))
        return len(clips) - len(self.data.skipped)

    def run(self, sweep: str | None = None, swept: Mapping[str, str] | None = None) -> RunFolder:
        """Train and test, unless this very run has been finished before.

        A logger is told the name of the job's `sweep`, and its values of the `swept` keys.
        """
        run = self.folder
        if self.corpus.scenes_are_assumed and not run.finished:
            require_lasting_scenes(self.data)
        with nullcontext() if is_done(run, self.tracker) else locked(run.path):
            if run.finished:
                console.print("This run is already finished.")
            if not is_done(run, self.tracker):
                run.error.unlink(missing_ok=True)
                try:
                    self._attempt(run, sweep, swept or {})
                except Exception as error:
                    with suppress(OSError, UserError):  # the disk is full, or the lock is lost
                        write_text(run.error, describe(error) + "\n")
                    raise
        return run

    def _attempt(self, run: RunFolder, sweep: str | None, swept: Mapping[str, str]) -> None:
        if not run.finished:
            if why := note_inputs(run, self.config, self.data.fingerprint, self.source_digests):
                console.print(why)
            run.write_config(self.config)
            run.write_splits(self.data.rows)
            self._announce()
        tracking = self.tracker and self.tracker.open(run, self.config, sweep, swept)
        with tracking or nullcontext(lambda: None) as after_epoch:
            if run.finished:
                return
            processes, accelerator = self.settings.processes, self.settings.trainer["accelerator"]
            with peers.started(processes, accelerator, partial(_train_along, self.config, run)):
                stages = self._train(run, after_epoch)
            write_outcome(run, stages, self.tagger, self.data, self.settings, self.code_fingerprint)

    def _announce(self) -> None:
        task, split, trainer = self.tagger.task, self.data.split, self.settings.trainer
        parameters = sum(p.numel() for p in self.tagger.parameters() if p.requires_grad)
        shared = f", in {self.settings.processes} processes" * (self.settings.processes > 1)
        console.print(
            f"{self.corpus.title}, fold {self.data.fold}: {len(split.train)} training, "
            f"{len(split.valid)} validation and {len(split.test)} test clips\n"
            f"{len(task.classes)} {task.kind}, in clips of {task.clip_seconds:g} s "
            f"at {self.tagger.sample_rate} Hz\n"
            f"Training {parameters:,} parameters on {trainer['accelerator']} "
            f"in {trainer['precision']}{shared}"
        )
        if not self.corpus.has_official_folds:  # these may be a reason to stop and start again
            for note in self.corpus.notes(self.data.fold):
                console.print(f"Note: {note}")

    def _train(self, run: RunFolder, after_epoch: Callable[[], None]) -> list[StageOutcome]:
        return [
            StageOutcome(best["epoch"], self._score("valid"), self._score("test"))
            for best in train_stages(self.module, self.data, self.settings, run, after_epoch)
        ]

    def _score(self, part: str) -> list[Tensor]:
        scores = peers.shared_out(self.tagger.score_clips, self.data.recordings[part], "Scoring")
        if not all(clips.isfinite().all() for clips in scores):
            raise UserError(
                "Some scores are not finite, so the run writes no result. Look for audio far "
                "beyond full scale, or lower recipe.optimizer.lr."
            )
        return scores


def is_done(run: RunFolder, tracker: Any) -> bool:
    return run.finished and (tracker is None or tracker.has_logged(run))


def _train_along(config: dict[str, Any], run: RunFolder) -> None:
    Job(config)._train(run, after_epoch=lambda: None)
