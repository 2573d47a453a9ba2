"""What a run prints when it ends, from its saved files alone."""

from typing import Any

from rich import box
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from audiotag.detection.uncertainty import rate_interval
from audiotag.runs.run_folder import METRIC_TITLES, RunFolder
from audiotag.utils.console import console, print_whole

MAX_CONFUSION_CLASSES = 20  # a larger matrix is only saved


def print_summary(run: RunFolder) -> None:
    metrics = run.read_metrics()
    heading = f"{metrics['corpus']}, fold {metrics['fold']}"
    if metrics["protocol"]:
        heading += f", {metrics['protocol']} protocol"
    has_test = metrics["score"] is not None
    stages = [s if has_test else s["valid"] for s in (*metrics["earlier_stages"], metrics)]
    shown = stages[-1]
    clips = (
        f"{shown['clips']} test clips"
        if has_test
        else "no test score, so this shows the validation clips"
    )
    console.print(f"\n{heading}: {clips}")
    print_scores(metrics, stages, run.read_confusion())
    files = sorted(path.name for path in run.path.iterdir() if not path.name.startswith("."))
    console.print(f"\nResults are in {run.path}")
    console.print(Padding.indent(Text(", ".join(files)), 2), soft_wrap=False)


def print_scores(
    metrics: dict[str, Any], stages: list[dict[str, Any]], confusion: list[list[int]]
) -> None:
    shown, notes = stages[-1], list(metrics["notes"])
    print_whole(_score_table(metrics, stages))
    if 0 < len(confusion) <= MAX_CONFUSION_CLASSES:
        console.print("Confusion: a row is the true class, a column the chosen one")
        print_whole(_confusion_table(list(shown["per_class"]), confusion))
    if "detection" in shown:
        console.print("On these clips, at thresholds that were chosen on validation:")
        print_whole(_detection_table(shown))
    if None in shown["per_class"].values():
        notes.append("An undefined class is one these clips cannot judge; the mean leaves it out.")
    for note in notes:
        console.print(f"Note: {note}")


def _detection_table(shown: dict[str, Any]) -> Table:
    """Each share comes with its count, and the rate of false alarms only as an interval."""
    detection, table = shown["detection"], Table("class", box=box.SIMPLE, padding=(0, 1, 0, 0))
    for title in ("threshold", "precision", "recall", "false alarms", "an hour\n(95% interval)"):
        table.add_column(title, justify="right")
    for name, rate in detection["false_alarms_per_hour"].items():
        # The earliest runs did not record how many recordings were detected.
        totals = detection.get("detected", {}).get(name), shown["positives"][name]
        shares = detection["precision"][name], detection["recall"][name]
        cells = [_number(detection["threshold"][name]), *map(_share_of, shares, totals)]
        if rate is not None:
            hours = detection["hours_without"][name]
            alarms = round(rate * hours)
            low, high = (
                f"{end:,.0f}" if end >= 10 else f"{end:.2g}" for end in rate_interval(alarms, hours)
            )
            cells += [f"{alarms} in {_duration(hours)}", f"{low} to {high}"]
        table.add_row(name, *cells)
    return table


def _share_of(share: float | None, total: int | None) -> str:
    count = f" ({round(share * total)} of {total})" if share is not None and total else ""
    return _number(share) + count


def _duration(hours: float) -> str:
    if hours >= 1:
        return f"{hours:.1f} h"
    return f"{60 * hours:.0f} min" if hours >= 0.05 else f"{3600 * hours:.0f} s"


def _score_table(metrics: dict[str, Any], stages: list[dict[str, Any]]) -> Table:
    *earlier, shown = stages
    columns = {METRIC_TITLES[metrics["metric"]]: _column(shown)}
    columns |= {f"stage {number}": _column(stage) for number, stage in enumerate(earlier, 1)}
    columns |= {name: _column(subset) for name, subset in shown["subsets"].items()}
    columns |= {
        name.replace(" ", "\n", 1): row for name, row in metrics.get("published", {}).items()
    }
    if metrics["metric"] == "eer":
        columns |= {"AP": _column(shown["ap"]), "AUC": _column(shown["auc"])}
    table = Table("class", box=box.SIMPLE, padding=(0, 1, 0, 0))
    for title in ("clips", *columns):
        table.add_column(title, justify="right")
    rows = [
        (f"{name}  {metrics.get('descriptions', {}).get(name, '')}".rstrip(), str(count))
        for name, count in shown["positives"].items()
    ]
    for index, row in enumerate([*rows, ("mean", "")]):
        cells = (_number(column[index]) for column in columns.values())
        is_mean = index == len(rows)
        table.add_row(*row, *cells, style="bold" if is_mean else None)
        if index == len(rows) - 1:
            table.add_section()
    return table


def _confusion_table(classes: list[str], counts: list[list[int]]) -> Table:
    table = Table("", box=box.SIMPLE, padding=(0, 1, 0, 0))
    for number in range(1, len(classes) + 1):
        table.add_column(str(number), justify="right")
    for number, (name, row) in enumerate(zip(classes, counts, strict=True), 1):
        table.add_row(f"{number:>2} {name}", *(str(count or ".") for count in row))
    return table


def _column(result: dict[str, Any]) -> list[float | None]:
    return [*result["per_class"].values(), result["score"]]


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
