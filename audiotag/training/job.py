"""One job, from its config to its finished run folder."""

import pkgutil
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from audiotag.corpora.corpus import Corpus
from audiotag.corpora.fold_audio import FoldAudio
from audiotag.data.account import Account
from audiotag.errors import UserError, describe
from audiotag.features.automatic import follow_data
from audiotag.inference.model_file import reloads_faithfully
from audiotag.inference.tagger import Tagger
from audiotag.instantiate import build
from audiotag.models.pretrained.encoder import Encoder
from audiotag.models.pretrained.probe import Probe
from audiotag.runs import identity
from audiotag.runs.output_guard import OutputGuard
from audiotag.runs.reuse import note_inputs
from audiotag.runs.run_folder import RunFolder
from audiotag.training import distributed as peers
from audiotag.training import live_code
from audiotag.training.data.brief_sounds import require_lasting_scenes
from audiotag.training.data.silence import scores_for_silence
from audiotag.training.fit import discard_damaged_checkpoints
from audiotag.training.idle_keys import find_idle_keys, refuse_idle_keys
from audiotag.training.module import TaggerModule
from audiotag.training.outcome import StageOutcome, write_outcome
from audiotag.training.settings import Settings
from audiotag.training.stages import train_stages
from audiotag.utils.console import console
from audiotag.utils.files import cache_folder, write_text
from audiotag.utils.locks import locked

EDITED = "job.module"  # among the digests of the code, once it has been changed


