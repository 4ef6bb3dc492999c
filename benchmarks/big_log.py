"""`diagnose --log` on 1 GB, beside a loop that only reads the lines, and beside a small log."""

import base64
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

SIZE, SMALL = 10**9, 10**7
FAILURE = "(Worker_TP3 pid=9) ERROR 08-05 07:59:50 [a.py:1] torch.OutOfMemoryError: CUDA out of memory.\n"
READ = "import sys\nfor line in open(sys.argv[1], errors='replace'): pass"
# A child's peak starts at its parent's, so a small process starts it.
PEAK = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
_BLOCK_LINES = 20_000


def serving(chance: random.Random) -> str:
    """A busy server: mostly requests, with statistics and the allocator's harmless warning."""
    number, stamp = chance.randrange(65536), f"08-05 07:{chance.randrange(60):02}:{chance.randrange(60):02}"
    if number % 10 == 0:
        rates = f"Avg prompt throughput: {number}.0 tokens/s, Avg generation throughput: {number}.5 tokens/s"
        return f"(APIServer pid=2) INFO {stamp} [loggers.py:310] Engine 000: {rates}, Running: 9 reqs\n"
    if number % 10 == 1:
        return f"[W805 Allocator.cpp:5] expandable_segments: memory mapping failed with OOM {number}\n"
    return f'(APIServer pid=2) INFO:     192.0.2.9:{number} - "POST /v1/chat/completions HTTP/1.1" 200 OK\n'


def unique(chance: random.Random) -> str:
    """The worst case: no line is like another."""
    return f"INFO 08-05 07:00:00 [a.py:1] {base64.b32encode(chance.randbytes(100)).decode()}\n"


def write(path: Path, line: Callable[[random.Random], str], size: int) -> None:
    chance = random.Random(1)
    # More than diagnose remembers, so that repeating them does not help it.
    blocks = ["".join(line(chance) for _ in range(_BLOCK_LINES)) for _ in range(6)]
    with path.open("w") as file:
        while file.tell() < size:
            blocks.append(blocks.pop(0))
            file.write(blocks[0])
        file.write(FAILURE)


def measure(*argv: str) -> tuple[float, float, str]:
    """Seconds, peak memory in MiB, and the output."""
    began = time.monotonic()
    command = [sys.executable, "-c", PEAK, sys.executable, *argv]
    printed = subprocess.run(command, capture_output=True, text=True, check=True)
    output, _, peak = printed.stdout.rstrip().rpartition("\n")
    return time.monotonic() - began, int(peak) / 1024, output


def main() -> None:
    print(
        "| Log | Reading its lines | `diagnose` | Ratio | Peak memory | On 10 MB |",
        "|---" * 6 + "|",
        sep="\n",
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "n1.log")
        diagnose = ("-m", "k3prov", "diagnose", "--json", "--log", os.fspath(path))
        for name, line in (("A busy server", serving), ("No two lines alike", unique)):
            write(path, line, SMALL)
            small = measure(*diagnose)[1]
            write(path, line, SIZE)
            floor = measure("-c", READ, os.fspath(path))[0]
            seconds, peak, output = measure(*diagnose)
            assert [cause["id"] for cause in json.loads(output)["causes"]] == ["gpu-out-of-memory"]
            times = f"{floor:.1f} s | {seconds:.1f} s | {seconds / floor:.1f}"
            print(f"| {name} | {times} | {peak:.0f} MiB | {small:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
