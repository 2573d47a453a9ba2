"""A finished run's scores, plots, mistakes and model, sent to its W&B run."""

import re

import wandb

from audiotag.runs.predictions import FALSE_POSITIVE_RATES, Mistake, Predictions
from audiotag.runs.run_folder import RunFolder

MISTAKES = 50
MAX_CONFUSION_CLASSES = 100  # a W&B chart shows at most 10,000 cells


def log_results(experiment: wandb.Run, run: RunFolder) -> None:
    metrics = run.read_metrics()
    metric = metrics["metric"]
    experiment.summary.update(
        {"score": metrics["score"], "map": metrics["ap"]["score"], "auc": metrics["auc"]["score"]}
        | {metric: metrics["per_class"], "best_valid_score": metrics["valid"]["score"]}
    )
    part = "valid" if metrics["score"] is None else "test"
    shown = metrics if part == "test" else metrics["valid"]
    predictions = Predictions.read(run, metrics, part, run.read_splits())
    columns = (shown["positives"], *(of["per_class"] for of in (shown, shown["ap"], shown["auc"])))
    per_class = [[name, *(column[name] for column in columns)] for name in predictions.classes]
    mistakes = [list(mistake) for mistake in predictions.worst_mistakes(MISTAKES)]
    panels = {
        "per_class": wandb.Table(["class", "clips", metric, "ap", "auc"], per_class),
        "worst_mistakes": wandb.Table(list(Mistake._fields), mistakes),
    }
    experiment.log(
        {f"{part}/{name}": panel for name, panel in (panels | _plot(predictions)).items()}
    )

    model = wandb.Artifact(re.sub(r"[^\w.-]", "_", run.path.name, flags=re.ASCII), type="model")
    model.add_file(str(run.model), skip_cache=True, policy="immutable")
    experiment.log_artifact(model)


def _plot(predictions: Predictions) -> dict[str, object]:
    classes = predictions.classes
    if predictions.metric == "accuracy" and len(classes) <= MAX_CONFUSION_CLASSES:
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
