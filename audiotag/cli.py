"""The `audiotag` command. Each subcommand imports what it needs, so `--help` is instant."""

import argparse
import sys
from pathlib import Path
from typing import Any


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="audiotag",
        description="Audio tagging and acoustic scene classification.",
        epilog="To train, see: python -m audiotag.run --help",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    prepare = commands.add_parser(
        "prepare",
        help="download and decode a corpus ahead of training",
        description="Download and decode every fold of a corpus. Takes the same arguments as "
        "python -m audiotag.run, such as +experiment=mfb_imd data.root=DIR.",
        usage="audiotag prepare [OVERRIDE ...]",
    )
    prepare.set_defaults(command=_prepare)
    arguments, overrides = parser.parse_known_args()
    arguments.command(overrides)


def _prepare(overrides: list[str]) -> None:
    from audiotag.launch import launch

    def prepare_job(config: dict[str, Any]) -> None:
        from audiotag.training.job import Job

        job = Job(config)
        print(f"{job.prepare()} clips are ready in {job.data.store.folder}")

    sys.path.append(str(Path.cwd()))  # as `python -m` does, for the user's own modules
    launch(prepare_job, overrides)
