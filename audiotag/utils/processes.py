"""Ending processes: ours on SIGTERM, and those that we start along with us."""

import multiprocessing
import os
import signal
import threading
from typing import Any


class Terminated(BaseException):
    """SIGTERM's counterpart to KeyboardInterrupt."""


def raise_on_sigterm() -> None:
    """So that locks are given back and children are stopped on the way out."""

    def terminated(*_: Any) -> None:
        raise Terminated

    signal.signal(signal.SIGTERM, terminated)


def end_with_parent() -> None:
    """Call in a child: a parent that is killed outright cannot stop it."""

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()
