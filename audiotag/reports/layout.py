"""A report's figures as text, laid out once for the terminal, LaTeX and the page."""

import math
from typing import NamedTuple

from audiotag.metrics import Metric
from audiotag.reports.report import Row, Section
from audiotag.reports.statistics import Interval

MAX_CLASS_COLUMNS = 8


class Cell(NamedTuple):
    text: str
    below: str = ""  # a figure's interval
    best: bool = False
    published: bool = False


def number(value: float, metric: Metric, signed: bool = False) -> str:
    if math.isnan(value):
        return "n/a"
    sign = "+" if signed else ""
    return f"{100 * value:{sign}.1f}" if metric.in_percent else f"{value:{sign}.3f}"


def count(value: int) -> str:
    """To three digits, as in 46.2 k or 1.30 G."""
    rounded = float(f"{value:.3g}")
    for unit, size in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if rounded >= size:
            return f"{rounded / size:#.3g}".rstrip(".") + f" {unit}"
    return str(value)


def span(interval: Interval, metric: Metric, signed: bool = False) -> str:
    if math.isnan(interval.low):
        return ""
    ends = [number(end, metric, signed) for end in (interval.low, interval.high)]
    if signed:
        return " to ".join(ends)
    # Fractions lose their leading zero, which keeps the table narrow.
    return "-".join(end if metric.in_percent else end.removeprefix("0") for end in ends)


def caption(section: Section) -> str:
    direction = "lower is better" if section.metric.lower_is_better else "higher is better"
    unit = "in percent" if section.metric.in_percent else direction
    return f"{section.title} ({unit}), with 95% intervals"


def score_grid(section: Section) -> list[list[Cell]]:
    """With its header. A system is a row, as in Xu et al., unless classes are many, as in Pham."""
    ours = [row for row in section.rows if row.system and row.complete]
    means = [row.cells[-1].value for row in ours if not math.isnan(row.cells[-1].value)]
    best = min(means, key=section.metric.error) if len(means) > 1 else None

    def cells(row: Row) -> list[Cell]:
        published = row.system is None
        figures = [
            Cell(
                number(cell.value, section.metric), span(cell, section.metric), published=published
            )
            for cell in row.cells
        ]
        figures[-1] = figures[-1]._replace(best=row in ours and row.cells[-1].value == best)
        cost = [Cell(""), Cell("")]
        if row.cost:
            work = Cell(count(row.cost.multiply_adds), f"in {row.cost.clip_seconds:g} s")
            cost = [Cell(count(row.cost.parameters)), work]
        return [
            Cell(row.label, published=published),
            *figures,
            *cost[: len(costs)],
            Cell(row.extent),
        ]

    costs = ["parameters", "multiply-adds"] if any(row.cost for row in section.rows) else []
    header = [Cell(text) for text in ("", *section.classes, "mean", *costs, "folds x seeds")]
    grid = [header, *map(cells, section.rows)]
    if len(section.classes) > max(MAX_CLASS_COLUMNS, len(section.rows)):
        return [list(column) for column in zip(*grid, strict=True)]
    return grid


def comparison_caption(section: Section) -> str:
    pairs = section.corrected_for
    corrected = f", corrected for {pairs} comparisons" if pairs > 1 else ""
    return f"Paired differences of the mean, with 95% intervals{corrected}"


def comparison_grid(section: Section) -> list[list[Cell]]:
    grid = [[Cell(text) for text in ("system", "against", "difference", "p", "verdict")]]
    for pair in section.comparisons:
        found = pair.difference
        p = "" if math.isnan(found.p) else "<0.001" if found.p < 0.001 else f"{found.p:.3f}"
        figure = Cell(number(found.value, section.metric, True), span(found, section.metric, True))
        verdict = Cell(pair.remark, best=pair.is_clear)
        grid.append([Cell(pair.system), Cell(pair.baseline), figure, Cell(p), verdict])
    return grid


def legend(section: Section) -> str:
    return ", ".join(f"{name}: {meaning}" for name, meaning in section.descriptions.items())