class Job:
    """Making one builds every part, so a mistake in the config shows before training starts.

    `here=False` checks a job that another machine will run. A sweep passes `corpora`, so that its
    jobs read their data once, and judges for all of them whether a key does nothing.
    """

    def __init__(
        self, config: Mapping[str, Any], here: bool = True, corpora: dict[str, Corpus] | None = None
    ) -> None:
        settings = Settings.check(config, here)
        corpus = build("data", settings.data)
        if not isinstance(corpus, Corpus):
            raise UserError("data._target_ must be a subclass of audiotag.corpora.corpus.Corpus.")
        if corpora is not None:
            corpus = corpora.setdefault(identity.digest(settings.data), corpus)
        self.corpus: Corpus = corpus
        corpus.wanted_rate = settings.features.get("sr")
        fold = corpus.fold_named(settings.fold)
        asked = settings.automatic or {"features": settings.features, "spatial": settings.spatial}
        layers = follow_data(
            settings.features,
            settings.spatial,
            partial(corpus.rate_for, fold),
            partial(corpus.is_stereo, fold),
        )
        is_number = fold.isdecimal() and str(int(fold)) == fold
        self.settings = replace(
            settings, fold=int(fold) if is_number else fold, automatic=asked, **layers
        )
        self.output = Path(settings.output).expanduser().absolute()

        torch.manual_seed(settings.seed)
        tagger = Tagger(corpus.task_for(fold), self.config)
        _require_fitting_parts(tagger)
        self.module = TaggerModule(tagger, settings.recipe, _build_augment(settings, tagger))
        channels = tagger.front_end.channels
        self.data = FoldAudio(corpus, fold, tagger.sample_rate, channels, tagger.needs_stereo)
        self.idle_keys = find_idle_keys(
            self.settings, self.config, tagger, self.module.augment, self.data
        )
        if corpora is None:
            refuse_idle_keys(self.idle_keys)
        self.tracker = build("logger", settings.logger) if settings.logger else None
        self.targets = list(identity.targets(self.config | {"logger": None}))
        self.source_digests = self._digests_of_code()
        self._known_state = live_code.state_digest(self.module)

    def _digests_of_code(self) -> dict[str, str]:
        targets = [pkgutil.resolve_name(name) for name in self.targets]
        digests = identity.software_digests([f"{__name__}.Job", *self.targets])
        digests |= live_code.live_digests([*targets, *map(type, self.module.modules())])
        for layer in self.tagger.front_end.layers.values():
            if isinstance(layer, Encoder):
                name = f"{identity.embedding_version()}-{layer.digest[:12]}"
                digests["the pretrained encoder"] = name
                layer.cache = cache_folder() / "embeddings" / name
        return digests

    @property
    def config(self) -> dict[str, Any]:
        return asdict(self.settings)

    @property
    def tagger(self) -> Tagger:
        return self.module.tagger

    @property
    def code_fingerprint(self) -> str:
        """It also follows what has been done to `self.module` since it was built or trained."""
        if (state := live_code.state_digest(self.module)) != self._known_state:
            self._known_state = self.source_digests[EDITED] = state
        return identity.digest(self.source_digests)

    @property
    def folder(self) -> RunFolder:
        name = identity.run_name(self.config, self.data.identity, self.code_fingerprint)
        return RunFolder(self.output / name)

    def prepare(self) -> int:
        """Fetch and decode the clips of every fold that has labels, and of this one."""
        test = self.corpus.split(self.data.fold).test
        clips = {(clip.path, clip.times): clip for clip in (*self.corpus.clips, *test)}
        return len(clips) - len(self.data.decode(list(clips.values())).faults)

    def run(self, sweep: str | None = None, swept: Mapping[str, str] | None = None) -> RunFolder:
        """Train and test, unless this very run has been finished before.

        A logger is told the name of the job's `sweep`, and its values of the `swept` keys.
        """
        run, copy = self.folder, self.settings.save_as and Path(self.settings.save_as).expanduser()
        guard = OutputGuard("training", False, remedy="Remove it, or give save_as another name.")
        guard.claim([copy] if copy else [])
        if not run.finished:
            self._require_sound_data()
            self._require_storable_edits()
        if is_done(run, self.tracker):
            console.print("This run is already finished.")
        else:
            with locked(run.path):
                self._run_locked(run, sweep, swept or {})
        if copy:
            with guard.open(copy) as file:
                file.write(run.model.read_bytes())
            console.print(f"Saved the model as {copy}")
        return run

    def _require_sound_data(self) -> None:
        if "features.sr" not in self.settings.typed:
            questions = self.corpus.rate_questions(self.data.fold, self.tagger.sample_rate)
            Account(questions=questions).require_answers()
        if self.corpus.scenes_are_assumed:
            require_lasting_scenes(self.data)

    def _require_storable_edits(self) -> None:
        """A model file and other processes build the network from the config."""
        if EDITED not in self.source_digests:
            return
        remedy = "Make the change in a class that the config names."
        if self.settings.processes > 1:
            raise UserError(f"job.module was changed, which other processes cannot see. {remedy}")
        if not reloads_faithfully(self.tagger):
            raise UserError(f"job.module was changed in a way that model.pt cannot hold. {remedy}")

    def _run_locked(self, run: RunFolder, sweep: str | None, swept: Mapping[str, str]) -> None:
        if run.finished and (damage := run.damage()):
            console.print(
                f"{damage}, so the run is made anew. The old files are in {run.set_aside()}"
            )
        if run.finished:
            console.print("This run is already finished.")
        if is_done(run, self.tracker):
            return
        run.error.unlink(missing_ok=True)
        try:
            self._attempt(run, sweep, swept)
        except Exception as error:
            with suppress(OSError, UserError):  # the disk is full, or the lock is lost
                write_text(run.error, describe(error) + "\n")
            raise
        finally:
            self._known_state = live_code.state_digest(self.module)  # training is no edit

    def _attempt(self, run: RunFolder, sweep: str | None, swept: Mapping[str, str]) -> None:
        if not run.finished:
            if why := note_inputs(run, self.config, self.data.identity, self.source_digests):
                console.print(why)
            run.write_config(self.config)
            run.write_splits(self.data.rows)
            run.write_account(account := self.data.account())
            self._announce(account)
            discard_damaged_checkpoints(run)
        tracking = self.tracker and self.tracker.open(run, self.config, sweep, swept)
        with tracking or nullcontext(lambda: None) as after_epoch:
            if run.finished:
                return
            processes, accelerator = self.settings.processes, self.settings.trainer["accelerator"]
            with peers.started(processes, accelerator, partial(_train_along, self.config, run)):
                stages = self._train(run, after_epoch)
            code = identity.digest(self.source_digests)
            write_outcome(run, stages, self.tagger, self.data, self.settings, code)

    def _announce(self, account: Account) -> None:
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
            console.print("\n".join(account.lines(is_summary=True)))
            for note in self.data.notes():
                console.print(f"Note: {note}")

    def _train(self, run: RunFolder, after_epoch: Callable[[], None]) -> list[StageOutcome]:
        self.tagger.silence = scores_for_silence(self.data).to(self.tagger.device)
        return [
            StageOutcome(best["epoch"], self._score("valid"), self._score("test"))
            for best in train_stages(self.module, self.data, self.settings, run, after_epoch)
        ]

    def _score(self, part: str) -> list[Tensor]:
        scores = peers.shared_out(self.tagger.score_windows, self.data.recordings[part], "Scoring")
        if not all(clips.isfinite().all() for clips in scores):
            raise UserError(
                "Some scores are not finite, so the run writes no result. Look for audio far "
                "beyond full scale, or lower recipe.optimizer.lr."
            )
        return scores


def is_done(run: RunFolder, tracker: Any) -> bool:
    return run.finished and (tracker is None or tracker.has_logged(run)) and not run.damage()


def _require_fitting_parts(tagger: Tagger) -> None:
    if isinstance(tagger.network, Probe) and not isinstance(
        tagger.front_end.layers["features"], Encoder
    ):
        raise UserError(
            "model=pretrained needs its encoder as the front end, but other features are selected. "
            "Leave out features= and +experiment=, or add features=encoder spatial=none."
        )


def _build_augment(settings: Settings, tagger: Tagger) -> nn.Module:
    if not settings.augment:
        return nn.Identity()
    return build(
        "augment",
        settings.augment,
        front_end=tagger.front_end,
        streams=tagger.front_end.measured_streams(),
        task_kind=tagger.task.kind,
        patch_frames=tagger.network.patching.frames,
        takes_any_length=tagger.network.takes_any_length,
    )


def _train_along(config: dict[str, Any], run: RunFolder) -> None:
    Job(config, corpora={})._train(run, after_epoch=lambda: None)
