"""One job, from its config to its finished run folder."""

import copy
import pkgutil
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict
from functools import cached_property, partial, reduce
from operator import or_
from pathlib import Path
from typing import Any

import torch

from audiotag.config import compose
from audiotag.corpora.corpus import Corpus
from audiotag.corpora.fold_audio import FoldAudio, InitModel
from audiotag.data.account import Account
from audiotag.errors import UserError, describe
from audiotag.features.automatic import follow_data
from audiotag.inference.model import Model
from audiotag.inference.model_file import reloads_faithfully
from audiotag.inference.tagger import Tagger
from audiotag.instantiate import build
from audiotag.runs import identity
from audiotag.runs.output_guard import OutputGuard
from audiotag.runs.reuse import note_inputs
from audiotag.runs.run_folder import RunFolder
from audiotag.training import distributed, joining, live_code
from audiotag.training.callbacks.configured import check_callbacks
from audiotag.training.data.brief_sounds import require_lasting_scenes
from audiotag.training.data.datamodule import AudioDataModule
from audiotag.training.distillation import Teacher
from audiotag.training.idle_keys import find_idle_keys, refuse_idle_keys
from audiotag.training.loggers import Tracker, build_tracker
from audiotag.training.module import TaggerModule
from audiotag.training.outcome import StageOutcome, write_outcome
from audiotag.training.settings import Settings
from audiotag.training.solved_stage import require_solvable
from audiotag.training.stages import discard_damaged_checkpoints, train_stages
from audiotag.training.warm_start import WarmStart
from audiotag.utils.console import console
from audiotag.utils.files import write_text
from audiotag.utils.locks import locked

# Keys that only a job's own Trainer and run folder follow.
JOB_ONLY_KEYS = re.compile(
    r"(trainer|callbacks|logger|join)\b.*|output|save_as|recipe\.(solver|keep|patience|stage2_epochs)"
)
EDITED = "job.module"  # among the digests of the code, once it has been changed


