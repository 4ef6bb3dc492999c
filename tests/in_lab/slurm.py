"""Debian's Slurm on lab hosts, with the first as its controller."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from tests import lab
from tests.in_lab.repository import debian_packages
from tests.in_lab.support import booted, require_lab
from tests.lab.names import SHARED_FOLDER
from tests.lab.shell import wait_until
from tests.support import k3prov

_PACKAGES = "/opt/k3prov-lab/slurm"
_CONFIG = """\
ClusterName=lab
SlurmctldHost=n1
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmdLogFile=/var/log/slurm/slurmd.log
# Without cgroups, Slurm cannot find a container that a job leaves behind.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
# A requeued job waits until its credential has expired, by default for two minutes.
AuthInfo=cred_expire=10
SchedulerParameters=sched_interval=1,batch_sched_delay=0
NodeName=n[1-{count}] CPUs=2 RealMemory=16000
PartitionName=batch Nodes=ALL Default=YES
PartitionName=gpu Nodes=ALL
"""


@dataclass
class Slurm:
    cluster: lab.Lab

    @property
    def folder(self):
        """The machine's path of the folder that jobs are submitted from."""
        return self.cluster.hosts[0].shared_folder / "k3 jobs"

    def run(self, command, user="root"):
        done = self.cluster.run("n1", f"cd '{SHARED_FOLDER}/{self.folder.name}' && {command}", user=user)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    def export(self, inventory):
        k3prov("export", "--to", "slurm", "-i", inventory, "--out", self.folder)

    def submit(self, name, *options, user="root"):
        return self.run(shlex.join(["sbatch", "--parsable", *options, f"{name}.sbatch"]), user)

    def output(self, job):
        return "".join(path.read_text() for path in self.folder.glob(f"*-{job}.out"))

    def logs(self, job, attempt=0):
        (folder,) = self.folder.glob(f"logs/*-{job}.{attempt}")
        return folder

    def wait_for(self, job, pattern, times=1, seconds=90):
        """The last of that many matches in the job's output. It gives up on a job that keeps failing."""

        def count(what):
            return len(re.findall(what, self.output(job)))

        wait_until(lambda: count(pattern) >= times or count("Failed: ") > times, seconds)
        logs = "\n".join(f"{log}\n{log.read_text()[-3000:]}" for log in self.folder.glob("logs/*/*"))
        assert count(pattern) >= times, f"{self.output(job)}\n{self.run('squeue')}\n{logs}"
        return re.findall(pattern, self.output(job))[times - 1]

    def wait_until_idle(self):
        assert wait_until(lambda: not self.run("squeue --noheader"), 90), self.run("squeue")

    def leftovers(self):
        """The containers, processes and state files of any job."""
        command = "podman ps --all --quiet; pgrep -af '[v]llm|[V]LLM|[h]aproxy|[c]onmon|[s]run'"
        files = [str(path) for path in self.folder.glob("state/**/*") if path.is_file()]
        return [line for host in self.cluster.hosts for line in host.run(command).stdout.splitlines()] + files


@contextmanager
def running_slurm(count, images=("standin",), shared=None):
    require_lab()
    packages = debian_packages("slurm", ("slurmctld", "slurmd", "slurm-client", "munge"))
    with booted(*["podman"] * count, images=images, shared={_PACKAGES: packages} | (shared or {})) as cluster:
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(lambda host: _install(host, count), cluster.hosts))
        slurm = Slurm(cluster)
        slurm.folder.mkdir()
        assert wait_until(lambda: slurm.run("sinfo --noheader --format=%T") == "idle", 60), slurm.run("sinfo")
        yield slurm


def _install(host, count):
    daemons = "slurmctld slurmd" if host.number == 1 else "slurmd"
    script = f"""set -e
        mkdir -p /etc/slurm && cat > /etc/slurm/slurm.conf
        echo CgroupPlugin=cgroup/v1 > /etc/slurm/cgroup.conf  # unused. v2 refuses a machine that has both
        printf '#!/bin/sh\\nexit 101\\n' > /usr/sbin/policy-rc.d && chmod +x /usr/sbin/policy-rc.d
        DEBIAN_FRONTEND=noninteractive dpkg --force-unsafe-io --install {_PACKAGES}/*.deb
        echo 'The key of a lab that lasts for one test.' > /etc/munge/munge.key
        systemctl restart munge && systemctl restart {daemons}"""
    done = host.run(script, stdin=_CONFIG.format(count=count))
    assert done.returncode == 0, done.stdout + done.stderr
