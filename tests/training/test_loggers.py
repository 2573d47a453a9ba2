import json
import os

import pytest

from tests.helpers import TINY, read_rows, run_command


@pytest.fixture
def keyless(tmp_path, refusing_url):
    """An environment in which W&B has no key, and no server but a closed port of ours."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("WANDB")}
    return env | {
        "HOME": str(tmp_path),
        "NETRC": str(tmp_path / "netrc"),
        "WANDB_BASE_URL": refusing_url,
        "WANDB_ERROR_REPORTING": "false",
    }


def test_without_a_key_each_job_is_its_own_offline_run(tmp_path, keyless):
    overrides = [*TINY, "trainer.max_epochs=2", "logger=wandb", "seed=1,2"]
    result = run_command("-m", *overrides, cwd=tmp_path, env=keyless)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("wandb sync") == 2
    logs = list(tmp_path.glob("runs/*/wandb/offline-run-*/*.wandb"))
    assert len({log.name for log in logs}) == 2
    for log in logs:
        run = log.parents[2]
        read = run_command("leet", "summary", log, module="wandb", cwd=run, env=keyless)
        logged = json.loads(read.stdout)
        assert logged["config"]["seed"] == int(run.name.split("seed_")[1][0])
        assert logged["summary"]["score"] == json.loads((run / "metrics.json").read_text())["score"]
        last = read_rows(run / "history.csv")[-1]
        assert logged["summary"]["train_loss"] == pytest.approx(float(last["train_loss"]))
