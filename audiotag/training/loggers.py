"""Weights & Biases. Nothing leaves the machine unless `logger=wandb` is chosen."""

import shlex
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import wandb
from pytorch_lightning.loggers import WandbLogger

from audiotag.console import console
from audiotag.errors import UserError
from audiotag.files import write_text
from audiotag.results.run_folder import RunFolder


@dataclass(frozen=True)
class WeightsAndBiases:
    project: str
    entity: str | None
    offline: bool

    @contextmanager
    def open(self, run: RunFolder, config: Mapping[str, Any]) -> Iterator[WandbLogger]:
        """One W&B run per job, finished on the way out so that a sweep's jobs do not merge."""
        id_file = run.path / ".wandb_id"
        if not id_file.exists():
            write_text(id_file, uuid.uuid4().hex[:16])
        try:
            online = (
                not self.offline
                and wandb.setup().settings.mode == "online"
                and wandb.login(prompt=False, verify=False)
            )
            experiment = wandb.init(
                project=self.project,
                entity=self.entity,
                name=run.path.name,
                id=id_file.read_text(),
                dir=run.path,
                config=dict(config),
                mode="online" if online else "offline",
                resume="allow" if online else None,
                settings=wandb.Settings(console="off", quiet=True, silent=not online),
            )
        except wandb.Error as error:
            raise UserError(
                f"logger=wandb cannot start: {error}\nAdd logger.offline=true to upload later."
            ) from None
        with experiment:
            yield WandbLogger(experiment=experiment)
            metrics = run.read_metrics()
            experiment.summary.update(
                {"score": metrics["score"], "map": metrics["ap"]["score"]}
                | {"auc": metrics["auc"]["score"], metrics["metric"]: metrics["per_class"]}
            )
        if not online:
            folder = shlex.quote(str(run.path / "wandb"))
            console.print(f"W&B logged offline. To upload: wandb sync {folder}/offline-run-*")
