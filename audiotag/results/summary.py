"""What a run prints when it ends, from its saved files alone."""

from typing import Any

from rich import box
from rich.table import Table

from audiotag.console import console
from audiotag.results.run_folder import RunFolder
from audiotag.task import METRIC_TITLES


def print_summary(run: RunFolder) -> None:
    metrics = run.read_metrics()
    heading = f"{metrics['corpus']}, fold {metrics['fold']}"
    if metrics["protocol"]:
        heading += f", {metrics['protocol']} protocol"
    if metrics["score"] is None:
        console.print(f"\n{heading}: no test score, so this shows the validation clips")
        shown = metrics["valid"]
    else:
        console.print(f"\n{heading}: {metrics['clips']} test clips")
        shown = metrics
    console.print(_table(metrics, shown), soft_wrap=False)

    notes = list(metrics["notes"])
    if None in shown["per_class"].values():
        notes.append("An undefined class is one these clips cannot judge; the mean leaves it out.")
    for note in notes:
        console.print(f"Note: {note}")
    files = sorted(path.name for path in run.path.iterdir() if not path.name.startswith("."))
    console.print(f"\nResults are in {run.path}\n  {'  '.join(files)}")


def _table(metrics: dict[str, Any], shown: dict[str, Any]) -> Table:
    columns = {METRIC_TITLES[metrics["metric"]]: _column(shown), **metrics["published"]}
    columns |= {"AP": _column(shown["ap"]), "AUC": _column(shown["auc"])}
    table = Table("class", box=box.SIMPLE)
    for title in ("clips", *columns):
        table.add_column(title, justify="right")
    rows = [
        (f"{name}  {metrics['descriptions'].get(name, '')}".rstrip(), str(count))
        for name, count in shown["positives"].items()
    ]
    for index, row in enumerate([*rows, ("mean", "")]):
        cells = (_number(column[index]) for column in columns.values())
        is_mean = index == len(rows)
        table.add_row(*row, *cells, style="bold" if is_mean else None)
        if index == len(rows) - 1:
            table.add_section()
    return table


def _column(result: dict[str, Any]) -> list[float | None]:
    return [*result["per_class"].values(), result["score"]]


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
