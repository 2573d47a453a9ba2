"""A report's rows as plain records, such as `pandas.DataFrame` takes."""

import warnings
from typing import Any

from audiotag.reports.report import Report, Row, Section
from audiotag.runs.scores import defined


def as_records(report: Report) -> list[dict[str, Any]]:
    for line in [*report.left_out, *(w for section in report.sections for w in section.warnings)]:
        warnings.warn(line, stacklevel=3)
    return [_record(row, section) for section in report.sections for row in section.ranked]


def _record(row: Row, section: Section) -> dict[str, Any]:
    *by_class, mean = row.cells
    runs = row.system.counted_runs if row.system else []
    return {
        "table": section.title,
        "system": row.name,
        "metric": section.metric.name,
        "score": defined(mean.value),
        "low": defined(mean.low),
        "high": defined(mean.high),
        "per_class": {n: defined(c.value) for n, c in zip(section.classes, by_class, strict=True)},
        "parameters": row.cost and row.cost.parameters,
        "multiply_adds": row.cost and row.cost.multiply_adds,
        "outside_data": row.outside_data,
        "is_published": row.system is None,
        "is_complete": row.complete,
        "folds": list(dict.fromkeys(run.fold for run in runs)),
        "seeds": sorted({run.seed for run in runs}),
        "runs": [str(run.folder.path) for run in runs],
        "notes": section.notes,
        "keys": dict(row.system.keys) if row.system else {},
    }
