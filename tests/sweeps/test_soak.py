"""Kills a sweep at random moments. Run by `make test-slow`."""

import os
import random
import resource
import signal
import subprocess
import sys
import time

import pytest

from audiotag.runs.run_folder import RunFolder
from tests.helpers import QUICK, TINY_SCENES, TINY_TWO_STAGE, run_command, start_command, wait_until

pytestmark = pytest.mark.slow

SWEEP = [
    *("-m", *TINY_SCENES, *TINY_TWO_STAGE, *QUICK, "augment=specaugment", "seed=0,1"),
    *("trainer.max_epochs=12", "recipe.stage2_epochs=150", "recipe.patience=null"),
]
COMPARED = ("predictions.csv", "stage1_predictions.csv", "valid_predictions.csv", "model.pt")
WAYS = [signal.SIGKILL, signal.SIGTERM, signal.SIGINT, "full disk", signal.SIGKILL]


def epochs_done(folder):
    return [RunFolder(path).read_history() for path in sorted(folder.glob("runs/[!.]*"))]


def test_twenty_kills_lose_no_epoch_and_change_no_score(tmp_path):
    (calm := tmp_path / "calm").mkdir()
    assert run_command(*SWEEP, cwd=calm).returncode == 0
    lengths = [row["seconds"] for history in epochs_done(calm) for row in history]

    (rough := tmp_path / "rough").mkdir()
    rng, stages, before = random.Random(0), set(), []
    # Each kill comes a random part of an epoch after a random epoch, spread over both stages.
    marks = [
        rng.sample(range(at, at + 10), 5) + rng.sample(range(at + 12, at + 140), 5)
        for at in (0, 162)
    ]
    for kill, mark in enumerate(sorted(marks[0] + marks[1])):
        way = WAYS[kill % len(WAYS)]
        if way == "full disk":
            status = fill_disk_at(rng.randrange(2_000, 100_000), rough)
        else:
            with start_command(*SWEEP, cwd=rough) as process:
                wait_until(lambda: "Training" in (rough / "output.txt").read_text())
                wait_until(lambda mark=mark: sum(map(len, epochs_done(rough))) >= mark)
                time.sleep(rng.random() * lengths[mark])
                os.killpg(process.pid, way)
            status = process.returncode
        assert status != 0 and "Traceback" not in (rough / "output.txt").read_text()
        now = epochs_done(rough)
        assert all(new[: len(old)] == old for old, new in zip(before, now, strict=False))
        stages |= {history[-1]["stage"] for history in now if history}
        before = now
    assert stages == {1, 2}

    assert run_command(*SWEEP, cwd=rough).returncode == 0
    for run in calm.glob("runs/[!.]*"):
        resumed = rough / "runs" / run.name
        assert {path.name for path in resumed.iterdir()} == {path.name for path in run.iterdir()}
        for name in COMPARED:
            assert (resumed / name).read_bytes() == (run / name).read_bytes()


def fill_disk_at(size, folder):
    """No file can grow past `size`, so writes fail part of the way through."""
    result = subprocess.run(
        [sys.executable, "-m", "audiotag.run", *SWEEP],
        cwd=folder,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)),
    )
    (folder / "output.txt").write_bytes(result.stderr)
    assert b"File too large" in result.stderr
    return result.returncode
