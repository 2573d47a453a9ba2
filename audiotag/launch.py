"""Runs a function on each config that Hydra composes from a command line."""

import io
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig

from audiotag.config import CONF, as_user_errors, plain_config, quote_text
from audiotag.errors import UserError


def launch(job: Callable[[dict[str, Any]], None], arguments: Sequence[str]) -> None:
    """A job's mistake is printed at once; a sweep goes on, and ends with a failing status."""
    failures = []

    @hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")
    def run_job(config: DictConfig) -> None:
        running = HydraConfig.get()
        in_sweep = running.mode == RunMode.MULTIRUN
        overrides = " ".join(running.overrides.task)
        if in_sweep:
            print(f"\nJob {running.job.num + 1}: {overrides}", flush=True)
        try:
            with as_user_errors():
                job(plain_config(config, dict(running.runtime.choices)))
        except UserError as error:
            _print_error(error)
            failures.append((overrides, in_sweep))

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # class names, in any locale
    sys.argv[1:] = map(quote_text, arguments)
    os.environ["HYDRA_FULL_ERROR"] = "1"  # makes Hydra raise its errors and leave them to us
    try:
        with as_user_errors():
            run_job()
    except UserError as error:
        _print_error(error)
        sys.exit(1)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes the work.", file=sys.stderr)
        sys.exit(130)
    if swept := [overrides for overrides, in_sweep in failures if in_sweep]:
        _print_error(UserError("\n  ".join([f"{len(swept)} job(s) failed:", *swept])))
    if failures:
        sys.exit(1)


def _print_error(error: UserError) -> None:
    print(f"Error: {error}", file=sys.stderr, flush=True)
