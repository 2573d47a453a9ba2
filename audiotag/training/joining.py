"""`join`: a second system, trained from scratch, whose scores are mixed with the first's.

A pretrained encoder hears nothing above its rate and nothing spatial, and knows little of some
kinds of sound. Validation decides whether the second system is worth its time, and its share.
"""

import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from audiotag.config import compose
from audiotag.errors import UserError, some
from audiotag.inference.clip_scores import score_clips
from audiotag.inference.ensemble import Ensemble
from audiotag.inference.model import Model
from audiotag.metrics import METRICS
from audiotag.runs.run_folder import RunFolder
from audiotag.runs.scores import ScoredClips
from audiotag.training.outcome import StageOutcome
from audiotag.training.settings import Settings
from audiotag.training.stages import discard_damaged_checkpoints, train_stages
from audiotag.utils.console import console

if TYPE_CHECKING:
    from audiotag.training.job import Job

TRIAL_SHARE = 0.05  # of the second system's epochs
# Full training has cut a trial's errors by a factor of up to about 3. So with more than this
# many times the first system's errors, it will not catch up.
HOPELESS_RATIO = 3
GOOD_ENOUGH_ERROR = 0.01
FEW_CLIPS = 8  # a class, which is too few to learn from scratch unless nothing else works
USELESS_SHARE = 0.5  # of the error of guessing
# A class with this much error is not really told apart: in accuracy, and in EER.
CONFUSED_SCENE, CONFUSED_TAG = 0.4, 0.25
LEAST_SHARE = 0.1
SHARED_KEYS = ("data", "fold", "seed", "output", "thresholds", "loader")
NOT_FOR_THE_SECOND = {*SHARED_KEYS, "init", "distill", "join", "logger", "save_as", "skip_seen"}


def second_config(settings: Settings) -> dict[str, Any]:
    """It has the same data, seed and machine, and a length that the user has typed."""
    debug = [f"debug={settings.choices['debug']}"] if "debug" in settings.choices else []
    config = compose([*settings.join.overrides, *debug])
    for key in config["typed"]:
        if key.partition(".")[0] in NOT_FOR_THE_SECOND:
            raise UserError(f"{key} cannot be set for the joined system alone.")
    own = settings.model_dump()
    trainer = config["trainer"] | {
        k: own["trainer"][k] for k in ("accelerator", "devices", "precision")
    }
    for key in settings.typed:
        if key.startswith("trainer.") and (name := key.removeprefix("trainer.")) in own["trainer"]:
            trainer[name] = own["trainer"][name]
    shared = {key: own[key] for key in SHARED_KEYS}
    return config | shared | {"trainer": trainer, "join": {"when": "never"}}


def join(
    job: "Job", first: StageOutcome, run: RunFolder, after_epoch: Callable[[], None]
) -> tuple[Model, StageOutcome] | str:
    """The mixed model and its outcome, or else the reason why there is none."""
    assert job.second
    confused = _confused_classes(first.held_out)
    if job.settings.join.when == "auto" and (reason := _reason_against(job, first, run, confused)):
        hint = (
            f". It often mistakes {some(confused)}; join.when=always may help" if confused else ""
        )
        return reason + hint
    console.print("Training a second network from scratch")
    second, rows = _train(job.second, run, "second")
    last_stage = (history := run.read_history())[-1]["stage"]
    run.write_history(history + [row | {"stage": row["stage"] + last_stage} for row in rows])
    after_epoch()

    share = _second_share(first.valid, second.valid)
    if share < LEAST_SHARE:
        return "it did not help on validation"
    model = Ensemble([job.tagger, job.second.tagger], [1 - share, share])
    model.system = job.tagger.system
    scores = model.weighted([first.valid.scores, second.valid.scores])
    model.choose_thresholds(scores, first.valid.judged.truth, job.settings.thresholds.precision)
    pairs = zip(first.valid.window_scores, second.valid.window_scores, strict=True)
    # At two rates, a clip's tail may be just long enough for one more window at only one of them.
    windows = [model.weighted([one[: len(other)], other[: len(one)]]) for one, other in pairs]
    valid = replace(
        first.valid, thresholds=model.threshold_array, scores=scores, window_scores=windows
    )
    test = score_clips(model, job.data.split.test, job.corpus.store, job.corpus.form)
    note = (
        f"A network trained from scratch gives {share:.0%} of each score. That and any thresholds "
        f"were chosen on the {len(scores)} validation clips."
    )
    return model, StageOutcome(second.best_epoch, valid, test, notes=[*first.notes, note])


