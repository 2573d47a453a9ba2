"""Writes what a trained run has found."""

from typing import Any, NamedTuple

from torch import Tensor

from audiotag.corpora.fold_audio import FoldAudio
from audiotag.data.splits import classes_tested_on_seen_groups
from audiotag.detection.thresholds import choose_thresholds, threshold_notes
from audiotag.inference.model_file import save_model
from audiotag.inference.tagger import Tagger
from audiotag.metrics import confusion
from audiotag.runs.provenance import provenance
from audiotag.runs.run_folder import RunFolder, write_clips
from audiotag.runs.scores import chance_notes, detection, measure
from audiotag.training.settings import Settings
from audiotag.utils.files import write_text


class StageOutcome(NamedTuple):
    best_epoch: int
    valid: list[Tensor]  # (clips, classes) for each recording
    test: list[Tensor]


def write_outcome(
    run: RunFolder,
    stages: list[StageOutcome],
    tagger: Tagger,
    data: FoldAudio,
    settings: Settings,
    code_fingerprint: str,
) -> None:
    task, split = tagger.task, data.split
    pooled = task.pool_recordings
    measured: list[dict[str, Any]] = [
        measure(task, split.test, pooled(stage.test))
        | {"valid": measure(task, split.valid, pooled(stage.valid)), "best_epoch": stage.best_epoch}
        for stage in stages
    ]
    *earlier, metrics = measured
    last, truth = stages[-1], data.targets("valid").numpy()
    valid, test = pooled(last.valid), pooled(last.test)
    chosen = choose_thresholds(valid.numpy(), truth, settings.thresholds.precision)
    tagger.thresholds = dict(zip(task.classes, chosen, strict=True))
    for part, found in (("test", metrics), ("valid", metrics["valid"])):
        clips, seconds = getattr(split, part), data.recordings[part].seconds
        found |= detection(task, tagger.thresholds, clips, getattr(last, part), seconds)
    context = _context(data, settings)
    if task.kind == "tags":
        precision = settings.thresholds.precision
        context["notes"] += threshold_notes(tagger.thresholds, valid.numpy(), truth, precision)
    if metrics["score"] is None:
        context["notes"] += chance_notes(
            task, metrics["valid"], valid, data.targets("valid"), "validation"
        )
    else:
        context["notes"] += chance_notes(task, metrics, test, data.targets("test"), "test")

    save_model(tagger, run.model)
    run.write_predictions("valid_predictions.csv", split.valid, task.classes, valid)
    run.write_predictions("predictions.csv", split.test, task.classes, test)
    for number, stage in enumerate(stages[:-1], 1):
        name = f"stage{number}_predictions.csv"
        run.write_predictions(name, split.test, task.classes, pooled(stage.test))
    if task.kind == "scenes" and metrics["score"] is not None:
        run.write_confusion(task.classes, confusion(test, data.targets("test")))
    if data.skipped:
        causes = ([cause] for cause in data.skipped.values())
        write_clips(run.path / "skipped.csv", list(data.skipped), ["cause"], causes)
    for name, text in data.corpus.submissions(data.fold, split.test, test).items():
        write_text(run.path / name, text)
    run.finish(
        {"metric": task.metric, **metrics, "earlier_stages": earlier}
        | context
        | provenance(tagger.device)
        | {"data_fingerprint": data.fingerprint, "code_fingerprint": code_fingerprint}
    )


def _context(data: FoldAudio, settings: Settings) -> dict[str, Any]:
    """What a reader needs in order to judge the scores."""
    corpus, choices = data.corpus, settings.choices
    system = " ".join(choices.get(group, "") for group in ("model", "features", "spatial"))
    notes = data.notes()
    if seen := classes_tested_on_seen_groups(data.split):
        notes.append(
            f"Every test clip of {', '.join(seen)} shares its recording group with training "
            "clips, so this score does not show how it does on new recordings."
        )
    if data.skipped:
        notes.append(f"{len(data.skipped)} unusable clip(s) were skipped; see skipped.csv.")
    if "debug" in choices:
        notes.append("This is a debug run; its scores mean nothing.")
    return {
        "corpus": corpus.title,
        "fold": settings.fold,
        "protocol": settings.data.get("protocol"),
        "descriptions": corpus.descriptions,
        "notes": notes,
        "published": corpus.published(system, data.fold),
        "pooled": {
            "folds": corpus.folds_pooled_with(data.fold),
            "published": corpus.published_pooled(system, data.fold),
        },
        "precision": settings.trainer["precision"],
    }
