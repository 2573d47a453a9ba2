"""Weights & Biases. Nothing leaves the machine unless `logger=wandb` is chosen, and no audio."""

import shlex
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import requests
import wandb

from audiotag.errors import UserError
from audiotag.runs.run_folder import RunFolder
from audiotag.tracking.wandb_results import log_results
from audiotag.utils.console import console
from audiotag.utils.files import write_text

PROBE_SECONDS = 5


@dataclass(frozen=True)
class WeightsAndBiases:
    project: str
    entity: str | None
    offline: bool
    group: str | None = None

    def has_logged(self, run: RunFolder) -> bool:
        return (run.path / ".wandb_done").exists()

    @contextmanager
    def open(
        self, run: RunFolder, config: Mapping[str, Any], sweep: str | None, swept: Mapping[str, str]
    ) -> Iterator[Callable[[], None]]:
        """One W&B run per job. Yields what to call after an epoch; all comes from saved files."""
        online = self._is_online()
        # An offline log cannot be appended to, so a new one with the same id starts from epoch 1.
        for earlier in _offline_logs([run]):
            shutil.rmtree(earlier)
        swept = {key.replace(".", "_"): value for key, value in swept.items()}
        with self._start(run, {**config, "swept": swept}, sweep, online) as experiment:
            logged = max(0, experiment.step - 1)

            def log_epochs() -> None:
                nonlocal logged
                for row in run.read_history()[logged:]:
                    logged += 1
                    known = {name: value for name, value in row.items() if value is not None}
                    experiment.log(known, step=logged, commit=True)

            log_epochs()
            yield log_epochs
            log_epochs()
            log_results(experiment, run)
        write_text(run.path / ".wandb_done", "")
        if sweep is None:
            self.print_sync_command([run])

    def _is_online(self) -> bool:
        """Without a network, as on many compute nodes, `wandb.init` would retry and then fail."""
        settings = wandb.setup().settings
        if self.offline or settings.mode != "online" or not wandb.login(prompt=False, verify=False):
            return False
        try:
            requests.head(settings.base_url, timeout=PROBE_SECONDS)
        except requests.RequestException:
            return False
        return True

    def _start(
        self, run: RunFolder, config: dict[str, Any], sweep: str | None, online: bool
    ) -> wandb.Run:
        id_file = run.path / ".wandb_id"
        if not id_file.exists():
            write_text(id_file, uuid.uuid4().hex[:16])
        try:
            return wandb.init(
                project=self.project,
                entity=self.entity,
                group=self.group or sweep,
                name=run.path.name,
                id=id_file.read_text(),
                dir=run.path,
                config=config,
                mode="online" if online else "offline",
                resume="allow" if online else None,
                settings=wandb.Settings(console="off", quiet=True, silent=not online),
            )
        except wandb.Error as error:
            raise UserError(
                f"logger=wandb cannot start: {error}\nAdd logger.offline=true to upload later."
            ) from None

    def print_sync_command(self, runs: Sequence[RunFolder]) -> None:
        logs = [log for log in _offline_logs(runs) if not any(log.glob("*.synced"))]
        if not logs:
            return
        output = logs[0].parents[2]
        pattern = "*/wandb/offline-run-*"
        # The short form, unless it would also upload runs of other sweeps.
        is_all = set(output.glob(pattern)) == set(logs)
        paths = f"{shlex.quote(str(output))}/{pattern}" if is_all else shlex.join(map(str, logs))
        console.print(f"W&B logged offline. To upload: wandb sync {paths}")


def _offline_logs(runs: Sequence[RunFolder]) -> list[Path]:
    return [log for run in runs for log in sorted(run.path.glob("wandb/offline-run-*"))]
