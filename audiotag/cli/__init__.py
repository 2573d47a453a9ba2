"""The `audiotag` command. Each subcommand imports what it needs, so `--help` is instant."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from audiotag.cli import commands
from audiotag.sweeps.request import as_command


def main() -> None:
    options, overrides = parser().parse_known_args()
    arguments = vars(options)
    command = arguments.pop("command")
    if command is commands.prepare:
        arguments["overrides"] = overrides
    elif overrides:
        parser().error(f"unrecognized arguments: {' '.join(overrides)}")
    sys.path.append(str(Path.cwd()))  # as `python -m` does, for the user's own modules
    with as_command():
        command(**arguments)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="audiotag",
        description="Audio tagging and acoustic scene classification.",
        epilog="To train, see: python -m audiotag.run --help",
    )
    subparsers = whole.add_subparsers(required=True, metavar="COMMAND")

    def add(command: Callable[..., None], **settings: Any) -> Callable[..., Any]:
        """The function's docstring is its help. Returns the way to add an argument."""
        text = command.__doc__ or ""
        subparser = subparsers.add_parser(
            command.__name__, help=text.partition("\n")[0], description=text, **settings
        )
        subparser.set_defaults(command=command)
        return subparser.add_argument

    pairs: dict[str, Any] = {"metavar": "KEY=VALUE", "action": "append", "default": []}
    add(commands.prepare, usage="audiotag prepare [OVERRIDE ...]")

    files: dict[str, Any] = {"metavar": "FILE", "type": _path, "action": "append", "default": []}

    def add_writing(command: Callable[..., None]) -> Callable[..., Any]:
        argument = add(command)
        argument("--overwrite", action="store_true", help="replace a file that it did not write")
        return argument

    argument = add(commands.cache)
    argument("--prune", action="store_true", help="delete what no job can use again")

    argument = add_writing(commands.check)
    _data_arguments(argument, splits=True)
    argument(
        "--plot",
        metavar="FILE.png",
        type=_path,
        nargs="?",
        const=Path("features.png"),
        help="draw a clip's features; default: features.png",
    )
    argument("--sr", metavar="HZ", type=int, help="the rate to train at; default: follows the data")
    argument("--clip", metavar="FILE", help="the recording to draw")

    argument = add(commands.status)
    argument("runs", metavar="RUNS", type=_path, nargs="?", default="runs", help="default: runs")

    argument = add_writing(commands.report)
    argument("runs", metavar="RUNS", type=_path, nargs="*", help="folders of runs; default: runs")
    argument("--where", **pairs, help="keep only these runs; KEY=A,B for either; repeatable")
    argument("--baseline", **pairs, help="the system to beat; repeatable")
    argument("--split", choices=["test", "valid"], default="test", help="default: test")
    argument("--output", **files, help="also write a .html, .csv or .tex file; repeatable")

    argument = add(commands.dashboard)
    argument("--project", default="audiotag", help="default: audiotag")
    argument("--entity", help="default: your account's")
    argument("--sweep", metavar="NAME", help="show only this sweep, such as sweep-1a2b3c")
    argument("--by", metavar="KEY", nargs="+", help="keys to compare; default: features spatial")

    argument = add_writing(commands.predict)
    _model_arguments(argument, runs_it=True)
    argument("paths", metavar="PATH", type=_path, nargs="+", help="audio files or folders")
    argument("--timeline", action="store_true", help="give the scores of each clip of a file")
    argument("--output", **files, help="scores as .csv, Audacity labels as .txt, a plot as .png")
    argument("--embeddings", metavar="FILE.npz", type=_path, help="also write embeddings")

    argument = add_writing(commands.evaluate)
    _model_arguments(argument, runs_it=True)
    _data_arguments(argument, splits=False)
    argument("--part", metavar="NAME", help="score only this part of your split, such as test")
    argument("--output", **files, help="also write scores as .csv, or metrics as .json")

    argument = add_writing(commands.export)
    _model_arguments(argument, runs_it=False)
    argument("file", metavar="FILE.onnx", type=_path)
    return whole


def _model_arguments(argument: Callable[..., Any], runs_it: bool) -> None:
    argument("model", metavar="MODEL", type=_path, help="a run folder, or its model.pt")
    argument(
        "--precision",
        metavar="P",
        type=float,
        help="use thresholds that reach this precision on validation, such as 0.9",
    )
    argument("--trust", action="store_true", help="let the model import code that it names")
    if runs_it:
        argument("--device", default="auto", help="cpu, cuda or cuda:N; default: a GPU if any")


def _data_arguments(argument: Callable[..., Any], splits: bool) -> None:
    argument("data", metavar="DIR_OR_TABLE", type=_path, help="a folder per class, or a table")
    for column in (
        "file",
        "label",
        "start",
        "end",
        "duration",
        *(["group", "fold"] if splits else []),
    ):
        argument(f"--{column}", metavar="COLUMN", help=f"the table's {column} column")
    argument("--root", metavar="DIR", help="where the table's paths start; default: beside it")
    argument("--separator", metavar="MARK", help="what separates the labels in a cell")
    argument("--encoding", metavar="NAME", help="of the table's text, such as cp1251")
    argument("--layout", metavar="A/B", help="what each level of folders is, such as split/class")
    argument("--ignore", metavar="A,B", help="columns or folders that do not matter")
    argument(
        "--background", metavar="LABEL", help="marks no sound of interest; default: background"
    )
    if splits:
        for part, purpose in (("train", "training"), ("valid", "validation"), ("test", "the test")):
            argument(f"--{part}", metavar="A,B", help=f"the parts of your split for {purpose}")
        argument(
            "--relatives", choices=["true", "false"], help="keep files that share audio together"
        )
        argument("--task", choices=["tags", "scenes"], help="default: follows from the labels")
