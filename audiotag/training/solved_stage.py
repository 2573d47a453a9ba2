"""A job's first stage with `recipe.solver=ridge`. It needs no Trainer."""

import time
from contextlib import closing

import torch

from audiotag.data.drawing import draw_folds
from audiotag.data.seen import Seen
from audiotag.errors import UserError
from audiotag.metrics import METRICS
from audiotag.models.pretrained.probe import Probe
from audiotag.runs.run_folder import RunFolder
from audiotag.runs.scores import ScoredClips
from audiotag.training import ridge
from audiotag.training.callbacks.epoch_record import Row
from audiotag.training.data.datamodule import AudioDataModule
from audiotag.training.distributed import Processes
from audiotag.training.module import TaggerModule
from audiotag.training.outcome import StageOutcome
from audiotag.utils.console import console, track

# With more windows, the validation clips are enough to judge by, and five solutions would be slow.
MOST_CROSS_VALIDATED = 5_000
CROSS_VALIDATED = (
    "The classifier on the encoder also learnt from the validation clips. Their scores come from "
    "cross-validation."
)


def require_solvable(module: TaggerModule) -> None:
    settings = module.settings
    remedy = "Add recipe.solver=gradient" + (
        "." if settings.join.when == "never" else " join.when=never."
    )
    if not isinstance(module.tagger.network, Probe):
        raise UserError("recipe.solver=ridge is for model=yamnet and model=pretrained.")
    if settings.init or settings.distill.teacher:
        raise UserError(
            f"recipe.solver=ridge learns only from labels, and from the start. {remedy}"
        )
    if settings.processes > 1:
        raise UserError("recipe.solver=ridge works on one device. Set trainer.devices=1.")


def solve_stage(data: AudioDataModule, run: RunFolder) -> tuple[StageOutcome, Row]:
    module, audio, started = data.module, data.audio, time.perf_counter()
    tagger, task, settings = module.tagger, module.task, module.settings
    assert isinstance(tagger.network, Probe)
    data.prepare_module(module)
    devices = settings.trainer["devices"]
    index = f":{devices[0]}" if isinstance(devices, list) else ""
    module.to(settings.trainer["accelerator"] + index).eval()

    train, valid = audio.recordings["train"], audio.recordings["valid"]
    clips = [*train.clips, *valid.clips]
    waveforms = (part[row] for part in (train, valid) for row in range(len(part)))
    embedded = tagger.score_windows(
        waveforms, apply=lambda windows, _: tagger.front_end(windows)[:, 0]
    )
    sizes = [stream.bins for stream in tagger.front_end.streams]
    values = ridge.Values(track(embedded, "Computing embeddings", len(clips)), sizes, run.path)
    with closing(values.file):
        if not values.deviation.isfinite().all():
            raise UserError("Some embeddings are not finite. Look for audio far beyond full scale.")
        # A later stage validates on the validation clips, so this one must not learn from them.
        cross_validates = values.shape[0] <= MOST_CROSS_VALIDATED and len(module.stages) == 1
        folds = torch.tensor([-1] * len(train) + [0] * len(valid))
        if cross_validates:
            by_group = draw_folds(clips, {clip.group: clip.group for clip in clips}, settings.seed)
            folds = torch.tensor([int(by_group[clip.group]) for clip in clips])
        labels = torch.from_numpy(task.targets(clip.labels for clip in clips))
        solution = ridge.solve(
            values, labels, folds, task, settings.recipe.balance, cross_validates
        )
    tagger.network.set_linear_map(values.mean, values.deviation, solution.weights, solution.bias)
    if cross_validates:
        tagger.seen |= Seen(trained=audio.seen.validated)

    count = len(solution.held_out)  # they are the last ones
    scores = task.pool_recordings(solution.held_out)
    tagger.choose_thresholds(scores, labels[-count:].numpy(), settings.thresholds.precision)
    seconds = [*train.seconds, *valid.seconds][-count:]
    judged = ScoredClips(
        task, tagger.threshold_array, clips[-count:], scores, solution.held_out, seconds
    )
    row = {
        "stage": 1,
        "epoch": 1,
        "examples": values.shape[0],
        "seconds": round(time.perf_counter() - started, 3),
        "train_loss": None,
        "valid_loss": solution.loss,
        "valid_score": judged.measured.score,
    }
    how = f"cross-validated on {count} clips" if cross_validates else "on validation"
    score = "undefined" if judged.measured.score is None else f"{judged.measured.score:.3f}"
    console.print(
        f"Solved in {row['seconds']:.1f} s, with the penalty {solution.penalty}: "
        f"{METRICS[task.metric].title} {score}, {how}"
    )

    tested = Processes().map_across_ranks(tagger.score_windows, audio.recordings["test"], "Testing")
    notes = [CROSS_VALIDATED] if cross_validates else []
    held_out = module.scored_clips(audio, "valid", solution.held_out[-len(valid) :])
    return StageOutcome(
        1,
        held_out,
        module.scored_clips(audio, "test", tested),
        judged if cross_validates else None,
        notes,
    ), row
