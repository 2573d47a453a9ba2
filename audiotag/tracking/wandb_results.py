"""A finished run's scores, plots, mistakes and model, sent to its W&B run."""

import re

import wandb

from audiotag.runs.predictions import FALSE_POSITIVE_RATES, Mistake, Predictions
from audiotag.runs.run_folder import RunFolder

MISTAKES = 50
MAX_CONFUSION_CLASSES = 100  # a W&B chart shows at most 10,000 cells


def log_results(experiment: wandb.Run, run: RunFolder) -> None:
    record = run.read_record()
    part, shown = ("valid", record.valid) if record.score is None else ("test", record)
    experiment.summary.update(
        {
            "score": record.score,
            "map": record.ap and record.ap.score,
            "auc": record.auc and record.auc.score,
            record.metric: record.per_class,
            "best_valid_score": record.valid.score,
        }
    )
    predictions = Predictions.read(run, record, part, run.read_splits())
    measured = {record.metric: shown, "ap": shown.ap, "auc": shown.auc}
    columns = {"clips": shown.positives} | {k: of.per_class for k, of in measured.items() if of}
    per_class = [[name, *(c[name] for c in columns.values())] for name in predictions.classes]
    mistakes = [list(mistake) for mistake in predictions.worst_mistakes(MISTAKES)]
    panels = {
        "per_class": wandb.Table(["class", *columns], per_class),
        "worst_mistakes": wandb.Table(list(Mistake._fields), mistakes),
    }
    experiment.log(
        {f"{part}/{name}": panel for name, panel in (panels | _plot(predictions)).items()}
    )

    model = wandb.Artifact(re.sub(r"[^\w.-]", "_", run.path.name, flags=re.ASCII), type="model")
    model.add_file(str(run.model), skip_cache=True, policy="immutable")
    experiment.log_artifact(model)


def _plot(predictions: Predictions) -> dict[str, object]:
    classes = list(predictions.classes)
    if predictions.task.one_label and len(classes) <= MAX_CONFUSION_CLASSES:
        truth, chosen = (
            rows.argmax(1).tolist() for rows in (predictions.truth, predictions.scores)
        )
        return {"confusion": wandb.plot.confusion_matrix(None, truth, chosen, classes, "Confusion")}
    points = [
        [name, float(x), float(y)]
        for column, name in enumerate(classes)
        if (curve := predictions.roc(column)) is not None
        for x, y in zip(FALSE_POSITIVE_RATES, curve, strict=True)
    ]
    table = wandb.Table(["class", "false positive rate", "true positive rate"], points)
    return {
        "roc": wandb.plot.line(table, "false positive rate", "true positive rate", "class", "ROC")
    }
