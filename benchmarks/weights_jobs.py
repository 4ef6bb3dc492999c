"""The hosts' staging jobs on loopback, as systemd would start them, for the benchmarks of the weights."""

import hashlib
import os
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from k3prov.agent.bundle import program
from k3prov.agent.files import write_atomic
from k3prov.agent.peer.channel import PeerAccess
from k3prov.agent.peer.networks import PeerAddress
from k3prov.agent.weights.base import HostPaths, read_json, write_json
from k3prov.agent.weights.listing import File
from k3prov.agent.weights.spec import HubSettings, JobSpec, Peer, Task

SHARDS, STREAMS, PORT = 8, 4, 18873
# Prints the most memory that a program, or any that it ran, has held. This one's own must not count.
_MEASURE = (
    "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
)


def make_shards(folder: Path, megabytes: int) -> list[File]:
    folder.mkdir()
    files = []
    for number in range(SHARDS):
        block, state, path = os.urandom(10**6), hashlib.sha256(), folder / f"model-{number}.safetensors"
        with path.open("wb") as file:
            for _ in range(megabytes):
                file.write(block)
                state.update(block)
            os.fsync(file.fileno())
        files.append(File(path.name, megabytes * 10**6, state.hexdigest()))
    return files


class LoopbackJob(NamedTuple):
    process: subprocess.Popen[str]
    paths: HostPaths

    def finish(self, counter: str, expected: int) -> float:
        """Waits for the job, which must have counted these bytes. Returns its peak memory in MiB."""
        output, progress = self.process.communicate()[0], read_json(self.paths.progress)
        if (progress["state"], progress.get(counter, 0)) != ("done", expected):
            raise SystemExit(f"The job fell short: {progress}")
        return int(output.split()[-1]) / 1024


def start_job(folder: Path, files: list[File], chain: list[Path], verify: bool = False) -> LoopbackJob:
    """A folder's name is its host's. The first of the chain has the files."""
    paths = HostPaths(f"{folder}-notes", "", f"{folder}-run")
    peers = [Peer(each.name, may_have=index == 0, receives=index > 0) for index, each in enumerate(chain)]
    addresses = {each.name: [PeerAddress(f"127.0.0.{index + 1}")] for index, each in enumerate(chain)}
    task = Task("a/b", "main", "0" * 40, str(folder), files, verify=verify, peers=peers)
    access = PeerAccess(folder.name, PORT, "secret", addresses)
    spec = JobSpec(paths, access, "run", [task], HubSettings([], [], {}, 0), STREAMS, 20, 600)
    write_atomic(paths.private / "job.py", program("weights.job"))
    write_json(paths.private / "job.json", asdict(spec))
    argv = [sys.executable, "-I", str(paths.private / "job.py"), str(paths.private / "job.json")]
    process = subprocess.Popen(
        [sys.executable, "-S", "-c", _MEASURE, *argv], stdout=subprocess.PIPE, text=True
    )
    return LoopbackJob(process, paths)
