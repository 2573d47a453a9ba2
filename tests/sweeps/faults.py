"""A user's own augmentation that changes nothing, but can make a job hang, raise or die."""

import os
import signal
import time
from pathlib import Path

from torch import nn


class Fault(nn.Module):
    def __init__(self, kind: str):
        super().__init__()
        self.kind, self.steps = kind, 0

    def forward(self, patches):
        self.steps += 1
        if self.kind == "raise":
            raise ZeroDivisionError("a bug of the user's")
        if self.kind == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        while self.steps > 5 and Path("hold").exists():
            Path(f"holding-{os.getpid()}").touch()
            time.sleep(0.05)
        return patches
