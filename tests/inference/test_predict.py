"""`audiotag predict` and `evaluate`, with a small tagger for oddly named tones."""

import json
import os
import random
import re

import numpy as np
import pytest
import soxr

import audiotag
from audiotag.config import compose
from audiotag.training.job import Job
from tests.helpers import (
    TINY_CNN,
    audiotag_command,
    call,
    read_rows,
    write_compressed,
    write_wav,
)

PITCHES = {"=1+1": 500, "$café_鳥$ <b>": 2000, "background": 0}
LOW, HIGH, _ = PITCHES


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("tones") / "données 录音"
    for name, hertz in PITCHES.items():
        for number in range(20):
            waveform = call(hertz, 1, seed=[hertz, number], at=0.03 * number)
            write_wav(root / f"{name}/{number}.wav", waveform, 8000)
    overrides = [
        "data=folder",
        f"data.root={root}",
        "trainer.max_epochs=5",
        f"output={root.parent}",
    ]
    return root, Job(compose([*TINY_CNN, *overrides])).run()


def test_predict_repeats_the_test_scores_and_background_stays_quiet(trained, tmp_path):
    root, run = trained
    result = audiotag_command("predict", run.path, ".", "--output", tmp_path / "s.csv", cwd=root)
    assert result.returncode == 0, result.stderr
    found = {row.pop("file"): row for row in read_rows(tmp_path / "s.csv")}
    tagger = audiotag.load(run.path)
    assert len(found) == 60 == len(tagger.predict(root))
    for row in read_rows(run.path / "predictions.csv"):
        file = row.pop("file")
        assert list(row) == list(found[file]) == [HIGH, f"'{LOW}"]
        np.testing.assert_allclose(
            *(np.array([*r.values()], float) for r in (row, found[file])), atol=1e-5
        )
        label = file.removeprefix("'").partition("/")[0]
        assert tagger.timeline(root / file.removeprefix("'")).labels == [label] * (
            label in (LOW, HIGH)
        )
    assert run.read_metrics()["detection"]["false_alarms_per_hour"] == {HIGH: 0, LOW: 0}


def test_bad_files_are_named_and_the_rest_are_scored_in_any_locale(trained, tmp_path):
    for number in range(18):
        write_wav(tmp_path / f"{number}.WAV", call(500, 0.5 + number / 20, seed=number), 8000)
    write_compressed(tmp_path / "phone.m4a", call(2000, 1, 44_100, at=0.2), 44_100)
    write_wav(tmp_path / "one sample.wav", call(0, 1 / 48_000, 48_000), 48_000)
    late = call(500, 200)
    late[0, -9] = np.nan  # found only after earlier clips have been scored
    write_wav(tmp_path / "10 late.wav", late, 8000)
    for name, content in [
        ("empty", b""),
        ("header", (tmp_path / "0.WAV").read_bytes()[:80]),
        ("junk", b"x" * 999),
    ]:
        (tmp_path / f"{name}.wav").write_bytes(content)
    env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    result = audiotag_command("predict", trained[1].model, ".", cwd=tmp_path, env=env)
    assert result.returncode == 1 and "4 of 24 files were skipped" in result.stderr
    assert re.findall(r"Error: (.*)\.wav: ", result.stderr) == [
        "10 late",
        "empty",
        "header",
        "junk",
    ]
    lines = result.stdout.splitlines()
    assert len(lines) == 20 and sum(f".WAV: {LOW} " in line for line in lines) == 18
    assert r"phone.m4a: $caf\xe9_\u9ce5$ <b>" in result.stdout


def test_a_long_file_gives_events_a_table_labels_a_plot_and_embeddings(trained, tmp_path):
    waveform = call(500, 70.5, at=2.2) + call(2000, 70.5, at=65.3) - call(0, 70.5)
    write_wav(tmp_path / "a.wav", soxr.resample(waveform.T, 8000, 22_050).T.repeat(2, 0), 22_050)
    printed = audiotag_command("predict", trained[1].path, "a.wav", cwd=tmp_path).stdout
    assert (
        f"0:00:02.0 - 0:00:03.0  {LOW}" in printed and f"0:01:05.0 - 0:01:06.0  {HIGH}" in printed
    )

    outputs = ["--output=t.csv", "--output=t.txt", "--output=t.png", "--embeddings=e.npz"]
    result = audiotag_command(
        "predict", trained[1].path, "a.wav", "--timeline", *outputs, cwd=tmp_path
    )
    assert result.returncode == 0, result.stderr
    rows = read_rows(tmp_path / "t.csv")
    assert list(rows[0])[:3] == ["file", "start", "end"]
    assert [float(row["start"]) for row in rows] == pytest.approx([*range(70), 69.5], abs=1e-3)
    assert (
        tmp_path / "t.txt"
    ).read_text() == f"2.000000\t3.000000\t{LOW}\n65.000000\t66.000000\t{HIGH}\n"
    assert (tmp_path / "t.png").read_bytes().startswith(b"\x89PNG")
    head = audiotag.load(trained[1].path).network.head[-1].requires_grad_(False)
    logits = np.load(tmp_path / "e.npz")["embeddings"] @ head.weight.numpy().T + head.bias.numpy()
    np.testing.assert_allclose(
        1 / (1 + np.exp(-logits[:, 0])), [float(r[HIGH]) for r in rows], atol=1e-5
    )


def test_evaluate_ignores_order_and_names_a_label_that_the_model_lacks(trained, tmp_path):
    root, run = trained
    clips = [row for row in run.read_splits() if row["part"] == "test"]
    random.Random(0).shuffle(clips)
    rows = [f"{int(c['labels'] == LOW)},{c['file']},{int(c['labels'] == HIGH)}" for c in clips]
    table = "\n".join([f"{LOW},file,{HIGH.upper()}", *rows])
    (tmp_path / "t.csv").write_text(table)
    command = ["evaluate", run.path, "t.csv", "--root", root, "--output", "m.json"]
    result = audiotag_command(*command, cwd=tmp_path)
    assert result.returncode == 0 and "trained or validated" not in result.stdout
    found, expected = json.loads((tmp_path / "m.json").read_text()), run.read_metrics()
    assert all(found[key] == expected[key] for key in ("per_class", "positives", "detection"))

    (tmp_path / "t.csv").write_text(table.replace(f"{LOW},file", "owl,file"))
    assert "'owl', which the model does not know" in audiotag_command(*command, cwd=tmp_path).stderr
    seen = audiotag_command("evaluate", run.path, root, cwd=tmp_path).stdout
    assert f"trained or validated on the audio of {60 - len(clips)} of these 60" in seen
