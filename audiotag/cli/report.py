"""`audiotag report`"""

from collections.abc import Sequence
from pathlib import Path

import click

from audiotag.cli import options


@click.command()
@click.argument("runs", nargs=-1, type=options.path)
@click.option(
    "--where",
    metavar="KEY=VALUE",
    multiple=True,
    help="Keep only these runs. KEY=A,B accepts either value. Repeatable.",
)
@click.option(
    "--baseline", metavar="KEY=VALUE", multiple=True, help="The system to compare with. Repeatable."
)
@click.option("--split", type=click.Choice(["test", "valid"]), default="test", show_default=True)
@click.option(
    "--metric",
    metavar="NAME",
    help="Rank and test by eer, accuracy, ap, auc, f1, precision or recall.",
)
@click.option("--pool-code", is_flag=True, help="Pool runs even if their code differs.")
@options.output("the report as .html, .csv or .tex too")
@options.overwrite
def report(
    runs: Sequence[Path],
    where: Sequence[str],
    baseline: Sequence[str],
    split: str,
    metric: str | None,
    pool_code: bool,
    output: Sequence[Path],
    overwrite: bool,
) -> None:
    """Pool folds and seeds, and say which system is better.

    Gives each system's scores with 95% intervals, and paired differences between systems.
    RUNS are folders of runs. Default: runs.
    """
    from audiotag.reports.files import renderer_for
    from audiotag.reports.report import make_report
    from audiotag.reports.terminal import print_report
    from audiotag.runs.output_guard import OutputGuard

    renderers = {path: renderer_for(path) for path in output}
    guard = OutputGuard("report", overwrite)
    guard.claim(output)
    made = make_report(runs or [Path("runs")], where, baseline, split, metric, pool_code)
    for path, render in renderers.items():
        with guard.open(path) as file:
            file.write(render(made))
    print_report(made)
    for path in output:
        print(f"Wrote {path}")
