"""A bar for the epoch in progress."""

from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer

from audiotag.utils.console import progress_bar


class EpochBar(Callback):
    def __init__(self) -> None:
        self.bar = progress_bar()
        self.task = self.bar.add_task("")

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        description = f"Epoch {trainer.current_epoch + 1}"
        self.bar.reset(self.task, total=trainer.num_training_batches, description=description)
        self.bar.start()

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.reset(self.task, total=trainer.num_val_batches[0], description="Validating")

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.reset(self.task, total=trainer.num_test_batches[0], description="Testing")
        self.bar.start()

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.bar.advance(self.task)

    on_validation_batch_end = on_test_batch_end = on_train_batch_end

    def on_train_end(self, *_: Any, **__: Any) -> None:
        self.bar.stop()

    on_test_end = on_exception = on_train_end
