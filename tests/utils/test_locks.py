import signal
import subprocess
import sys
import time

import pytest

from audiotag.utils import locks
from audiotag.utils.files import write_text

HOLDER = """
import pathlib, sys
from audiotag.utils import files
from audiotag.utils import locks
locks.LEASE_SECONDS = 1
folder = pathlib.Path(sys.argv[1])
with locks.locked(folder):
    print("held", flush=True)
    input()
    files.write_text(folder / "result", "the first holder's")
"""


@pytest.fixture
def holder(tmp_path, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", HOLDER, tmp_path], text=True, **pipes) as process:
        assert process.stdout.readline() == "held\n"
        yield process
        process.kill()


def test_a_live_holder_keeps_its_lock_beyond_the_lease(holder, tmp_path):
    second = HOLDER.replace("input()", "assert (folder / 'result').exists()")
    with subprocess.Popen([sys.executable, "-c", second, tmp_path]) as waiting:
        time.sleep(2.5)
        assert waiting.poll() is None and locks.is_locked(tmp_path)
        holder.communicate("\n")
    assert (holder.returncode, waiting.returncode) == (0, 0)
    assert not locks.is_locked(tmp_path)


def test_a_dead_machines_lock_runs_out(holder, tmp_path):
    holder.kill()
    holder.wait()
    lease = tmp_path / ".lease"
    lease.write_text(lease.read_text().replace("host=", "host=another-"))
    (tmp_path / ".model.pt.1234.draft").touch()
    assert locks.is_locked(tmp_path)
    with locks.locked(tmp_path):
        assert [path.name for path in tmp_path.iterdir()] == [".lease"]


def test_a_suspended_holder_that_wakes_writes_nothing(holder, tmp_path):
    holder.send_signal(signal.SIGSTOP)
    with locks.locked(tmp_path):
        write_text(tmp_path / "result", "ours")
        holder.send_signal(signal.SIGCONT)
        assert "Another process took over" in holder.communicate("\n")[1]
        write_text(tmp_path / "more", "the lock is still ours")
    assert (tmp_path / "result").read_text() == "ours"