class Job:
    """Making one builds every part, so a mistake in the config shows before training starts.

    `config` is what `compose` gives, or the overrides for it.
    `here=False` checks a job that another machine will run. A sweep passes `corpora`, so that its
    jobs read their data once, and decides for all of them whether a key does nothing.
    """

    def __init__(
        self,
        config: Mapping[str, Any] | Sequence[str],
        here: bool = True,
        corpora: dict[str, Corpus] | None = None,
    ) -> None:
        config = config if isinstance(config, Mapping) else compose(config)
        start = WarmStart(config) if config.get("init") else None
        self.settings = settings = Settings.check(start.adapt(config) if start else config, here)
        self.corpus = corpus = _build_corpus(settings, corpora)
        self.output = Path(settings.output).expanduser().absolute()
        fold = _follow_data(settings, corpus)
        task = corpus.task_for(fold)
        self.teacher = Teacher(settings, task, fold != "all") if settings.distill.teacher else None
        settings.taught_by = self.teacher.identity if self.teacher else None

        torch.manual_seed(settings.seed)
        self.module = TaggerModule(self.config, asdict(task))
        _require_encoder(self.tagger)
        if start:
            start.require_known_history(task, has_test=fold != "all")
        self.start_note = start.load_into(self.tagger) if start else None
        if settings.recipe.solver == "ridge":
            require_solvable(self.module)
        form, init = self.tagger.form, _as_one([one.init for one in (start, self.teacher) if one])
        self.data = FoldAudio(corpus, fold, form.rate, form.channels, form.needs_stereo, init)
        self.datamodule = AudioDataModule(self.data, self.module, self.teacher)
        self.idle_keys = find_idle_keys(self.module, self.data)
        if corpora is None:
            refuse_idle_keys(self.idle_keys)
        self.tracker = build_tracker(settings.logger)
        check_callbacks(settings, task)
        self._known_state = live_code.state_digest(self.module)
        self._initial_weights: dict[str, Any] = {}
        self._checked_config = self.config
        self.second: Job | None = None  # the system that `join` may add
        if settings.join.when != "never":
            if init or settings.processes > 1:
                raise UserError(
                    "join needs one device, and no init or teacher. Add join.when=never."
                )
            self._corpora = {identity.digest(settings.data): corpus}
            try:
                self.second = Job(joining.second_config(settings), here, self._corpora)
            except UserError as error:
                raise UserError(f"join.overrides: {error}") from None
            refuse_idle_keys(self.second.idle_keys)

    def with_the_same_split(self, config: Mapping[str, Any]) -> "Job":
        job = Job(config, corpora=self._corpora)
        job.data.split = self.data.split
        return job

    @cached_property
    def code_digests(self) -> dict[str, str]:
        """Of all code and parts that decide the result, by their names."""
        targets = list(identity.targets(self.config | {"logger": None}))
        task = type(self.tagger.task)
        own = [f"{__name__}.Job", f"{task.__module__}.{task.__name__}"]
        parts = self.tagger.parts.values()
        libraries = [name for part in parts for name in getattr(part, "libraries", ())]
        digests = identity.software_digests([*own, *targets], *libraries)
        used = [*map(pkgutil.resolve_name, targets), task, *map(type, self.module.modules())]
        digests |= live_code.live_digests(used)
        for key, part in self.tagger.parts.items():
            if digest := getattr(part, "digest", None):  # such as of pretrained weights
                digests[key] = digest
        if self.second:
            recipe = identity.as_asked(self.second.config)
            digests["join"] = identity.digest([recipe, self.second.code_digests])
        return digests

    @property
    def config(self) -> dict[str, Any]:
        return self.settings.model_dump()

    @property
    def tagger(self) -> Tagger:
        return self.module.tagger

    @property
    def code_fingerprint(self) -> str:
        """It also follows what has been done to `self.module` since it was built or trained."""
        if (state := live_code.state_digest(self.module)) != self._known_state:
            self._known_state = self.code_digests[EDITED] = state
        return identity.digest(self.code_digests)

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
        if not self.config == self.module.settings.model_dump() == self._checked_config:
            raise UserError("A job's settings cannot be changed. Make a new Job with overrides.")
        run, saved_as = (
            self.folder,
            self.settings.save_as and Path(self.settings.save_as).expanduser(),
        )
        guard = OutputGuard("training", False, remedy="Remove it, or give save_as another name.")
        guard.claim([saved_as] if saved_as else [])
        if not run.finished:
            self.check_data()
            self._require_storable_edits()
        if is_done(run, self.tracker):
            console.print("This run is already finished.")
        else:
            with locked(run.path):
                self._run_locked(run, sweep, swept or {})
        if saved_as:
            with guard.open(saved_as) as file:
                file.write(run.model.read_bytes())
            console.print(f"Saved the model as {saved_as}")
        return run

    def for_another_trainer(self) -> tuple[TaggerModule, AudioDataModule]:
        """Its module and data, after the checks that `run` would make."""
        typed = [key for key in self.settings.typed if JOB_ONLY_KEYS.fullmatch(key)]
        if typed:
            warnings.warn(
                f"A Trainer of your own does not follow {', '.join(typed)}.", stacklevel=3
            )
        if self.settings.recipe.solver == "ridge" or self.second:
            console.print(
                "Note: a Trainer trains this classifier by gradient, and joins no network."
            )
        self.check_data()
        self._account()
        if self.start_note:
            console.print(self.start_note)
        self.data.announce()
        return self.module, self.datamodule

    def check_data(self) -> None:
        if self.second:  # which hears the data at its own rate
            self.second.check_data()
            return
        if "features.sr" not in self.settings.typed and not self.settings.init:
            questions = self.corpus.rate_questions(self.data.fold, self.tagger.sample_rate)
            Account(questions=questions).require_answers()
        if self.corpus.scenes_are_assumed:
            require_lasting_scenes(self.data)

    def _require_storable_edits(self) -> None:
        """A model file and other processes build the network from the config."""
        if EDITED not in self.code_digests:
            return
        remedy = "Make the change in a class that the config names."
        if self.settings.processes > 1:
            raise UserError(f"job.module was changed, which other processes cannot see. {remedy}")
        if not reloads_faithfully(self.tagger):
            raise UserError(
                f"job.module was changed in a way that cannot be saved in model.pt. {remedy}"
            )

    def _run_locked(self, run: RunFolder, sweep: str | None, swept: Mapping[str, str]) -> None:
        if run.finished and (damage := run.damage()):
            console.print(
                f"{damage}, so the run is trained again. The old files are in {run.set_aside()}"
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
            self._known_state = live_code.state_digest(self.module)  # training is not an edit

    def _attempt(self, run: RunFolder, sweep: str | None, swept: Mapping[str, str]) -> None:
        if not run.finished:
            if why := note_inputs(run, self.config, self.data.identity, self.code_digests):
                console.print(why)
            run.write_config(self.config)
            run.write_splits(self.data.rows)
            run.write_account(self._account())
            self._announce()
            self.return_to_the_start()
            discard_damaged_checkpoints(run)
        tracking = self.tracker and self.tracker.open(run, self.config, sweep, swept)
        with tracking or nullcontext(lambda: None) as after_epoch:
            if run.finished:
                return
            processes, accelerator = self.settings.processes, self.settings.trainer["accelerator"]
            with distributed.started(
                processes, accelerator, partial(_train_in_worker, self.config, run)
            ):
                stages = self._train(run, after_epoch)
            model = self._join(stages, run, after_epoch) if self.second else self.tagger
            code = identity.digest(self.code_digests)
            write_outcome(run, stages, model, self.data, self.settings, code)
            joining.remove_checkpoints(run)

    def _join(
        self, stages: list[StageOutcome], run: RunFolder, after_epoch: Callable[[], None]
    ) -> Model:
        """Adds the mixture to `stages`, or a note on why there is none. Gives the run's model."""
        assert self.second
        self.second.data.split = self.data.split
        joined = joining.join(self, stages[-1], run, after_epoch)
        if isinstance(joined, str):
            note = f"No network trained from scratch was joined, as {joined}."
            stages[-1] = stages[-1]._replace(notes=[*stages[-1].notes, note])
            return self.tagger
        stages.append(joined[1])
        return joined[0]

    def _account(self) -> Account:
        account = self.data.account()
        if self.teacher and self.teacher.unlabelled:
            self.teacher.usable(self.data)
            account.entries |= self.teacher.account.entries
            console.print(
                "\n".join(["Unlabelled audio:", *self.teacher.account.lines(is_summary=True)])
            )
        return account

    def return_to_the_start(self) -> None:
        """A job that is run again, as after Ctrl-C, must start from the same weights."""
        code = identity.digest(self.code_digests)  # which follows the user's edits
        if code not in self._initial_weights:
            self._initial_weights = {code: copy.deepcopy(self.module.state_dict())}
        self.module.load_state_dict(self._initial_weights[code])

    def _announce(self) -> None:
        task, split, trainer = self.tagger.task, self.data.split, self.settings.trainer
        parameters = sum(p.numel() for p in self.tagger.parameters() if p.requires_grad)
        processes = self.settings.processes
        shared = f", in {processes} processes" if processes > 1 else ""
        console.print(
            f"{self.corpus.title}, fold {self.data.fold}: {len(split.train)} training, "
            f"{len(split.valid)} validation and {len(split.test)} test clips\n"
            f"{len(task.classes)} {task.kind}, in clips of {task.clip_seconds:g} s "
            f"at {self.tagger.sample_rate} Hz\n"
            f"Training {parameters:,} parameters on {trainer['accelerator']} "
            f"in {trainer['precision']}{shared}"
        )
        if self.start_note:
            console.print(self.start_note)
        self.data.announce()

    def _train(self, run: RunFolder, after_epoch: Callable[[], None]) -> list[StageOutcome]:
        return list(train_stages(self.datamodule, run, after_epoch, self.tracker))


def is_done(run: RunFolder, tracker: Tracker | None) -> bool:
    return run.finished and (tracker is None or tracker.has_logged(run)) and not run.damage()


def _as_one(models: list[InitModel]) -> InitModel | None:
    if not models:
        return None
    seen = reduce(or_, (model.seen for model in models))
    return InitModel(" or ".join(model.name for model in models), seen, models[0].skip_seen)


def _build_corpus(settings: Settings, corpora: dict[str, Corpus] | None) -> Corpus:
    corpus = build("data", settings.data)
    if not isinstance(corpus, Corpus):
        raise UserError("data._target_ must be a subclass of audiotag.corpora.corpus.Corpus.")
    if corpora is not None:
        corpus = corpora.setdefault(identity.digest(settings.data), corpus)
    corpus.wanted_rate = settings.features.get("sr")
    return corpus


def _follow_data(settings: Settings, corpus: Corpus) -> str:
    """Settles the fold, and the front end's `auto` values. Returns the fold's name."""
    fold = corpus.fold_named(settings.fold)
    settings.fold = int(fold) if fold.isdecimal() and str(int(fold)) == fold else fold
    asked = {"features": settings.features, "spatial": settings.spatial}
    settings.automatic = settings.automatic or asked
    rate, is_stereo = partial(corpus.rate_for, fold), partial(corpus.is_stereo, fold)
    settled = follow_data(settings.features, settings.spatial, rate, is_stereo)
    settings.features, settings.spatial = settled["features"], settled["spatial"]
    return fold


def _require_encoder(tagger: Tagger) -> None:
    """Checked only for training: a model file that lacks one must still open."""
    if tagger.network.needs_encoder and tagger.front_end.clip_frames > 1:
        raise UserError(
            "This model needs its encoder as the front end, but other features are selected. "
            "Leave out features= and +experiment=, or add features=encoder spatial=none."
        )


def _train_in_worker(config: dict[str, Any], run: RunFolder) -> None:
    Job(config, corpora={})._train(run, after_epoch=lambda: None)
