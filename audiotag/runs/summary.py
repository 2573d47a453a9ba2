"""What a run prints when it ends, from its saved files alone."""

from collections.abc import Mapping, Sequence

from rich import box
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from audiotag.detection.uncertainty import rate_interval
from audiotag.metrics import METRICS
from audiotag.runs.record import Detection, Measured, Published, Scores
from audiotag.runs.run_folder import RunFolder
from audiotag.utils.console import console, print_whole

MAX_CONFUSION_CLASSES = 20  # a larger matrix is only saved
MAX_LISTED_CLASSES = 100  # beyond that, only those with clips


def print_summary(run: RunFolder) -> None:
    record = run.read_record()
    heading = f"{record.corpus}, fold {record.fold}"
    if record.protocol:
        heading += f", {record.protocol} protocol"
    stages: list[Scores] = [*record.earlier_stages, record]
    if record.score is None:
        stages = [stage.valid for stage in (*record.earlier_stages, record)]
        console.print(f"\n{heading}: no test score, so this shows the validation clips")
    else:
        console.print(f"\n{heading}: {record.clips} test clips")
    notes = record.notes
    if record.outside_data:
        published = " The published systems were trained from scratch." if record.published else ""
        notes = [
            f"This model has outside data, from {', '.join(record.outside_data)}.{published}",
            *notes,
        ]
    confusion = run.read_confusion()
    print_scores(record.metric, stages, confusion, notes, record.published, record.descriptions)
    files = sorted(path.name for path in run.path.iterdir() if not path.name.startswith("."))
    console.print(f"\nResults are in {run.path}")
    console.print(Padding.indent(Text(", ".join(files)), 2), soft_wrap=False)


def print_scores(
    metric: str,
    stages: Sequence[Scores],
    confusion: list[list[int]],
    notes: Sequence[str],
    published: Published | None = None,
    descriptions: Mapping[str, str] | None = None,
) -> None:
    shown = stages[-1]
    listed = list(shown.positives)
    if len(listed) > MAX_LISTED_CLASSES and 0 in shown.positives.values():
        listed = [name for name in listed if shown.positives[name]]
        notes = [
            *notes,
            f"{len(shown.positives) - len(listed)} classes without a clip are not listed.",
        ]
    print_whole(_score_table(metric, stages, published or {}, descriptions or {}, listed))
    if 0 < len(confusion) <= MAX_CONFUSION_CLASSES:
        console.print("Confusion: a row is the true class, a column the chosen one")
        print_whole(_confusion_table(list(shown.per_class), confusion))
    if shown.detection:
        console.print("On these clips, at the model's thresholds:")
        print_whole(_detection_table(shown.detection, shown.positives, listed))
    if None in shown.per_class.values():
        notes = [*notes, "A class that no clip has, or all have, is undefined and not in the mean."]
    for note in notes:
        console.print(f"Note: {note}")


def _detection_table(detection: Detection, positives: dict[str, int], listed: list[str]) -> Table:
    """Each share comes with its count, and the rate of false alarms only as an interval."""
    table = Table("class", box=box.SIMPLE, padding=(0, 1, 0, 0))
    for title in ("threshold", "precision", "recall", "false alarms", "an hour\n(95% interval)"):
        table.add_column(title, justify="right")
    for name in listed:
        rate = detection.false_alarms_per_hour[name]
        cells = [
            _number(detection.threshold[name]),
            _share_of(detection.precision[name], detection.detected.get(name)),
            _share_of(detection.recall[name], positives[name]),
        ]
        if rate is not None:
            hours = detection.hours_without[name]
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


def _score_table(
    metric: str,
    stages: Sequence[Scores],
    published: Published,
    descriptions: Mapping[str, str],
    listed: list[str],
) -> Table:
    *earlier, shown = stages
    columns: dict[str, Sequence[float | None]] = {METRICS[metric].title: _column(shown)}
    columns |= {f"stage {number}": _column(stage) for number, stage in enumerate(earlier, 1)}
    columns |= {name: _column(subset) for name, subset in shown.subsets.items()}
    columns |= {name.replace(" ", "\n", 1): row for name, row in published.items()}
    if metric == "eer" and shown.ap and shown.auc:  # papers on tagging give these too
        columns |= {"AP": _column(shown.ap), "AUC": _column(shown.auc)}
    table = Table("class", box=box.SIMPLE, padding=(0, 1, 0, 0))
    for title in ("clips", *columns):
        table.add_column(title, justify="right")
    for index, (name, count) in enumerate(shown.positives.items()):
        if name in listed:
            cells = (_number(column[index]) for column in columns.values())
            table.add_row(f"{name}  {descriptions.get(name, '')}".rstrip(), str(count), *cells)
    table.add_section()
    table.add_row("mean", "", *(_number(column[-1]) for column in columns.values()), style="bold")
    return table


def _confusion_table(classes: list[str], counts: list[list[int]]) -> Table:
    table = Table("", box=box.SIMPLE, padding=(0, 1, 0, 0))
    for number in range(1, len(classes) + 1):
        table.add_column(str(number), justify="right")
    for number, (name, row) in enumerate(zip(classes, counts, strict=True), 1):
        table.add_row(f"{number:>2} {name}", *(str(count or ".") for count in row))
    return table


def _column(result: Measured) -> list[float | None]:
    return [*result.per_class.values(), result.score]


def _number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"
