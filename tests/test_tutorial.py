"""Runs the tutorial's commands as they are written, but for a shorter training."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import call, read_rows, write_compressed, write_wav

PAGE = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
PITCHES = {"owl": 500, "fox": 2000, "background": 0}


def test_the_tutorial_goes_from_a_folder_to_an_onnx_file_that_equals_predict(tmp_path):
    for name, hertz in PITCHES.items():
        for number in range(15):
            rate, suffix = [(16_000, "wav"), (44_100, "m4a"), (16_000, "mp3")][number % 3]
            waveform = call(hertz, 1.5, rate, [hertz, number], 0.07 * number).repeat(
                1 + number % 2, 0
            )
            write = write_wav if suffix == "wav" else write_compressed
            write(tmp_path / f"recordings/{name}/{number}.{suffix}", waveform, rate)
    night = np.concatenate([call(hertz, 100.7, 44_100, hertz, at=31) for hertz in (500, 0)])
    write_wav(tmp_path / "night.wav", night * [[2], [0.5]], 44_100)

    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL)).splitlines()
    printed = []
    for command in [*commands, "audiotag predict model.pt night.wav --output whole.csv"]:
        command += " trainer.max_epochs=5 model.channels=8" * ("audiotag.run" in command)
        result = subprocess.run(
            command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True
        )
        assert (result.returncode, result.stderr.count("\n")) == (0, "--output" in command), (
            result.stderr
        )
        printed.append(result.stdout)
    assert printed[0].endswith(f"{commands[1]}\n")
    assert "2 tags" in printed[1] and "false alarms" in printed[1]
    assert "0:00:30.0 - 0:00:31.5  owl" in printed[3]

    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    script = f"{example}\nimport sys\nassert 'torch' not in sys.modules\nnp.save('clips', by_clip)"
    scores = json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    (whole,) = read_rows(tmp_path / "whole.csv")
    assert scores == pytest.approx({name: float(whole[name]) for name in ("fox", "owl")}, abs=1e-4)
    by_clip = [[float(row[name]) for name in scores] for row in read_rows(tmp_path / "night.csv")]
    np.testing.assert_allclose(np.load(tmp_path / "clips.npy"), by_clip, atol=1e-4)
