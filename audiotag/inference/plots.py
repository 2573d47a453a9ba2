"""A picture of a timeline."""

from typing import BinaryIO

import numpy as np

from audiotag.inference.timeline import Timeline
from audiotag.utils.figures import png_figure, printable

MAX_CLASSES = 20
MAX_COLUMNS = 900  # about a pixel each


def plot_timeline(timeline: Timeline, file: BinaryIO) -> None:
    """A row of scores for each class, or for the highest ones, with a bar under each event."""
    columns = np.sort(np.argsort(-timeline.scores.max(0), kind="stable")[:MAX_CLASSES])
    names = [timeline.task.classes[column] for column in columns]
    length = timeline.ends[-1]
    unit, size = (
        ("hours", 3600) if length > 7200 else ("minutes", 60) if length > 300 else ("seconds", 1)
    )
    # The highest of the clips that share a pixel, so that a brief event still shows.
    firsts = np.arange(0, len(timeline.starts), -(-len(timeline.starts) // MAX_COLUMNS))
    scores = np.maximum.reduceat(timeline.scores[:, columns], firsts)
    edges = np.append(timeline.starts[firsts], length) / size
    events = timeline.events

    with png_figure(file, 11, 1.5 + 0.4 * len(names)) as figure:
        axes = figure.subplots()
        for row, name in enumerate(names):
            mesh = axes.pcolormesh(
                edges, [row - 0.4, row + 0.25], scores[None, :, row], cmap="Blues", vmin=0, vmax=1
            )
            spans = [(e.start / size, (e.end - e.start) / size) for e in events if e.label == name]
            axes.broken_barh(spans, (row + 0.28, 0.12), color="#d55e00", linewidth=0.6)
        axes.set_yticks(range(len(names)), list(map(printable, names)))
        axes.set(xlim=(0, length / size), ylim=(len(names) - 0.5, -0.5), xlabel=unit)
        axes.set_title(printable(timeline.file), loc="left")
        axes.set_title("detected", loc="right", color="#d55e00")
        figure.colorbar(mesh, label="score", pad=0.01)
