"""Run folders saved by each released format must keep opening. Never regenerate them."""

import json
from pathlib import Path

import numpy as np
import pytest

import audiotag
from audiotag.runs.run_folder import RunFolder
from audiotag.runs.summary import print_summary
from tests.helpers import audiotag_command, read_rows

HERE = Path(__file__).parent
# What each model scored on SWEEPS when it was saved.
SCORES = json.loads((HERE / "scores.json").read_text())
RUNS = [name for name in SCORES if (HERE / name).is_dir()]
TIME = np.arange(200_000) / 16_000
SWEEPS = 0.2 * np.sin(np.outer([900, 1500], TIME**2)) + 0.01 * np.sin(TIME**3 * 1e5)


@pytest.mark.parametrize("folder", SCORES)
def test_an_old_model_scores_as_it_did(folder):
    scores = audiotag.load(HERE / folder).predict(SWEEPS, sample_rate=16_000)
    assert scores == pytest.approx(SCORES[folder], abs=1e-4)


@pytest.mark.parametrize("folder", RUNS)
def test_an_old_run_prints_its_score(folder, capsys):
    print_summary(RunFolder(HERE / folder))
    score = json.loads((HERE / folder / "metrics.json").read_text())["score"]
    assert f"{score:.3f}" in capsys.readouterr().out


def test_old_runs_give_a_report_and_a_status(tmp_path):
    result = audiotag_command("report", HERE, "--output=r.html", "--output=r.csv", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    rows = [row for row in read_rows(tmp_path / "r.csv") if row["kind"] == "score"]
    means = sorted(float(row["value"]) for row in rows if row["class"] == "mean")
    saved = sorted(RunFolder(HERE / folder).read_metrics()["score"] for folder in RUNS)
    assert means == pytest.approx(saved)
    assert f"{len(RUNS)} finished" in audiotag_command("status", HERE, cwd=tmp_path).stdout


@pytest.mark.parametrize("folder", RUNS)
def test_an_old_run_still_fits_its_digests(folder):
    assert RunFolder(HERE / folder).damage() is None


@pytest.mark.parametrize("name", ["v3_fine_tuned", "v3_ensemble.pt"])
def test_an_old_model_still_knows_what_it_has_seen(name):
    seen = audiotag.load(HERE / name).seen
    rows = read_rows(HERE / "v3_fine_tuned/splits.csv")
    for part, excerpts in [("train", seen.trained), ("valid", seen.validated)]:
        assert {e.digest for e in excerpts} == {
            r["audio_digest"] for r in rows if r["part"] == part
        }
