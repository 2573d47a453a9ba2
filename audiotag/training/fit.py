"""Trains one stage with Lightning, from the last finished epoch if there is one."""

import logging
import signal
import warnings
from pathlib import Path
from typing import Any

from lightning_fabric.plugins import TorchCheckpointIO
from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import Trainer
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException

from audiotag.errors import UserError
from audiotag.inference.model_file import save_tensors
from audiotag.training.datamodule import StageDataModule
from audiotag.training.epochs import EpochRecord
from audiotag.training.module import StageModule
from audiotag.training.progress import EpochBar
from audiotag.training.settings import FIXED_TRAINER_ARGUMENTS


class _WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own writer goes through the temporary folder, which may be another disk."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        save_tensors(checkpoint, Path(path))


def fit(
    module: StageModule, data: StageDataModule, arguments: dict[str, Any], record: EpochRecord
) -> dict[str, Any]:
    """Leaves the best epoch's weights in the module, on its device, and returns its row."""
    checkpoint = record.run.checkpoint(module.stage)
    logging.getLogger("pytorch_lightning").setLevel(logging.WARNING)
    with warnings.catch_warnings():
        # Advice on Trainer and loader settings that are ours to choose, not the user's.
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", category=FutureWarning, module=r".*lightning.*")
        try:
            trainer = Trainer(
                **arguments,
                **FIXED_TRAINER_ARGUMENTS,
                callbacks=[EpochBar(), record],
                logger=False,
                plugins=[_WholeCheckpoints(), LightningEnvironment()],
            )
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise UserError(f"trainer: {error}") from None
        try:
            resume_from = checkpoint if checkpoint.exists() else None
            trainer.fit(module.train(), datamodule=data, ckpt_path=resume_from, weights_only=True)
        except SIGTERMException:  # which would exit with status 0
            raise SystemExit(128 + signal.SIGTERM) from None
        except SystemExit:  # how Lightning passes on Ctrl-C
            raise KeyboardInterrupt from None
    if not record.history:
        raise UserError("Training stopped within its first epoch. Raise trainer.max_steps.")
    record.write_history()
    module.load_state_dict(record.best_weights)
    module.to(trainer.strategy.root_device).eval()
    return record.history[record.best_epoch - 1]
