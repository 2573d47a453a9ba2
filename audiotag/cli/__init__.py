"""The `audiotag` command.

Each command imports the slow libraries inside its function, so that `--help` is quick.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import click

from audiotag.cli import (
    cache,
    check,
    combine,
    dashboard,
    evaluate,
    export,
    predict,
    prepare,
    report,
    status,
)
from audiotag.utils.processes import as_command


@click.group(
    commands=[
        cache.cache,
        check.check,
        combine.combine,
        dashboard.dashboard,
        evaluate.evaluate,
        export.export,
        predict.predict,
        prepare.prepare,
        report.report,
        status.status,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="To train, see: python -m audiotag.run --help",
)
def commands() -> None:
    """Audio tagging and acoustic scene classification."""


def run_command(arguments: Sequence[str]) -> None:
    """Used in place of click's own `main`, which would give Ctrl-C the exit status 1."""
    try:
        with commands.make_context("audiotag", list(arguments)) as context:
            commands.invoke(context)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.exceptions.Exit as stop:  # after --help
        sys.exit(stop.exit_code)


def main() -> None:
    sys.path.append(str(Path.cwd()))  # as `python -m` does, for the user's own modules
    with as_command():
        run_command(sys.argv[1:])
