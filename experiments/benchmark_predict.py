"""Start-up time, speed and memory of `audiotag predict`, with an untrained recommended model."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

RATE, SECONDS = 16_000, 5
SAVE_MODEL = f"""
import pathlib, sys
from audiotag.config import compose
from audiotag.features.automatic import follow_data
from audiotag.inference.model_file import save_model
from audiotag.inference.tagger import Tagger
from audiotag.task import Task
config = compose(["+experiment=recommended"])
config |= follow_data(config["features"], {{}}, lambda: {RATE})
task = Task(tuple(map(str, range(50))), "tags", {SECONDS})
save_model(Tagger(task, config), pathlib.Path(sys.argv[1]))
"""


def run(*command: str | Path) -> tuple[float, float]:
    """Seconds, and peak megabytes. This process stays small, as a child starts from its size."""
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def write_noise(path: Path, seconds: int) -> Path:
    path.parent.mkdir(exist_ok=True)
    block = np.random.default_rng(0).integers(-999, 999, SECONDS * 22_050, np.int16)
    with soundfile.SoundFile(path, "w", 22_050, 1) as file:
        for _ in range(seconds // SECONDS):
            file.write(block)
    return path


def main() -> None:
    audiotag = Path(sys.executable).with_name("audiotag")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        run(sys.executable, "-c", SAVE_MODEL, folder / "model.pt")
        predict = (audiotag, "predict", folder / "model.pt")
        quick: dict[str, tuple[str | Path, ...]] = {
            "audiotag --help": (audiotag, "--help"),
            "import torch": (sys.executable, "-c", "import torch"),
            "one short file": (*predict, write_noise(folder / "short.wav", SECONDS)),
        }
        rounds = [[run(*command)[0] for command in quick.values()] for _ in range(7)]
        for title, times in zip(quick, zip(*rounds, strict=True), strict=True):
            print(f"{title:<18}{statistics.median(times):7.2f} s")
        for number in range(1000):
            write_noise(folder / f"many/{number}.wav", SECONDS)
        for title, path in {
            "1,000 short files": folder / "many",
            "10 minutes": write_noise(folder / "medium.wav", 600),
            "10 hours": write_noise(folder / "long.wav", 36_000),
        }.items():
            seconds, peak = run(*predict, path, "--timeline", "--output", folder / "scores.csv")
            print(f"{title:<18}{seconds:7.2f} s{peak:7.0f} MB")


if __name__ == "__main__":
    main()
