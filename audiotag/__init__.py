"""Audio tagging and acoustic scene classification."""

import importlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from audiotag.errors import UserError

if TYPE_CHECKING:
    from audiotag.inference.model import Model
    from audiotag.training.data.clip_datamodule import (
        ClipDataModule,
        Dcase2016Task4DataModule,
        Dcase2019Task1ADataModule,
    )
    from audiotag.training.data.datamodule import AudioDataModule
    from audiotag.training.job import Job
    from audiotag.training.module import TaggerModule

__all__ = [
    "ClipDataModule",
    "Dcase2016Task4DataModule",
    "Dcase2019Task1ADataModule",
    "Job",
    "TaggerModule",
    "UserError",
    "build",
    "load",
    "report",
]

# Everything is imported on first use, which keeps torch out of `audiotag --help`.
_CLASSES = {
    "ClipDataModule": "audiotag.training.data.clip_datamodule",
    "Dcase2016Task4DataModule": "audiotag.training.data.clip_datamodule",
    "Dcase2019Task1ADataModule": "audiotag.training.data.clip_datamodule",
    "Job": "audiotag.training.job",
    "TaggerModule": "audiotag.training.module",
}


def __getattr__(name: str) -> Any:
    if name not in _CLASSES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_CLASSES[name]), name)


def build(
    overrides: Sequence[str], config_dir: str | os.PathLike[str] | None = None
) -> tuple["TaggerModule", "AudioDataModule"]:
    """A LightningModule and a LightningDataModule, for a Trainer of your own.

    `overrides` are those of `python -m audiotag.run`, and `config_dir` is its `--config-dir`.
    """
    from audiotag.config import compose
    from audiotag.training.job import Job

    seed = os.environ.get("PL_GLOBAL_SEED")  # as set by Lightning's `seed_everything`
    if (
        seed
        and not isinstance(overrides, str)
        and not any(o.startswith("seed=") for o in overrides)
    ):
        overrides = [*overrides, f"seed={seed}"]
    return Job(compose(overrides, config_dir)).for_another_trainer()


def report(
    *folders: str | os.PathLike[str] | list[Any],
    metric: str | None = None,
    where: Sequence[str] = (),
    split: str = "test",
    pool_code: bool = False,
) -> list[dict[str, Any]]:
    """The rows of `audiotag report` as plain records, the best of each table first."""
    from audiotag.reports.records import as_records
    from audiotag.reports.report import make_report

    given = [one for item in folders for one in (item if isinstance(item, list) else [item])]
    paths = [Path(folder).expanduser() for folder in given or ["runs"]]
    where = [where] if isinstance(where, str) else where
    return as_records(make_report(paths, where, (), split, metric, pool_code))


def load(
    model: str | os.PathLike[str],
    *,
    trust: bool = False,
    precision: float | None = None,
    device: str = "cpu",
    weights: str | os.PathLike[str] | None = None,
) -> "Model":
    """Open a `model.pt`, or the one in a run folder.

    "audioset" is YAMNet, which is downloaded once unless `weights` is a copy of its file.

    A model with a network or front end from outside audiotag needs `trust=True`, because
    opening it imports and runs the code that it names. `precision` picks new thresholds from
    the run folder's validation scores.
    """
    from audiotag.inference.loading import load_model

    return load_model(model, trust, precision, device, weights)
