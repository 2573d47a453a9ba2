"""A job's logger: any Lightning logger, or a tracker of ours, such as that for W&B."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from pytorch_lightning.loggers import Logger, WandbLogger

from audiotag.errors import UserError
from audiotag.instantiate import (
    Spec,
    build,
    build_with_parts,
    checked_arguments,
    is_given,
    locate,
    parameters_of,
    with_parts_built,
)
from audiotag.runs.identity import digest
from audiotag.runs.run_folder import RunFolder
from audiotag.utils.files import write_text


class Tracker(Protocol):
    """What a job and a sweep need to know of a logger."""

    def has_logged(self, run: RunFolder) -> bool: ...

    def open(
        self, run: RunFolder, config: Mapping[str, Any], sweep: str | None, swept: Mapping[str, str]
    ) -> AbstractContextManager[Callable[[], None]]:
        """Lasts as long as the job. Yields what to call after each epoch."""

    def print_sync_command(self, runs: Sequence[RunFolder]) -> None: ...


def build_tracker(spec: Spec) -> Tracker | None:
    if not is_given(spec):
        return None
    target = locate("logger", spec)
    if isinstance(target, type) and issubclass(target, Logger):
        # Only its keys are checked, as building one may already write files or log in.
        checked_arguments("logger", target, with_parts_built("logger", spec) | _folder_for(target))
        return LightningTracker(spec)
    if not hasattr(target, "has_logged"):
        raise UserError(f"logger._target_={spec['_target_']} is not a pytorch_lightning logger.")
    return build("logger", spec)


def _folder_for(cls: type) -> dict[str, str]:
    return {"save_dir": "."} if "save_dir" in parameters_of(cls) else {}


@dataclass(frozen=True)
class LightningTracker:
    """Each stage's Trainer gets a new logger, which writes into the run folder by default."""

    spec: Spec

    @contextmanager
    def logger(self, run: RunFolder) -> Iterator[Logger]:
        logger = build_with_parts("logger", self.spec, {"save_dir": str(run.path)})
        yield logger
        logger.finalize("success")
        if isinstance(logger, WandbLogger):  # or the next job would log into the same W&B run
            logger.experiment.finish()

    def has_logged(self, run: RunFolder) -> bool:
        return self._mark(run).exists()

    def _mark(self, run: RunFolder) -> Path:
        return run.path / f".logged-{digest(self.spec)[:8]}"

    @contextmanager
    def open(
        self, run: RunFolder, config: Mapping[str, Any], sweep: str | None, swept: Mapping[str, str]
    ) -> Iterator[Callable[[], None]]:
        has_trainer = not run.finished and config["recipe"]["solver"] == "gradient"
        yield lambda: None
        if not has_trainer:
            self._log_saved_results(run, config)
        write_text(self._mark(run), "")

    def _log_saved_results(self, run: RunFolder, config: Mapping[str, Any]) -> None:
        """For a run that was trained without this logger, or solved. A step is then an epoch."""
        with self.logger(run) as logger:
            logger.log_hyperparams({"config": dict(config)})
            history = run.read_history()
            for step, row in enumerate(history):
                known = {
                    re.sub("^(train|valid)_", r"\1/", k): v for k, v in row.items() if v is not None
                }
                logger.log_metrics(known, step)
            if (score := run.read_record().score) is not None:
                logger.log_metrics({"test/score": score}, len(history))

    def print_sync_command(self, runs: Sequence[RunFolder]) -> None:
        """Nothing is left to upload."""
