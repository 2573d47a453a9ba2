"""What `audiotag predict` prints and writes."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from audiotag.console import console
from audiotag.errors import UserError
from audiotag.files import write_bytes, write_text
from audiotag.inference.timeline import Timeline
from audiotag.results.tables import write_table

Writer = Callable[[Sequence[Timeline], Path], None]


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def print_labels(timeline: Timeline) -> None:
    scores = timeline.overall
    labels = ", ".join(f"{name} {scores[name]:.2f}" for name in timeline.labels)
    lines = [f"{timeline.file}: {labels or 'nothing detected'}"]
    if timeline.ends[-1] > 2 * timeline.task.clip_seconds:
        lines += [
            f"  {clock(event.start)} - {clock(event.end)}  {event.label} {event.score:.2f}"
            for event in timeline.events
        ]
    console.out("\n".join(lines))


def timeline_rows(timeline: Timeline) -> Iterator[list[object]]:
    for start, end, scores in zip(timeline.starts, timeline.ends, timeline.scores, strict=True):
        yield [timeline.file, round(float(start), 4), round(float(end), 4), *scores.tolist()]


def writer_for(path: Path, classes: Sequence[str], over_time: bool) -> Writer:
    def table(timelines: Sequence[Timeline], path: Path) -> None:
        if over_time:
            rows = (row for timeline in timelines for row in timeline_rows(timeline))
            write_table(path, ["file", "start", "end", *classes], rows)
        else:
            write_table(
                path, ["file", *classes], ([t.file, *t.overall.values()] for t in timelines)
            )

    writers = {".csv": table, ".txt": _each(_write_audacity), ".png": _each(_write_plot)}
    if path.suffix.lower() not in writers:
        raise UserError(
            f"--output {path}: end the name in .csv, in .txt for Audacity's labels, or in .png."
        )
    return writers[path.suffix.lower()]


def _each(write: Callable[[Timeline, Path], None]) -> Writer:
    """For a format that holds one recording. With several, each file gets that one's name too."""

    def write_all(timelines: Sequence[Timeline], path: Path) -> None:
        names: set[str] = set()
        for number, timeline in enumerate(timelines, 1):
            name = f"{path.stem}-{Path(timeline.file).stem}" if len(timelines) > 1 else path.stem
            while name.casefold() in names:
                name += f"-{number}"
            names.add(name.casefold())
            write(timeline, path.with_name(name + path.suffix))

    return write_all


def _write_audacity(timeline: Timeline, path: Path) -> None:
    lines = (
        "\t".join([f"{event.start:.6f}", f"{event.end:.6f}", re.sub(r"[\t\r\n]", " ", event.label)])
        for event in timeline.events
    )
    write_text(path, "".join(f"{line}\n" for line in lines))


def _write_plot(timeline: Timeline, path: Path) -> None:
    from audiotag.inference.plots import plot_timeline

    plot_timeline(timeline, path)


def write_embeddings(timelines: Sequence[Timeline], path: Path, over_time: bool) -> None:
    """A row for each clip, or else each recording's mean."""
    arrays = {
        "files": np.array([t.file for t in timelines for _ in (t.starts if over_time else [0])]),
        "embeddings": np.concatenate(
            [t.embeddings if over_time else t.embeddings.mean(0, keepdims=True) for t in timelines]
        ),
    }
    if over_time:
        arrays["starts"] = np.concatenate([timeline.starts for timeline in timelines])
        arrays["ends"] = np.concatenate([timeline.ends for timeline in timelines])
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_bytes(path, buffer.getvalue())
