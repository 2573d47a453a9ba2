"""Arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def path(text: str) -> Path:
    """Expands `~`, which a shell does not do in `--output=~/scores.csv`."""
    return Path(text).expanduser()


def combined(*decorators: Decorator) -> Decorator:
    """Several options as one decorator. `--help` lists them in this order."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def output(formats: str) -> Decorator:
    return click.option(
        "--output", metavar="FILE", type=path, multiple=True, help=f"Write {formats}. Repeatable."
    )


def column(name: str) -> Decorator:
    return click.option(f"--{name}", metavar="COLUMN", help=f"The table's {name} column.")


overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace a file that this command did not write."
)

device = click.option(
    "--device", default="auto", help="cpu, cuda or cuda:N. Default: a GPU if there is one."
)

precision = click.option(
    "--precision",
    metavar="P",
    type=float,
    help="Use thresholds that reach this precision on the validation clips, such as 0.9.",
)

trust = click.option("--trust", is_flag=True, help="Let the model import the code that it names.")

weights = click.option(
    "--weights", metavar="FILE", type=path, help="For the model audioset: a copy of YAMNet's file."
)

model = combined(click.argument("model", type=path), precision, trust, weights)

# Each of these options sets the key of `data` that has the same name.
data = combined(
    click.argument("data", metavar="DIR_OR_TABLE", type=path),
    *map(column, ["file", "label", "start", "end", "duration"]),
    click.option(
        "--root", metavar="DIR", help="Where the table's paths start. Default: the table's folder."
    ),
    click.option("--separator", metavar="MARK", help="What separates the labels in a cell."),
    click.option("--encoding", metavar="NAME", help="The table's text encoding, such as cp1251."),
    click.option(
        "--layout", metavar="A/B", help="What each level of folders means, such as split/class."
    ),
    click.option("--ignore", metavar="A,B", help="Columns or folders to leave out."),
    click.option(
        "--background",
        metavar="LABEL",
        help="The label of clips with no sound of interest. Default: background.",
    ),
)