def _reason_against(
    job: "Job", first: StageOutcome, run: RunFolder, confused: list[str]
) -> str | None:
    assert job.second
    task, split = job.tagger.task, job.data.split
    error = _error(first.held_out)
    own, other = job.tagger.form, job.second.tagger.form
    if error < GOOD_ENOUGH_ERROR and not confused:
        return "the first system makes almost no mistakes"
    if other.channels > own.channels:  # direction may be all that tells some classes apart
        return None
    has_few_clips = len(split.train) + len(split.valid) <= FEW_CLIPS * len(task.classes)
    guessing = 1 - 1 / len(task.classes) if task.one_label else 0.5
    if has_few_clips and error < USELESS_SHARE * guessing:
        return "there are too few clips to learn from scratch"
    if confused and other.rate > own.rate:
        return None
    config = job.second.config
    epochs = round(TRIAL_SHARE * config["trainer"]["max_epochs"])
    if not epochs:  # it is short already
        return None
    console.print("Trying a second network from scratch, briefly")
    config["trainer"]["max_epochs"] = epochs
    trial = _error(_train(job.with_the_same_split(config), run, "trial")[0].valid)
    if trial > HOPELESS_RATIO * error:
        return f"a short trial made {trial / error:.1f} times as many validation errors"
    return None


def _train(job: "Job", run: RunFolder, name: str) -> tuple[StageOutcome, list[dict[str, Any]]]:
    """In a hidden folder, where its checkpoints last until the run is finished."""
    folder = RunFolder(run.path / f".join-{name}")
    folder.path.mkdir(exist_ok=True)
    discard_damaged_checkpoints(folder)
    job.return_to_the_start()
    *_, outcome = train_stages(job.datamodule, folder, lambda: None, with_test=False)
    return outcome, folder.read_history()


def remove_checkpoints(run: RunFolder) -> None:
    for folder in run.path.glob(".join-*"):
        shutil.rmtree(folder)


def _confused_classes(clips: ScoredClips) -> list[str]:
    values = {name: value for name, value in clips.measured.per_class.items() if value is not None}
    if METRICS[clips.task.metric].lower_is_better:
        return [name for name, value in values.items() if value >= CONFUSED_TAG]
    return [name for name, value in values.items() if 1 - value >= CONFUSED_SCENE]


def _error(clips: ScoredClips) -> float:
    """From 0 for no mistakes. One half if the clips can judge no class."""
    if (score := clips.measured.score) is None:
        return 0.5
    return score if METRICS[clips.task.metric].lower_is_better else 1 - score


def _second_share(first: ScoredClips, second: ScoredClips) -> float:
    """The mean of all shares, each weighted by how likely it makes the validation labels.

    So it stays near a half until the clips show which system is better.
    """
    task, truth = first.task, torch.from_numpy(first.judged.truth).float()

    def loss(share: float) -> float:
        mixed = torch.from_numpy((1 - share) * first.scores + share * second.scores).float()
        return float(task.loss(task.logits(mixed), truth))

    shares = np.linspace(0, 1, 41)
    answers = len(truth) if task.one_label else truth.numel()
    losses = answers * np.array([loss(share) for share in shares.tolist()])
    return round(float(np.average(shares, weights=np.exp(losses.min() - losses))), 2)
