"""What `audiotag predict` prints and writes."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np

from audiotag.errors import UserError
from audiotag.inference.timeline import Timeline
from audiotag.runs.output_guard import OutputGuard
from audiotag.utils.console import console
from audiotag.utils.tables import table_bytes

ONE_FOR_EACH_RECORDING = (".txt", ".png")
LONGEST_NAME_BYTES = 180
MANY_CLASSES = 100

# Is sent each timeline and then None, and writes one output from them.
Writer = Generator[None, Timeline | None, None]


def clock(seconds: float) -> str:
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"


def print_labels(timeline: Timeline) -> None:
    if len(timeline.task.classes) > MANY_CLASSES and not timeline.task.one_label:
        console.out("\n".join(_lines_for_many_tags(timeline)))
        return
    scores = timeline.overall
    labels = ", ".join(f"{name} {scores[name]:.2f}" for name in timeline.labels)
    if timeline.is_unsure:
        labels += " (unsure)"
    nothing = "nothing detected (silent)" if timeline.is_silent.all() else "nothing detected"
    lines = [f"{timeline.file}: {labels or nothing}"]
    if timeline.ends[-1] > 2 * timeline.task.clip_seconds:
        lines += [
            f"  {clock(event.start)} - {clock(event.end)}  {event.label} {event.score:.2f}"
            for event in timeline.events
        ]
    console.out("\n".join(lines))


def _lines_for_many_tags(timeline: Timeline) -> Iterator[str]:
    """Only the highest few, and a line for each stretch in which one tag leads."""
    classes, thresholds = timeline.task.classes, timeline.thresholds

    def highest(scores: np.ndarray, most: int) -> str:
        ranked = np.argsort(-scores, kind="stable")
        detected = [column for column in ranked if scores[column] >= thresholds[classes[column]]]
        # Names may hold commas.
        text = "; ".join(f"{classes[c]} {scores[c]:.2f}" for c in detected[:most] or ranked[:3])
        if not detected:
            return f"nothing detected; nearest: {text}"
        return f"{text}; and {len(detected) - most} more" if len(detected) > most else text

    if timeline.is_silent.all():
        yield f"{timeline.file}: nothing detected (silent)"
        return
    yield f"{timeline.file}: {highest(timeline.pooled_without_silence, 6)}"
    active = timeline.active
    leaders = np.where(active.any(1), (timeline.scores * active).argmax(1), -1)
    bounds = [0, *np.flatnonzero(np.diff(leaders)) + 1, len(leaders)]
    for first, stop in pairwise(bounds) if len(leaders) > 2 else ():
        if leaders[first] >= 0:
            times = f"{clock(timeline.starts[first])} - {clock(timeline.ends[stop - 1])}"
            yield f"  {times}  {highest(timeline.scores[first:stop].max(0), 3)}"


def timeline_rows(timeline: Timeline) -> Iterator[list[object]]:
    for start, end, scores in zip(timeline.starts, timeline.ends, timeline.scores, strict=True):
        yield [timeline.file, round(float(start), 4), round(float(end), 4), *scores.tolist()]


def require_known_suffixes(outputs: Sequence[Path], embeddings: Path | None) -> None:
    for path in outputs:
        if path.suffix.lower() not in (".csv", *ONE_FOR_EACH_RECORDING):
            raise UserError(
                f"--output {path}: end the name in .csv, in .txt for Audacity's labels, or in .png."
            )
    if embeddings and embeddings.suffix.lower() != ".npz":
        raise UserError(f"--embeddings {embeddings}: the name must end in .npz.")


def paths_by_recording(
    output: Path, files: Sequence[Path], given: Sequence[Path]
) -> dict[str, Path]:
    """For a format that holds one recording. `given` are the files and folders that were typed."""
    if len(files) == 1:
        return {str(files[0]): output}
    base = os.path.commonpath([os.path.abspath(p if p.is_dir() else p.parent) for p in given])  # noqa: PTH100
    relative = {str(file): Path(os.path.relpath(file, base)) for file in files}
    names = {file: "-".join(path.with_suffix("").parts) for file, path in relative.items()}
    # Names that would be the same get their ending back, and then a digest of their path.
    for longer in (lambda path: "-".join(path.parts), _unique_name):
        counts = Counter(name.casefold() for name in names.values())
        for file, name in names.items():
            if counts[name.casefold()] > 1 or len(os.fsencode(name)) > LONGEST_NAME_BYTES:
                names[file] = longer(relative[file])
    return {file: output.with_stem(f"{output.stem}-{name}") for file, name in names.items()}


def _unique_name(path: Path) -> str:
    return f"{path.stem[:40]}-{hashlib.sha256(os.fsencode(path)).hexdigest()[:8]}"


def write_scores(guard: OutputGuard, path: Path, classes: Sequence[str], over_time: bool) -> Writer:
    """The rows so far can be read in NAME.partial."""
    timeline = yield
    with guard.open(path, f"{path.name}.partial") as file:
        file.write(table_bytes([["file", *(["start", "end"] if over_time else []), *classes]]))
        while timeline:
            overall = [[timeline.file, *timeline.overall.values()]]
            file.write(table_bytes(timeline_rows(timeline) if over_time else overall))
            file.flush()
            timeline = yield


def write_one_recording(guard: OutputGuard, path: Path, timeline: Timeline) -> None:
    write: Callable[[Timeline, BinaryIO], None] = _write_audacity
    if path.suffix.lower() == ".png":
        from audiotag.inference.plots import plot_timeline as write
    with guard.open(path, f".{path.name}.partial") as file:
        write(timeline, file)


def _write_audacity(timeline: Timeline, file: BinaryIO) -> None:
    for event in timeline.events:
        label = re.sub(r"[\t\r\n]", " ", event.label)
        file.write(
            f"{event.start:.6f}\t{event.end:.6f}\t{label}\n".encode(errors="surrogateescape")
        )


def write_embeddings(guard: OutputGuard, path: Path, over_time: bool) -> Writer:
    """A row for each clip, or else each recording's mean."""
    files: list[str] = []
    embeddings, starts, ends = [], [], []
    while timeline := (yield):
        rows = timeline.embeddings if over_time else timeline.embeddings.mean(0, keepdims=True)
        files += [timeline.file] * len(rows)
        embeddings.append(rows)
        starts.append(timeline.starts)
        ends.append(timeline.ends)
    arrays = {"files": np.array(files), "embeddings": np.concatenate(embeddings)}
    if over_time:
        arrays |= {"starts": np.concatenate(starts), "ends": np.concatenate(ends)}
    with guard.open(path, f".{path.name}.partial") as file:
        np.savez(file, allow_pickle=False, **arrays)
