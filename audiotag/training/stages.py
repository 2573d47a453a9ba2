"""A job's Trainer. It trains and tests each stage, from the last finished epoch if there is one."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from lightning_fabric.plugins import TorchCheckpointIO
from lightning_fabric.utilities.exceptions import MisconfigurationException
from lightning_fabric.utilities.warnings import PossibleUserWarning
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ProgressBar
from pytorch_lightning.loggers.logger import DummyLogger, Logger
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException

from audiotag.errors import UserError
from audiotag.inference.model_file import UNREADABLE, read_tensors, save_tensors
from audiotag.runs.run_folder import RunFolder
from audiotag.training.callbacks.configured import build_callbacks
from audiotag.training.callbacks.epoch_record import EpochRecord, Row
from audiotag.training.callbacks.malloc import KeepFreedMemory
from audiotag.training.callbacks.progress import EpochBar
from audiotag.training.cuda_graphs import users_layer
from audiotag.training.data.datamodule import AudioDataModule
from audiotag.training.distributed import Environment, Processes
from audiotag.training.loggers import LightningTracker, Tracker
from audiotag.training.outcome import StageOutcome
from audiotag.training.settings import FIXED_TRAINER_ARGUMENTS
from audiotag.training.solved_stage import solve_stage
from audiotag.utils.console import console
from audiotag.utils.processes import Terminated


def train_stages(
    data: AudioDataModule,
    run: RunFolder,
    after_epoch: Callable[[], None],
    tracker: Tracker | None = None,
    with_test: bool = True,
) -> Iterator[StageOutcome]:
    module, audio = data.module, data.audio
    history: list[Row] = []
    for number, stage in enumerate(module.stages, 1):
        if len(module.stages) > 1:
            console.print(f"Stage {number}: {stage.title}")
        module.start_stage(number)
        if number == 1 and module.settings.recipe.solver == "ridge":
            outcome, row = solve_stage(data, run)
            history = [row]
            if not run.checkpoint(2).exists():
                run.write_history(history)
            after_epoch()
            yield outcome
            continue
        record = EpochRecord(run, after_epoch, earlier=history)
        logging_to = tracker.logger(run) if isinstance(tracker, LightningTracker) else nullcontext()
        with _as_part_of_a_job(), logging_to as logger:
            trainer = _trainer(data, run, record, logger)
            checkpoint = run.checkpoint(number)
            resume_from = checkpoint if checkpoint.exists() else None
            trainer.fit(module, datamodule=data, ckpt_path=resume_from, weights_only=True)
            record.finish(trainer, module)
            module.to(trainer.strategy.root_device).eval()
            valid = module.calibrate(audio, Processes.of(trainer))
            if with_test and audio.split.test:
                trainer.test(module, datamodule=data, verbose=False)
                module.to(trainer.strategy.root_device)
        tested = module.window_scores if with_test and audio.split.test else []
        test = module.scored_clips(audio, "test", tested)
        history = history + record.history
        yield StageOutcome(record.best_epoch, valid, test)


def _trainer(
    data: AudioDataModule, run: RunFolder, record: EpochRecord, logger: Logger | None
) -> Trainer:
    module, settings = data.module, data.module.settings
    callbacks = build_callbacks(settings)
    if callbacks and logger is None:
        logger = DummyLogger()  # some refuse to run without one; history.csv gets their values
    has_bar = any(isinstance(callback, ProgressBar) for callback in callbacks)
    ours = [_OwnSigterm(), KeepFreedMemory(), *([] if has_bar else [EpochBar()])]
    arguments: dict[str, Any] = {"default_root_dir": run.path}
    arguments |= settings.trainer | FIXED_TRAINER_ARGUMENTS | {"enable_progress_bar": has_bar}
    if module.stage.epochs or module.stage_number > 1:
        arguments["max_epochs"] = module.stage.epochs or settings.recipe.stage2_epochs
    if module.stage.head:  # a head alone needs little memory
        arguments["accumulate_grad_batches"] = 1
    data.pieces_per_batch = arguments["accumulate_grad_batches"]
    if settings.processes > 1:
        # DDP must be told if some weights may take no part in a step, as a user's may not.
        may_skip_weights = bool(users_layer(module) or callbacks or len(module.stages) > 1)
        arguments["strategy"] = DDPStrategy(find_unused_parameters=may_skip_weights)
    try:
        return Trainer(
            **arguments,
            callbacks=[*ours, *callbacks, record],
            logger=logger or False,
            plugins=[_AtomicCheckpointIO(), Environment()],
        )
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise UserError(f"trainer: {error}") from None


@contextmanager
def _as_part_of_a_job() -> Iterator[None]:
    """Lightning says nothing about settings that are not the user's, and does not exit."""
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", PossibleUserWarning)
        warnings.filterwarnings("ignore", category=FutureWarning, module=r".*lightning.*")
        warnings.filterwarnings("ignore", "Grad strides do not match")
        try:
            yield
        except MisconfigurationException as error:  # such as from a callback's settings
            raise UserError(str(error)) from None
        except SIGTERMException:  # which would exit with status 0
            raise Terminated from None
        except SystemExit:  # how Lightning passes on Ctrl-C
            raise KeyboardInterrupt from None


class _AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own writer goes through the temporary folder, which may be another disk."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        save_tensors(checkpoint, Path(path))


class _OwnSigterm(Callback):
    """Lightning stops on SIGTERM, but a pre-empted Slurm job must stay alive to be requeued."""

    def __init__(self) -> None:
        self.handler = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, *_: Any, **__: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self.handler)

    on_test_start = on_train_start


def discard_damaged_checkpoints(run: RunFolder) -> None:
    """A later stage depends on the earlier ones, so it is discarded with them."""
    checkpoints = sorted(run.path.glob("stage*.ckpt"))
    for number, path in enumerate(checkpoints):
        try:
            read_tensors(path)
        except UNREADABLE:
            console.print(
                f"{path} is damaged, or a callback or scheduler has put more than tensors and "
                "plain values into it. Its stage starts again."
            )
            for lost in checkpoints[number:]:
                lost.unlink()
            return
