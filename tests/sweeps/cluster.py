"""Debian's Slurm as one node on loopback, with all of its files in a private folder."""

import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.helpers import wait_until

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=3
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=64000
PartitionName=main Nodes=ALL MaxTime=INFINITE PriorityTier=1
PartitionName=urgent Nodes=ALL MaxTime=INFINITE PriorityTier=2 PreemptMode=OFF
"""


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _program(name):
    path = shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    assert path, f"{name} is missing: apt-get install slurmctld slurmd slurm-client munge"
    return path


@contextmanager
def _daemon(command, env, log):
    with log.open("wb") as file:
        process = subprocess.Popen(command, env=env, stdout=file, stderr=file)
    try:
        yield
    finally:
        process.terminate()
        process.wait(30)


@contextmanager
def cluster():
    """Yields the environment in which Slurm's commands reach it. No partition is the default."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm")))
        host, user = socket.gethostname().partition(".")[0], getpass.getuser()
        ports = [_free_port(), _free_port()]
        (folder / "slurm.conf").write_text(
            CONFIG.format(host=host, user=user, ports=ports, folder=folder)
        )
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "munge.key").chmod(0o600)
        env = os.environ | {"SLURM_CONF": str(folder / "slurm.conf")}

        def start(name, *options):
            stack.enter_context(_daemon([_program(name), *options], env, folder / f"{name}.log"))

        def output(*command):
            return subprocess.run(command, env=env, capture_output=True, text=True).stdout

        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(
            lambda: "idle" in output("sinfo", "--noheader", "--format=%T").split(),
            explain=lambda: "".join(log.read_text() for log in folder.glob("*.log")),
        )
        try:
            yield env
        finally:
            output("scancel", "--me")
            wait_until(lambda: not output("squeue", "--noheader"))
