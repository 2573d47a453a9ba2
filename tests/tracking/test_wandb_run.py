"""The real W&B client, offline; `wandb leet` reads back what it wrote."""

import glob
import json
import shlex

import pytest

from audiotag.runs.run_folder import RunFolder
from tests.helpers import TINY, run_command, start_command, two_stage_job, wait_until


def read_back(run, what, env, *options):
    (log,) = run.glob("wandb/offline-run-*/*.wandb")
    return json.loads(
        run_command("leet", what, log, *options, module="wandb", cwd=run, env=env).stdout
    )


def table(run, name):
    (path,) = run.glob(f"wandb/offline-run-*/files/media/table/test/{name}_*.json")
    return json.loads(path.read_text())["data"]


def test_with_a_key_but_no_network_each_job_is_an_offline_run_of_the_sweep(tmp_path, wandb_env):
    env = wandb_env | {"WANDB_API_KEY": "0" * 40}
    sweep = [*TINY, "trainer.max_epochs=2", "logger=wandb", "recipe.optimizer.lr=0.1,1e37,0.2"]
    result = run_command("-m", *sweep, "recipe.batch_size=32", cwd=tmp_path, env=env)
    assert result.returncode == 1 and "1 of 3 job(s) failed" in result.stderr
    (command,) = [line for line in result.stdout.splitlines() if "wandb sync" in line]
    assert len(glob.glob(shlex.split(command)[-1])) == 3  # noqa: PTH207
    assert len({path.read_text() for path in tmp_path.glob("runs/*/.wandb_id")}) == 3

    (name,) = [path.name for path in tmp_path.glob("runs/.hydra/sweep-*")]
    for run in (path.parent for path in tmp_path.glob("runs/*/metrics.json")):
        logged, metrics = read_back(run, "summary", env), RunFolder(run).read_metrics()
        rate = logged["config"]["recipe"]["optimizer"]["lr"]
        assert logged["config"]["swept"] == {"recipe_optimizer_lr": str(rate)}
        assert logged["summary"]["score"] == metrics["score"]
        assert {row[0]: row[2] for row in table(run, "per_class")} == metrics["per_class"]
        assert table(run, "worst_mistakes")[0][0].startswith("chunks/")
        assert {row[0] for row in table(run, "roc")} <= set("cmfvpbo")
        (log,) = run.glob("wandb/offline-run-*/*.wandb")
        records = run_command("leet", "inspect", log, module="wandb", cwd=run, env=env).stdout
        assert name in records and str(run / "model.pt") in records
        assert {path.suffix for path in log.parent.rglob("files/**/*.*")} <= {".json", ".txt"}


def test_a_killed_job_continues_its_run(tmp_path, wandb_env):
    overrides = [*TINY, "trainer.max_epochs=25", "logger=wandb"]
    with start_command(*overrides, cwd=tmp_path, env=wandb_env) as process:
        (history,) = wait_until(lambda: list(tmp_path.glob("runs/*/history.csv")))
        process.kill()
    run = history.parent
    first_id = (run / ".wandb_id").read_text()
    result = run_command(*overrides, cwd=tmp_path, env=wandb_env)
    assert "Resuming" in result.stdout and "wandb sync" in result.stdout
    (log,) = run.glob("wandb/offline-run-*/*.wandb")
    assert first_id in log.name
    logged = read_back(run, "history", wandb_env, "--keys", "train_loss")
    losses = [row["train_loss"] for row in RunFolder(run).read_history()]
    assert [row["train_loss"] for row in logged["rows"]] == pytest.approx(losses)


def test_a_finished_run_is_logged_once_without_training_again(tmp_path, wandb_env, monkeypatch):
    run = two_stage_job(tmp_path).run()
    written = run.model.stat().st_mtime_ns
    for name, value in wandb_env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    two_stage_job(tmp_path, "logger=wandb").run()
    logs = list(run.path.glob("wandb/offline-run-*"))
    two_stage_job(tmp_path, "logger=wandb").run()
    assert list(run.path.glob("wandb/offline-run-*")) == logs
    assert run.model.stat().st_mtime_ns == written
    counts = [row[2] for row in table(run.path, "confusion")]
    assert counts == pytest.approx([count for row in run.read_confusion() for count in row])
