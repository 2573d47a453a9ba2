"""Times every command and the Python API, on an input of the usual size and on ten times that."""

import itertools
import os
import statistics
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile

import audiotag
from audiotag.corpora.chime_home import ChimeHome
from experiments.simulated_runs import SimulatedCorpus
from experiments.timing import AUDIOTAG, TRAIN, Cost, run

RATE, SECONDS, CLASSES = 22_050, 5, 50
# Training is cut to one step, so that all else shows.
ONE_STEP = ["trainer.max_epochs=1", "trainer.limit_train_batches=1", "trainer.accelerator=cpu"]
SMALL_JOB = ["data=demo_home", "data.segments=6", "model.score_hop=100", *ONE_STEP]


def show(title: str, cost: Cost) -> None:
    print(f"  {title:<44}{cost.seconds:8.2f} s{cost.megabytes:7.0f} MB", flush=True)


def write_noise(path: Path, seconds: int, seed: int = 0) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(seed)
    with soundfile.SoundFile(path, "w", RATE, 1) as file:
        for _ in range(seconds // SECONDS):
            file.write(rng.integers(-999, 999, SECONDS * RATE, np.int16))
    return path


def time_a_folder(folder: Path, files: int) -> Path:
    """Gives a run folder."""
    data, runs = folder / f"data{files}", folder / f"runs{files}"
    for number in range(files):
        write_noise(data / f"class{number % CLASSES}/{number}.wav", SECONDS, number)
    print(f"\n{files:,} files of {SECONDS} s")
    train = (
        *TRAIN,
        "+experiment=recommended",
        "data=folder",
        f"data.root={data}",
        f"output={runs}",
    )
    show("check", run(*AUDIOTAG, "check", data))
    show("one training step and the test: first run", run(*train, *ONE_STEP))
    model = next(runs.glob("*/model.pt")).parent
    show("another seed", run(*train, *ONE_STEP, "seed=1"))
    show("a finished run again", run(*train, *ONE_STEP))
    show("predict", run(*AUDIOTAG, "predict", model, data, "--output", folder / "scores.csv"))
    return model


def time_a_table(folder: Path, rows: int) -> None:
    """With a class for every 100 rows, so that anything of rows times classes shows."""
    table, classes, per_file = folder / f"table{rows}/clips.csv", rows // 100, 10 * SECONDS
    for number in range(rows // per_file):
        write_noise(table.parent / f"{number}.wav", SECONDS, number)
    labels = np.random.default_rng(0).permutation(rows) % classes
    lines = (
        f"{row // per_file}.wav,{row % per_file / 10},{(row % per_file + 1) / 10},class{label}\n"
        for row, label in enumerate(labels)
    )
    table.write_text("file,start,end,label\n" + "".join(lines))
    print(f"\n{rows:,} rows of 0.1 s in {classes:,} classes")
    show("check", run(*AUDIOTAG, "check", table))
    data = ("data=manifest", f"data.path={table}", "data.clip_seconds=0.4", "model.channels=4")
    train = (*TRAIN, "+experiment=recommended", *data, f"output={table.parent}/runs", *ONE_STEP)
    show("one training step and the test", run(*train))


def time_a_model(folder: Path, model: Path) -> None:
    print("\nThe recommended model")
    short, exported = write_noise(folder / "short.wav", SECONDS), folder / "model.onnx"
    quick: dict[str, tuple[str | Path, ...]] = {
        "audiotag --help": (*AUDIOTAG, "--help"),
        "import torch, for scale": (sys.executable, "-c", "import torch"),
        "predict, one file": (*AUDIOTAG, "predict", model, short),
    }
    for title, command in quick.items():
        show(title, statistics.median_low(run(*command) for _ in range(5)))
    for hours in (1, 10):
        long = write_noise(folder / "long.wav", 3600 * hours)
        options = ("--timeline", "--output", folder / "scores.csv")
        show(f"predict --timeline, {hours} h", run(*AUDIOTAG, "predict", model, long, *options))
    show("export", run(*AUDIOTAG, "export", model, exported))

    tagger, session = audiotag.load(model), onnxruntime.InferenceSession(exported)
    for count in (1, 10):
        clips = np.random.default_rng(0).normal(0, 0.1, (count, 1, SECONDS * RATE)).astype("f4")
        for title, work in {
            "Tagger.predict": partial(tagger.predict, clips.flatten()),
            "onnxruntime": partial(session.run, None, {"clips": clips}),
        }.items():
            seconds = statistics.median(timeit.repeat(work, number=1, repeat=100))
            print(f"  {f'{title}, {count} clip(s)':<44}{1000 * seconds:8.2f} ms")


def time_sweeps(folder: Path) -> None:
    print("\nSweeps of jobs that train one step")
    run(*AUDIOTAG, "prepare", *SMALL_JOB)
    for jobs in (3, 30):
        sweep = (*TRAIN, "-m", *SMALL_JOB, f"seed=range({jobs})", f"output={folder}/sweep{jobs}")
        show(f"{jobs} jobs", run(*sweep))
        show(f"{jobs} finished jobs again", run(*sweep))


def time_reports(folder: Path) -> None:
    print("\nReports on simulated runs of CHiME-Home's size")
    corpus = SimulatedCorpus.draw(ChimeHome.task, groups=60, per_group=33)
    jobs = itertools.product(range(10), ("spec", "raw", "mfb"), ("none", "imd"), range(5))
    for count, (seed, features, spatial, fold) in enumerate(jobs, 1):
        corpus.write_run(folder, [f"features={features}", f"spatial={spatial}"], fold, seed)
        if count in (30, 300):
            page = ("--output", folder / "report.html")
            show(f"{count} runs, with HTML", run(*AUDIOTAG, "report", folder, *page))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["AUDIOTAG_CACHE"] = str(folder / "cache")
        time_a_folder(folder, 1_000)
        time_a_model(folder, time_a_folder(folder, 10_000))
        time_a_table(folder, 20_000)
        time_a_table(folder, 200_000)
        time_sweeps(folder)
        time_reports(folder / "simulated")


if __name__ == "__main__":
    main()
