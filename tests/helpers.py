"""Small jobs and files for tests."""

import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import torch

from audiotag.config import compose
from audiotag.inference.tagger import Tagger
from audiotag.task import Task
from audiotag.training.job import Job

TINY_DATA = ["data=demo_home", "data.segments=12", "data.chunks_per_segment=4"]
TINY_CGRNN = [
    *("model.filters=8", "model.gru_units=8", "model.gru_layers=2", "model.dense_units=16"),
    *("model.score_hop=4", "model.train_hop=30"),
]
QUICK = ["trainer.max_epochs=1", "trainer.accelerator=cpu"]
TINY = [*TINY_DATA, *TINY_CGRNN, *QUICK]
TINY_SCENES = ["data=demo_scenes", "data.training_locations=2", "data.clips_per_location=1"]
# Cheap features and short patches, for tests of training that need no full-size spectrograms.
TINY_TWO_STAGE = [
    *("model=cdnn_crnn", "model.width=0.0625", "model.patch_frames=32", "recipe.stage2_epochs=2"),
    *("features=logmel", "features.sr=8000", "features.hop_length=512", "features.n_bins=16"),
]
TAGS = Task(tuple("cmfvpbo"), "tags", 4.0)


def tiny_job(output, *overrides):
    return Job(compose([*TINY, f"output={output}", *overrides]))


def two_stage_job(output, *overrides):
    return Job(compose([*TINY_SCENES, *TINY_TWO_STAGE, *QUICK, f"output={output}", *overrides]))


def right_only_in_epoch_two(truth):
    """A validation step that makes the second epoch the best, whatever training does."""

    def validation_step(module, recordings):
        module.valid_scores = [truth if module.current_epoch == 1 else 1 - truth]

    return validation_step


def weights_of(run):
    return torch.load(run.model, weights_only=True)["weights"]


def make_tagger(*overrides, task=TAGS):
    torch.manual_seed(0)
    return Tagger(task, compose(overrides)).eval()


def run_command(*arguments, cwd, module="audiotag.run", env=None):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)


@contextmanager
def start_command(*arguments, cwd, env=None):
    """Training, leading a process group of its own. Its output goes to `output.txt`."""
    with (cwd / "output.txt").open("wb") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "audiotag.run", *map(str, arguments)],
            cwd=cwd,
            env=env,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
    try:
        yield process
        process.wait(300)
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)


def audiotag_command(*arguments, cwd, env=None):
    command = [Path(sys.executable).with_name("audiotag"), *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)


def wait_until(condition, seconds=120, explain=lambda: ""):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s in vain\n{explain()}"
        time.sleep(0.05)
    return result


def noise(*shape, seed=0):
    return (0.1 * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def write_wav(path, waveform, rate=16_000, subtype="FLOAT"):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, waveform.T, rate, subtype=subtype)
    return path


def read_rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_scores(path):
    return np.array([[float(cell) for cell in list(row.values())[1:]] for row in read_rows(path)])
