"""A report as a CSV, LaTeX or HTML file."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from audiotag.errors import UserError
from audiotag.reports import layout
from audiotag.reports.page import render_page
from audiotag.reports.report import OUTSIDE_MARK, Report
from audiotag.reports.statistics import Interval
from audiotag.utils.tables import table_bytes

CSV_HEADER = [
    "table",
    "kind",
    "system",
    "baseline",
    "class",
    "value",
    "low",
    "high",
    "p",
    "remark",
    "parameters",
    "multiply_adds",
]
LATEX_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " ", "\r": " "}
    | {OUTSIDE_MARK: r"\dag{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}"}  # which would be read as part of a \\ before them
)


def renderer_for(path: Path) -> Callable[[Report], bytes]:
    renderers = {".html": _html, ".csv": _csv, ".tex": _latex}
    if path.suffix.lower() not in renderers:
        raise UserError(f"--output {path}: the name must end in .html, .csv or .tex.")
    return renderers[path.suffix.lower()]


def _html(report: Report) -> bytes:
    return render_page(report).encode(errors="surrogateescape")


def _csv(report: Report) -> bytes:
    rows = ([*row, *[""] * (len(CSV_HEADER) - len(row))] for row in _csv_rows(report))
    return table_bytes([CSV_HEADER, *rows])


def _csv_rows(report: Report) -> Iterator[Sequence[object]]:
    def figures(interval: Interval) -> list[float | None]:
        return [None if math.isnan(value) else value for value in interval]

    for section in report.sections:
        for row in section.rows:
            kind = "score" if row.system else "published"
            remark = f"folds x seeds: {row.extent}" if row.system else ""
            if not row.complete:
                remark += "; folds are missing"
            if row.outside_data:
                remark += f"; has outside data, from {', '.join(row.outside_data)}"
            cost = [row.cost.parameters, row.cost.multiply_adds] if row.cost else []
            for name, cell in zip([*section.classes, "mean"], row.cells, strict=True):
                yield [section.title, kind, row.name, "", name, *figures(cell), remark, *cost]
        for pair in section.comparisons:
            names = [section.title, "difference", pair.system, pair.baseline, "mean"]
            yield [*names, *figures(pair.difference), pair.remark]
        for kind, lines in (("warning", section.warnings), ("note", section.notes)):
            yield from ([section.title, kind, *[""] * 7, line] for line in lines)
    yield from (["", "note", *[""] * 7, line] for line in report.left_out)


def _latex(report: Report) -> bytes:
    tables = ["% Needs \\usepackage{booktabs,graphicx}\n"]
    for section in report.sections:
        sentences = [f"{layout.caption(section)}.", *section.warnings]
        sentences += [note for note in section.notes if note.startswith(OUTSIDE_MARK)]
        tables += [f"% {note.translate(LATEX_ESCAPES)}" for note in section.notes]
        tables.append(_latex_table(layout.score_grid(section), " ".join(sentences)))
        if section.comparisons:
            caption = f"{section.title}. {layout.comparison_caption(section)}."
            tables.append(_latex_table(layout.comparison_grid(section), caption))
    return "\n".join(tables).encode(errors="surrogateescape")


def _latex_table(grid: list[list[layout.Cell]], caption: str) -> str:
    def text(cell: layout.Cell) -> str:
        plain = cell.text.translate(LATEX_ESCAPES)
        if cell.best:
            return f"\\textbf{{{plain}}}"
        return f"\\textit{{{plain}}}" if cell.published else plain

    def lines(row: list[layout.Cell]) -> Iterator[str]:
        yield " & ".join(map(text, row)) + r" \\"
        if any(cell.below for cell in row):
            spans = (cell.below.replace("-", "--") for cell in row)
            yield " & ".join(span and rf"{{\scriptsize {span}}}" for span in spans) + r" \\"

    header, *rows = grid
    return "\n".join(
        [
            r"\begin{table*}",
            r"\centering",
            f"\\caption{{{caption.translate(LATEX_ESCAPES)}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            f"\\begin{{tabular}}{{l{'c' * (len(header) - 1)}}}",
            r"\toprule",
            *lines(header),
            r"\midrule",
            *(line for row in rows for line in lines(row)),
            r"\bottomrule",
            r"\end{tabular}}",
            "\\end{table*}\n",
        ]
    )
