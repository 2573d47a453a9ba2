"""How a process ends: on a user's mistake, on a signal, or when its parent dies."""

import atexit
import gc
import io
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from audiotag.errors import UserError, print_error


class Terminated(BaseException):
    """SIGTERM's counterpart to KeyboardInterrupt."""


def raise_on_sigterm() -> None:
    """Turns SIGTERM into an exception, so that locks are released and children are stopped."""

    def terminated(*_: Any) -> None:
        raise Terminated

    signal.signal(signal.SIGTERM, terminated)


def end_with_parent() -> None:
    """Ends this child process when its parent dies, even if the parent is killed by SIGKILL."""

    def watch(parent: Any) -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, args=[multiprocessing.parent_process()], daemon=True).start()


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which would print a page about its uncollected objects
        gc.freeze()


@contextmanager
def as_command(when_stopped: str | None = "") -> Iterator[None]:
    """Ends the process with a short message and a failing status on a mistake or a signal.

    `when_stopped` is printed after "Interrupted." on a signal. With None, nothing is printed.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # class names must print in any locale
    raise_on_sigterm()
    # The libraries create a million objects. Garbage collection would slow their import and exit.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    try:
        yield
    except UserError as error:
        print_error(error)
        sys.exit(1)
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        if error.errno is None:
            raise
        print_error(f"{error.filename}: {error.strerror}." if error.filename else error.strerror)
        sys.exit(1)
    except (KeyboardInterrupt, Terminated) as stop:
        if when_stopped is not None:
            print(f"\nInterrupted. {when_stopped}".rstrip(), file=sys.stderr)
        sys.exit(128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT))
