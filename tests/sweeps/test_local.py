import os
import re
import signal

import psutil
import pytest

from audiotag.sweeps import local
from audiotag.sweeps.worker import Order
from tests.helpers import (
    TINY,
    audiotag_command,
    read_rows,
    run_command,
    start_command,
    wait_until,
)


def test_failures_of_any_kind_leave_the_other_jobs_running(tmp_path, faulty):
    sweep = ["-m", *faulty, "+augment.kind=raise,die,none"]
    result = run_command(*sweep, cwd=tmp_path)
    assert result.returncode == 1
    listed = result.stderr.partition("2 of 3 job(s) failed")[2]
    assert "augment.kind=raise: ZeroDivisionError: a bug of the user's" in listed
    assert "augment.kind=die: it was killed by signal 9" in listed
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 1
    assert re.search(r"Not reusing \S+: augment.kind was \w+ and is none\.", result.stdout)

    status = audiotag_command("status", "runs", cwd=tmp_path).stdout
    assert re.search(r"failed +augment.kind=raise +ZeroDivisionError", status)
    assert re.search(r"finished +augment.kind=none +EER 0\.", status)


def test_one_bad_config_stops_the_sweep_before_anything_is_written(tmp_path, empty_cache):
    result = run_command("-m", *TINY, "features=mfb,raw", "fold=1,9", cwd=tmp_path)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "2 of 4 jobs cannot run, so none was started" in result.stderr
    assert "features=mfb fold=9 and 1 more: fold=9 does not exist" in result.stderr
    assert not list(tmp_path.iterdir())


def test_parallel_jobs_run_a_snapshot_die_with_the_sweep_and_resume(tmp_path, faulty):
    sweep = ["-m", *faulty, "seed=0,1,2", "hydra/launcher=parallel", "hydra.launcher.jobs=2"]
    (tmp_path / "hold").touch()
    with start_command(*sweep, cwd=tmp_path) as process:
        wait_until(lambda: len(list(tmp_path.glob("holding-*"))) == 2)
        status = audiotag_command("status", cwd=tmp_path).stdout
        children = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, signal.SIGKILL)
    assert "2 running, 1 waiting" in status and "has done epoch 2" in status
    wait_until(lambda: not any(map(is_alive, children)), 20)

    for marker in tmp_path.glob("holding-*"):
        marker.unlink()
    with start_command(*sweep, cwd=tmp_path) as process:
        wait_until(lambda: len(list(tmp_path.glob("holding-*"))) == 2)
        (tmp_path / "faults.py").write_text("raise SystemExit('the edit reached a job')")
        (tmp_path / "hold").unlink()
    assert process.returncode == 0, (tmp_path / "output.txt").read_text()
    assert [len(read_rows(path)) for path in tmp_path.glob("runs/*/history.csv")] == [5, 5, 5]
    logs = [path.read_text() for path in tmp_path.glob("runs/.hydra/jobs/*/log.txt")]
    assert sum("Resuming after epoch 2" in log for log in logs) == 2


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize(
    ("visible", "jobs", "total", "expected"),
    [("5,7", None, 30, "575757"), ("5,7", 3, 30, "575"), ("5,7", None, 2, "57")],
)
def test_gpus_are_dealt_out_evenly(monkeypatch, visible, jobs, total, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(local.torch.cuda, "device_count", lambda: 2)
    orders = [Order({"trainer": {"accelerator": "auto"}}, "", {}, None, None)]
    slots = local.Parallel(jobs_per_gpu=3, jobs=jobs).slots(orders, total)
    assert "".join(slot.gpu for slot in slots) == expected


@pytest.mark.gpu
def test_several_jobs_share_a_gpu(tmp_path):
    sweep = [*TINY, "trainer.accelerator=cuda", "seed=0,1,2", "hydra/launcher=parallel"]
    assert run_command("-m", *sweep, cwd=tmp_path).returncode == 0
    configs = [path.read_text() for path in tmp_path.glob("runs/*/config.yaml")]
    assert sum("accelerator: cuda" in config for config in configs) == 3
