"""Through a real Slurm. Run by `make test-slurm`."""

import re
import signal
import subprocess

import pytest

from tests.helpers import audiotag_command, run_command, start_command, wait_until
from tests.sweeps.cluster import cluster

pytestmark = pytest.mark.slurm

SLURM = ["hydra/launcher=slurm", "hydra.launcher.cpus_per_task=1"]


@pytest.fixture(scope="module")
def slurm(shared_cache, tmp_path_factory):
    """With a saved profile, without which this cluster takes no job."""
    settings = tmp_path_factory.mktemp("config")
    (settings / "audiotag").mkdir()
    (settings / "audiotag/slurm.yaml").write_text("partition: main\nmem_gb: 2\ncpus_per_task: 99\n")
    with cluster() as env:
        yield env | {"XDG_CONFIG_HOME": str(settings), "OMP_NUM_THREADS": "1"}


def ask(slurm, *command):
    return subprocess.run(command, env=slurm, capture_output=True, text=True, check=True).stdout


def holding(folder):
    return len(list(folder.glob("holding-*")))


def logs(folder):
    return "".join(path.read_text() for path in folder.glob("runs/.hydra/slurm/*.out"))


def scores(folder):
    return {path.parent.name: path.read_text() for path in folder.glob("*/predictions.csv")}


def test_a_sweep_outlives_its_terminal_an_edit_and_its_time_limit(tmp_path, faulty, slurm):
    limit = ["hydra.launcher.timeout_min=2", "hydra.launcher.signal_delay_s=60"]
    sweep = ["-m", *faulty, "seed=0,1,2", *SLURM, *limit]
    source = (tmp_path / "faults.py").read_text()
    (tmp_path / "hold").touch()
    with start_command(*sweep, cwd=tmp_path, env=slurm) as terminal:
        wait_until(lambda: holding(tmp_path) == 2, explain=(tmp_path / "output.txt").read_text)
        terminal.send_signal(signal.SIGHUP)
    status = audiotag_command("status", cwd=tmp_path, env=slurm).stdout
    assert "1 queued, 2 running" in status

    again = run_command(*sweep, "hydra.launcher.wait=false", cwd=tmp_path, env=slurm)
    assert "3 job(s) are in Slurm's queue already" in again.stdout
    (tmp_path / "faults.py").write_text("raise SystemExit('the edit reached a job')")
    wait_until(lambda: logs(tmp_path).count("Requeued job") == 2, explain=lambda: logs(tmp_path))
    (tmp_path / "hold").unlink()

    def all_done():
        # Slurm makes a requeued job wait for two minutes.
        for job in ask(slurm, "squeue", "-hr", "-t", "pending", "-o", "%i").split():
            subprocess.run(["scontrol", "update", f"job={job}", "starttime=now"], env=slurm)
        return len(scores(tmp_path / "runs")) == 3 and not ask(slurm, "squeue", "-h")

    wait_until(all_done, 300, explain=lambda: logs(tmp_path))
    assert logs(tmp_path).count("Resuming after epoch 2") == 2

    (tmp_path / "faults.py").write_text(source)
    again = run_command(*sweep, cwd=tmp_path, env=slurm)
    assert again.returncode == 0 and "3 job(s), 3 already finished" in again.stdout
    run_command("-m", *faulty, "seed=0,1,2", "output=calm", cwd=tmp_path, env=slurm)
    assert scores(tmp_path / "runs") == scores(tmp_path / "calm")


def test_a_preempted_job_goes_on_and_failures_are_listed(tmp_path, faulty, slurm):
    (tmp_path / "hold").touch()
    sweep = ["-m", *faulty, "+augment.kind=none,raise,die", *SLURM]
    with start_command(*sweep, cwd=tmp_path, env=slurm) as terminal:
        wait_until(lambda: holding(tmp_path), explain=lambda: logs(tmp_path))
        wait_until(lambda: len(ask(slurm, "squeue", "-hr").splitlines()) == 1)
        ask(slurm, "srun", "--partition=urgent", "--cpus-per-task=2", "--mem=1", "true")
        (tmp_path / "hold").unlink()
        (job,) = wait_until(lambda: ask(slurm, "squeue", "-hr", "-t", "pending", "-o%i").split())
        ask(slurm, "scontrol", "update", f"job={job}", "starttime=now")
    output = (tmp_path / "output.txt").read_text()
    assert terminal.returncode == 1 and "2 of 3 job(s) failed" in output
    assert re.search(r"kind=raise: ZeroDivisionError.*\n.*kind=die: it ended without", output)
    assert len(scores(tmp_path / "runs")) == 1 and "Resuming after epoch 2" in logs(tmp_path)


def test_a_job_asks_for_its_gpus_and_slurms_refusal_is_passed_on(tmp_path, faulty, slurm):
    overrides = [*faulty, "trainer.accelerator=auto", "trainer.devices=2", *SLURM]
    result = run_command(*overrides, cwd=tmp_path, env=slurm)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "Slurm refuses the jobs" in result.stderr and "gres" in result.stderr
    (script,) = tmp_path.glob("runs/.hydra/slurm/.*.sh")
    assert "--gpus-per-node=2" in script.read_text()


def test_two_processes_share_a_job(tmp_path, faulty, slurm):
    result = run_command(*faulty, "trainer.devices=2", *SLURM, cwd=tmp_path, env=slurm)
    assert result.returncode == 0, result.stderr + logs(tmp_path)
    assert "in 2 processes" in logs(tmp_path)
