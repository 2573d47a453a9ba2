"""glibc hands each large tensor back to the system, which must clear it again for the next step."""

import ctypes
import platform
from typing import Any

from pytorch_lightning import Callback, Trainer

# mallopt(3). A trim threshold of -1 means never.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -3, -4
KEEPING = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: -1}
# Where glibc's own adjustment ends up in a process that frees large blocks.
USUAL = {M_MMAP_MAX: 65_536, M_MMAP_THRESHOLD: 32 << 20, M_TRIM_THRESHOLD: 64 << 20}


class KeepFreedMemory(Callback):
    """Only between training steps. In scoring, small results would pin ever more of the heap."""

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, index: int) -> None:
        if index == 0:
            _tune(KEEPING, trainer)

    def on_validation_start(self, trainer: Trainer, *_: Any) -> None:
        _tune(USUAL, trainer)

    def on_train_end(self, trainer: Trainer, *_: Any) -> None:
        _tune(USUAL, trainer)

    def on_exception(self, trainer: Trainer, *_: Any) -> None:
        _tune(USUAL, trainer)


def _tune(settings: dict[int, int], trainer: Trainer) -> None:
    if platform.libc_ver()[0] == "glibc" and trainer.strategy.root_device.type == "cpu":
        for key, value in settings.items():
            ctypes.CDLL(None).mallopt(key, value)
