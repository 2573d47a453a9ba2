"""The terminal: messages and progress bars. File and class names are never read as markup."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from rich import progress
from rich.console import Console
from rich.table import Table

console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def progress_bar(*columns: progress.ProgressColumn) -> progress.Progress:
    """A bar that disappears when done, and is not written to log files."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        *(columns or [progress.MofNCompleteColumn()]),
        progress.TimeRemainingColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
        refresh_per_second=4,
    )


def track[Item](
    items: Iterable[Item], description: str, total: int | None = None
) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def map_in_threads[Item, Result](
    work: Callable[[Item], Result],
    items: Sequence[Item],
    description: str,
    stop: threading.Event | None = None,
) -> dict[Item, Result]:
    """On Ctrl-C, waits only for the items in progress, and sets `stop` so they can end early."""
    pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
    try:
        return dict(zip(items, track(pool.map(work, items), description, len(items)), strict=True))
    finally:
        if stop:
            stop.set()
        pool.shutdown(cancel_futures=True)


def print_whole(table: Table) -> None:
    """Prints at full width. In a narrow terminal the lines wrap, and no number is cut off."""
    table.width = console.measure(table, options=console.options.update(max_width=9999)).maximum
    console.print(table, crop=False, soft_wrap=False)
