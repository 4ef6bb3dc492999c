"""A host's job against `openssl dgst -sha256` on all cores, and its memory at ten times the data.

The shards are in the page cache, so that the hashing is measured and not the disk.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import seconds
from benchmarks.weights_jobs import SHARDS, make_shards, start_job
from k3prov.agent.weights.integrity import cores
from k3prov.agent.weights.listing import File

SHARD_MB, ROUNDS = 400, 5
SPEED_TARGET, MEMORY_TARGET = 0.8, 1.1


def verify_seconds(folder: Path, files: list[File]) -> float:
    size = sum(file.size for file in files)
    return seconds(lambda: start_job(folder, files, [folder], verify=True).finish("read", size))


def openssl_seconds(folder: Path, files: list[File]) -> float:
    began, names = time.perf_counter(), "\n".join(file.name for file in files).encode()
    argv = ["xargs", "-n1", f"-P{cores()}", "openssl", "dgst", "-sha256"]
    subprocess.run(argv, input=names, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


def peaks(folder: Path, files: list[File]) -> list[float]:
    """Of a chain over loopback: a host that verifies and serves, one that relays, and the last."""
    chain = [folder, *(folder.with_name(f"{folder.name}-{name}") for name in ("relay", "last"))]
    jobs = [start_job(each, files, chain, verify=True) for each in chain]
    size = sum(file.size for file in files)
    return [
        job.finish(counter, size) for job, counter in zip(jobs, ("read", "copied", "copied"), strict=True)
    ]


def main() -> int:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as work:
        small, large = Path(work, "small"), Path(work, "large")
        few, many = make_shards(small, SHARD_MB // 10), make_shards(large, SHARD_MB)
        rounds = [(openssl_seconds(large, many), verify_seconds(large, many)) for _ in range(ROUNDS)]
        memory = list(zip(peaks(small, few), peaks(large, many), strict=True))
    theirs, ours = (statistics.median(times) for times in zip(*rounds, strict=True))
    megabytes = SHARDS * SHARD_MB
    print(f"{megabytes} MB in {SHARDS} shards on {cores()} cores, median of {ROUNDS}.")
    print(f"openssl dgst -sha256     {megabytes / theirs:6.0f} MB/s  1.00 x")
    print(f"The job, start to end    {megabytes / ours:6.0f} MB/s  {theirs / ours:4.2f} x")
    for name, (before, after) in zip(("verifying and serving", "relaying", "receiving"), memory, strict=True):
        print(f"Memory {name}: {before:.1f} MiB at a tenth, {after:.1f} MiB at all, {after / before:.2f} x")
    print(f"The targets are at least {SPEED_TARGET} x the speed, and at most {MEMORY_TARGET} x the memory.")
    return int(
        theirs / ours < SPEED_TARGET or any(after / before > MEMORY_TARGET for before, after in memory)
    )


if __name__ == "__main__":
    sys.exit(main())
