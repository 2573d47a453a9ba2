"""Trains one stage with Lightning, from the last finished epoch if there is one."""

import logging
import signal
import threading
import warnings
from pathlib import Path
from typing import Any

from lightning_fabric.plugins import TorchCheckpointIO
from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException

from audiotag.errors import UserError
from audiotag.inference.model_file import UNREADABLE, read_tensors, save_tensors
from audiotag.runs.run_folder import RunFolder
from audiotag.training import distributed as peers
from audiotag.training.callbacks.ema import RecentAverage
from audiotag.training.callbacks.epoch_record import EpochRecord
from audiotag.training.callbacks.malloc import KeepFreedMemory
from audiotag.training.callbacks.progress import EpochBar
from audiotag.training.data.datamodule import StageDataModule
from audiotag.training.module import StageModule
from audiotag.training.settings import FIXED_TRAINER_ARGUMENTS
from audiotag.utils.console import console
from audiotag.utils.processes import Terminated


class _WholeCheckpoints(TorchCheckpointIO):
    """Lightning's own writer goes through the temporary folder, which may be another disk."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        save_tensors(checkpoint, Path(path))


class _OwnSigterm(Callback):
    """Lightning stops on SIGTERM, where a pre-empted Slurm job must stay to be requeued."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: Any, **__: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)


def discard_damaged_checkpoints(run: RunFolder) -> None:
    """A later stage rests on the earlier ones, so it goes with them."""
    checkpoints = sorted(run.path.glob("stage*.ckpt"))
    for number, path in enumerate(checkpoints):
        try:
            read_tensors(path)
        except UNREADABLE:
            console.print(f"{path} is damaged, so its stage starts again.")
            for lost in checkpoints[number:]:
                lost.unlink()
            return


def fit(
    module: StageModule, data: StageDataModule, arguments: dict[str, Any], record: EpochRecord
) -> dict[str, Any]:
    """Leaves the best epoch's weights in the module, on its device, and returns its row."""
    checkpoint = record.run.checkpoint(module.stage)
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    averaging = [RecentAverage()] if module.recipe.average else []
    with warnings.catch_warnings():
        # Advice on Trainer and loader settings that are ours to choose, not the user's.
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", category=FutureWarning, module=r".*lightning.*")
        warnings.filterwarnings("ignore", "Grad strides do not match")
        strategy = (
            DDPStrategy(find_unused_parameters=module.has_idle_weights)
            if peers.count() > 1
            else "auto"
        )
        try:
            trainer = Trainer(
                **arguments,
                **FIXED_TRAINER_ARGUMENTS,
                strategy=strategy,
                callbacks=[_OwnSigterm(), KeepFreedMemory(), EpochBar(), *averaging, record],
                logger=False,
                plugins=[_WholeCheckpoints(), peers.Environment()],
            )
        except (MisconfigurationException, ValueError, TypeError) as error:
            raise UserError(f"trainer: {error}") from None
        try:
            resume_from = checkpoint if checkpoint.exists() else None
            trainer.fit(module.train(), datamodule=data, ckpt_path=resume_from, weights_only=True)
        except SIGTERMException:  # which would exit with status 0
            raise Terminated from None
        except SystemExit:  # how Lightning passes on Ctrl-C
            raise KeyboardInterrupt from None
    if not record.history:
        raise UserError("Training stopped within its first epoch. Raise trainer.max_steps.")
    record.write_history(module.stage)
    module.load_state_dict(record.best_weights)
    module.to(trainer.strategy.root_device).eval()
    return record.history[record.best_epoch - 1]
