"""A report as one HTML file that loads nothing and runs no script."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from audiotag.metrics import METRICS, confusion
from audiotag.reports import charts, layout
from audiotag.reports.report import Report, Section
from audiotag.reports.systems import System
from audiotag.runs.predictions import FALSE_POSITIVE_RATES, Predictions

MISTAKES = 10
MAX_MATRIX_CLASSES = 20  # a larger matrix keeps the classes that are confused most
FOREST_WIDTH = 420


def render_page(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html").render(
        report=report, layout=layout, charts=charts, details=_details, forest=_forest
    )


def _forest(section: Section) -> charts.Axis:
    """The scale of the means and their intervals."""
    factor = 100 if section.metric.in_percent else 1
    values = (factor * end for row in section.rows for end in row.cells[-1][:3])
    return charts.Axis(values, FOREST_WIDTH)


def _details(system: System) -> dict[str, Any]:
    runs = system.counted_runs
    everything = Predictions.joined([run.predictions for run in runs])
    histories = [run.folder.read_history() for run in runs]
    metric = METRICS[runs[0].record.metric].title

    def curves(column: str, names: list[str]) -> list[charts.Series]:
        """Epochs are counted on through both stages."""
        series = []
        for name, history in zip(names, histories, strict=True):
            known = [
                (n, row[column]) for n, row in enumerate(history, 1) if row[column] is not None
            ]
            series.append(charts.Series(name, [n for n, _ in known], [y for _, y in known]))
        return series

    losses = curves("train_loss", ["training"] * len(runs))
    losses += curves("valid_loss", ["validation"] * len(runs))
    scores = curves("valid_score", [f"fold {run.fold}" for run in runs])
    return {
        "charts": [
            charts.LineChart("Loss", "epoch", losses, whole_x=True),
            charts.LineChart(f"Validation {metric}", "epoch", scores, whole_x=True),
            _roc_chart([run.predictions for run in runs]),
        ],
        "confusion": _confusion(everything) if everything.task.one_label else None,
        "mistakes": everything.worst_mistakes(MISTAKES),
        "folders": [run.folder.path.name for run in runs],
    }


def _roc_chart(runs: list[Predictions]) -> charts.LineChart:
    """Curves are averaged over runs, as different models' scores are on different scales."""
    series = []
    for column, name in enumerate(runs[0].classes):
        curves = [run.roc(column) for run in runs]
        if defined := [curve for curve in curves if curve is not None]:
            series.append(
                charts.Series(name, [0, *FALSE_POSITIVE_RATES], [0, *np.mean(defined, 0)])
            )
    title = "ROC: true positive rate"
    if len(series) > len(charts.COLOURS):
        series = sorted(series, key=lambda curve: sum(curve.y))[: len(charts.COLOURS)]
        title += f" of the {len(series)} hardest"
    return charts.LineChart(title, "false positive rate", series, whole_x=False)


def _confusion(predictions: Predictions) -> dict[str, Any]:
    counts = confusion(predictions.judged)
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    wrong = shares - np.diag(shares.diagonal())
    kept = np.sort(np.argsort(-wrong.sum(0) - wrong.sum(1), kind="stable")[:MAX_MATRIX_CLASSES])
    return {
        "classes": [predictions.classes[index] for index in kept],
        "shares": shares[np.ix_(kept, kept)].tolist(),
        "is_cut": len(kept) < len(counts),
    }
