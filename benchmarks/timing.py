"""Timing commands side by side."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

BIN = Path(sys.executable).parent
_SAMPLE_S = 0.5


def run(argv: Sequence[object], env: Mapping[str, str] | None = None) -> str:
    """The output of a command that must succeed: a figure for one that failed would mean nothing."""
    words = list(map(str, argv))
    done = subprocess.run(
        words, env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(
            f"{' '.join(words)} exited {done.returncode}:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
        )
    return done.stdout


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(rows: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The rows take turns, so that a busy moment costs all alike."""
    taken = [[measure() for measure in rows.values()] for _ in range(rounds)]
    return dict(zip(rows, map(statistics.median, zip(*taken, strict=True)), strict=True))


def holds(name: str, figure: float, target: float, unit: str = "x", *, at_least: bool = False) -> bool:
    met = figure >= target if at_least else figure <= target
    bound = f"at {'least' if at_least else 'most'} {target:g}"
    print(f"{name:<58} {figure:7.2f} {unit:<3} {bound:<13} {'ok' if met else 'MISSED'}", flush=True)
    return met


def seconds_and_peak(argv: Sequence[object]) -> tuple[float, float]:
    """The peak is in GB, of all the command's processes together, with shared pages counted once."""
    peak, over = 0, threading.Event()

    def sample() -> None:
        nonlocal peak
        while not over.wait(_SAMPLE_S):
            peak = max(peak, sum(map(_proportional_bytes, _descendants(os.getpid()))))

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        return seconds(lambda: run(argv)), peak / 10**9
    finally:
        over.set()
        sampler.join()


def _descendants(pid: int) -> list[int]:
    children: list[int] = []
    with suppress(OSError):
        for path in Path(f"/proc/{pid}/task").glob("*/children"):
            children += map(int, path.read_text().split())
    return [found for child in children for found in (child, *_descendants(child))]


def _proportional_bytes(pid: int) -> int:
    with suppress(OSError, IndexError):
        return 1024 * int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0])
    return 0
