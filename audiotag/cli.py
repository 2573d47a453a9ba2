"""The `audiotag` command. Each subcommand imports what it needs, so `--help` is instant."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from audiotag import commands
from audiotag.launch import as_command


def main() -> None:
    parser = _parser()
    options, overrides = parser.parse_known_args()
    arguments = vars(options)
    command = arguments.pop("command")
    if command is commands.prepare:
        arguments["overrides"] = overrides
    elif overrides:
        parser.error(f"unrecognized arguments: {' '.join(overrides)}")
    sys.path.append(str(Path.cwd()))  # as `python -m` does, for the user's own modules
    with as_command():
        command(**arguments)


def _path(text: str) -> Path:
    return Path(text).expanduser()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="audiotag",
        description="Audio tagging and acoustic scene classification.",
        epilog="To train, see: python -m audiotag.run --help",
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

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

    argument = add(commands.status)
    argument("runs", metavar="RUNS", type=_path, nargs="?", default="runs", help="default: runs")

    argument = add(commands.report)
    argument("runs", metavar="RUNS", type=_path, nargs="*", help="folders of runs; default: runs")
    argument("--where", **pairs, help="keep only these runs; KEY=A,B for either; repeatable")
    argument("--baseline", **pairs, help="the system to beat; repeatable")
    argument("--split", choices=["test", "valid"], default="test", help="default: test")
    argument(
        "--output",
        metavar="FILE",
        type=_path,
        action="append",
        default=[],
        help="also write a .html, .csv or .tex file; repeatable",
    )

    argument = add(commands.dashboard)
    argument("--project", default="audiotag", help="default: audiotag")
    argument("--entity", help="default: your account's")
    argument("--sweep", metavar="NAME", help="show only this sweep, such as sweep-1a2b3c")
    argument("--by", metavar="KEY", nargs="+", help="keys to compare; default: features spatial")
    return parser
