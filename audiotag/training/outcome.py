"""Writes what a trained run has found."""

from typing import Any, NamedTuple

from torch import Tensor

from audiotag.corpora.fold_audio import FoldAudio
from audiotag.data.splits import classes_tested_on_seen_groups
from audiotag.files import write_text
from audiotag.inference.model_file import save_model
from audiotag.inference.tagger import Tagger
from audiotag.metrics import best_f1_thresholds, confusion
from audiotag.results.provenance import provenance
from audiotag.results.run_folder import RunFolder
from audiotag.results.scores import measure
from audiotag.training.settings import Settings


class StageOutcome(NamedTuple):
    best_epoch: int
    valid: Tensor  # (clips, classes)
    test: Tensor


def write_outcome(
    run: RunFolder,
    stages: list[StageOutcome],
    tagger: Tagger,
    data: FoldAudio,
    settings: Settings,
    code_fingerprint: str,
) -> None:
    task, split, last = tagger.task, data.split, stages[-1]
    thresholds = best_f1_thresholds(last.valid, data.targets("valid"))
    tagger.thresholds = dict(zip(task.classes, thresholds, strict=True))
    *earlier, metrics = (
        measure(task, split.test, stage.test)
        | {"valid": measure(task, split.valid, stage.valid), "best_epoch": stage.best_epoch}
        for stage in stages
    )

    save_model(tagger, run.model)
    run.write_predictions("valid_predictions.csv", split.valid, task.classes, last.valid)
    run.write_predictions("predictions.csv", split.test, task.classes, last.test)
    for number, stage in enumerate(stages[:-1], 1):
        name = f"stage{number}_predictions.csv"
        run.write_predictions(name, split.test, task.classes, stage.test)
    if task.kind == "scenes" and metrics["score"] is not None:
        run.write_confusion(task.classes, confusion(last.test, data.targets("test")))
    for name, text in data.corpus.submissions(data.fold, split.test, last.test).items():
        write_text(run.path / name, text)
    run.finish(
        {"metric": task.metric, **metrics, "earlier_stages": earlier}
        | _context(data, settings)
        | provenance(tagger.device)
        | {"data_fingerprint": data.fingerprint, "code_fingerprint": code_fingerprint}
    )


def _context(data: FoldAudio, settings: Settings) -> dict[str, Any]:
    """What a reader needs in order to judge the scores."""
    corpus, choices = data.corpus, settings.choices
    system = " ".join(choices.get(group, "") for group in ("model", "features", "spatial"))
    notes = corpus.notes(data.fold)
    if seen := classes_tested_on_seen_groups(data.split):
        notes.append(
            f"Every test clip of {', '.join(seen)} shares its recording group with training "
            "clips, so this score does not show how it does on new recordings."
        )
    if data.repeats:
        notes.append(f"{data.repeats} clip(s) were left out: they repeat held-out audio.")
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
