"""A report in the terminal."""

import math

import numpy as np
from rich import box
from rich.table import Table
from rich.text import Text

from audiotag.reports import layout
from audiotag.reports.report import OUTSIDE_MARK, Report
from audiotag.utils.console import console, print_whole


def print_report(report: Report) -> None:
    for section in report.sections:
        console.print(layout.caption(section), style="bold")
        _print_in_blocks(layout.score_grid(section))
        if section.descriptions:
            console.print(layout.legend(section) + "\n")
        if section.comparisons:
            console.print(layout.comparison_caption(section), style="bold")
            console.print(_table(layout.comparison_grid(section), slice(2, 4)), soft_wrap=False)
        for warning in section.warnings:
            console.print(f"Warning: {warning}", style="yellow")
        for note in section.notes:
            console.print(f"Note: {note}")
        console.print()
    for line in report.left_out:
        console.print(line)


def _print_in_blocks(grid: list[list[layout.Cell]]) -> None:
    """Columns that do not fit the terminal go on in another table, so no figure is cut."""
    names, *widths = (
        2 + max(console.measure(_text(cell)).maximum for cell in column)
        for column in zip(*grid, strict=True)
    )
    blocks = math.ceil(sum(widths) / max(console.width - names - max(widths) // 2, max(widths)))
    for columns in np.array_split(np.arange(1, len(grid[0])), min(blocks, len(widths))):
        print_whole(_table([[row[at] for at in (0, *columns)] for row in grid], slice(1, None)))


def _text(cell: layout.Cell) -> Text:
    # A name's keys lie one above the other, which keeps the table narrow.
    text = cell.text.replace(" ", "\n") if "=" in cell.text else cell.text
    text = (
        text.replace("\n*", " *")
        .replace(f"\n{OUTSIDE_MARK}", f" {OUTSIDE_MARK}")
        .replace("multiply-adds", "multiply-\nadds")
        .replace(" (published)", "\n(published)")
        .replace("folds x seeds", "folds x\nseeds")
    )
    style = "bold" if cell.best else "italic" if cell.published else ""
    return Text.assemble((text, style), (f"\n{cell.below}" if cell.below else "", "dim"))


def _table(grid: list[list[layout.Cell]], figures: slice) -> Table:
    header, *rows = grid
    table = Table(box=box.SIMPLE, padding=(0, 1, 0, 0), show_edge=False)
    for index, cell in enumerate(header):
        table.add_column(
            _text(cell),
            overflow="fold",
            justify="right" if index in range(len(header))[figures] else "left",
        )
    for row in rows:
        table.add_row(*map(_text, row))
    table.caption = " "
    return table
