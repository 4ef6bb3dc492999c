"""One copy over loopback, verified and on the disk, against rsync and then SHA-256 in as many streams.

The source's shards are in the page cache. The CPU time is that of both ends, with the programs' start. The
speed is held to its target in memory, since a disk that is slower than the cores would set it for both.
"""

import os
import resource
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.timing import holds, run, seconds
from benchmarks.weights_jobs import PORT, STREAMS, make_shards, start_job
from k3prov.agent.weights.integrity import cores
from k3prov.agent.weights.listing import File
from tests.lab import programs

SHARD_MB, ROUNDS = 500, 5
CPU_TARGET, SPEED_TARGET = 0.55, 1.7
DISK, MEMORY = "/var/tmp", "/dev/shm"


def with_k3prov(source: Path, target: Path, files: list[File]) -> None:
    sender, receiver = (start_job(folder, files, [source, target]) for folder in (source, target))
    receiver.finish("copied", sum(file.size for file in files))
    sender.finish("read", 0)


def with_rsync(source: Path, target: Path, files: list[File]) -> None:
    def copy(file: File) -> None:
        path = target / file.name
        run(["rsync", f"rsync://127.0.0.1:{PORT}/k3/{file.name}", path])
        if str(file.digest) not in run(["openssl", "dgst", "-sha256", path]):
            raise SystemExit(f"rsync damaged {path}")
        run(["sync", path])

    settings = source.with_name("rsyncd.conf")
    account = "uid = 0\ngid = 0\n" if os.geteuid() == 0 else ""
    settings.write_text(f"use chroot = no\nreverse lookup = no\n{account}[k3]\npath = {source}\n")
    argv = [
        "rsync",
        "--daemon",
        "--no-detach",
        "--address=127.0.0.1",
        f"--port={PORT}",
        f"--config={settings}",
    ]
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as daemon, ThreadPoolExecutor(STREAMS) as pool:
        try:
            _wait_for_port()
            list(pool.map(copy, files))
        finally:
            daemon.terminate()


def _wait_for_port() -> None:
    for _ in range(500):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", PORT)) == 0:
                return
        time.sleep(0.01)


def _wall_and_cpu(copy: Callable[[], None], target: Path) -> tuple[float, float]:
    for folder in target.parent.glob(f"{target.name}*"):
        shutil.rmtree(folder)
    target.mkdir()
    os.sync()
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    wall = seconds(copy)
    return wall, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def compare(where: str) -> tuple[float, float]:
    """k3prov's CPU time and speed, as multiples of the baseline's."""
    with tempfile.TemporaryDirectory(dir=where) as temporary:
        source, target = Path(temporary, "source"), Path(temporary, "target")
        files = make_shards(source, SHARD_MB)
        size = sum(file.size for file in files)
        start_job(source, files, [source]).finish("read", size)
        ways = {"rsync, then SHA-256": with_rsync, "k3prov": with_k3prov}
        rounds = [
            [_wall_and_cpu(partial(copy, source, target, files), target) for copy in ways.values()]
            for _ in range(ROUNDS)
        ]
    print(f"{size / 1e9:.0f} GB in {Path(temporary).parent}, on {cores()} cores. Medians of {ROUNDS}:")
    medians = [list(map(statistics.median, zip(*way, strict=True))) for way in zip(*rounds, strict=True)]
    for name, (wall, cpu) in zip(ways, medians, strict=True):
        print(f"{name:<22} {size / wall / 1e9:5.2f} GB/s  {cpu / size * 1e9:5.2f} CPU seconds a GB")
    return medians[1][1] / medians[0][1], medians[0][0] / medians[1][0]


def _disk_speed() -> float:
    """In GB/s, without the page cache."""
    with tempfile.NamedTemporaryFile(dir=DISK) as file:
        argv = ["dd", "if=/dev/zero", f"of={file.name}", "bs=4M", "count=512", "oflag=direct", "conv=fsync"]
        return 2**31 / seconds(lambda: run(argv)) / 1e9


def measure() -> tuple[float, bool]:
    """The CPU ratio on the disk, and whether the targets hold."""
    programs.install(*(name for name in ("rsync", "openssl") if not shutil.which(name)))
    cpu_ratio, disk_speed = compare(DISK)
    print(f"That is {disk_speed:.2f} x as fast. dd alone writes {_disk_speed():.2f} GB/s there.")
    _, speed = compare(MEMORY)
    is_cheap = holds("CPU time on the disk, against rsync and then SHA-256", cpu_ratio, CPU_TARGET)
    is_fast = holds("Speed in memory, against rsync and then SHA-256", speed, SPEED_TARGET, at_least=True)
    return cpu_ratio, is_cheap and is_fast


if __name__ == "__main__":
    sys.exit(not measure()[1])
