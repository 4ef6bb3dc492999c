"""The job's progress, in a file that any later `stage` can read."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections import Counter, deque
from pathlib import Path

from .base import Json, write_json
from .spec import JobSpec

_TICK_S, _WINDOW = 0.5, 40


def bytes_under(folder: Path, allocated: bool = False) -> int:
    """Counts blocks, since a client may set a file's length before it has the content.

    `allocated` includes the blocks beyond a file's end, of which XFS gives a growing file up to 8 GB.
    """
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                state = os.lstat(os.path.join(parent, name))
                total += state.st_blocks * 512 if allocated else min(state.st_size, state.st_blocks * 512)
    return total


def initial_progress(spec: JobSpec) -> Json:
    goals = {task.key: task.verify for task in spec.tasks if not task.serve_only}
    return {"run": spec.run, "goals": goals, "state": "working", "doing": "starting", "done": 0, "total": 0}


class JobProgress:
    def __init__(self, spec: JobSpec) -> None:
        self._path = spec.paths.progress
        self._lock = threading.Lock()
        self._state = initial_progress(spec)
        self._incoming: Path | None = None
        self._samples: deque[tuple[float, int]] = deque(maxlen=_WINDOW)
        self._done = 0
        self._sums: Counter[str] = Counter()
        self._sources: Counter[str] = Counter()
        self._suspects: set[str] = set()
        threading.Thread(target=self._tick, daemon=True).start()

    def begin(self, activity: str, total: int, incoming: Path | None = None) -> None:
        with self._lock:
            self._state |= {"doing": activity, "total": total}
            self._done, self._incoming = 0, incoming
            self._samples.clear()

    def set_activity(self, activity: str) -> None:
        with self._lock:
            self._state["doing"] = activity

    def read(self, count: int) -> None:
        with self._lock:
            self._done += count
            self._sums["read"] += count

    def received(self, count: int, source: str | None) -> None:
        """Count bytes from a peer, or with no source from the hub."""
        with self._lock:
            self._done += count
            self._sums["copied" if source else "downloaded"] += count
            self._sources.update([source] if source else [])

    def report_bad_copy(self, host: str) -> None:
        with self._lock:
            self._suspects.add(host)

    def end(self, error: str | None, contents: dict[str, str]) -> Json:
        with self._lock:
            self._state |= {"state": "failed" if error else "done", "error": error, "contents": contents}
            self._state["ended_at"] = time.time()
        return self._save()

    def add_results(self, results: dict[str, Json]) -> None:
        """Every host's last progress, so that the controller need ask only one."""
        with self._lock:
            self._state["results"] = results
        self._save()

    def _tick(self) -> None:
        while self._state["state"] == "working":
            self._save()
            time.sleep(_TICK_S)

    def _save(self) -> Json:
        # Outside the lock, since a disk may hang.
        partial = bytes_under(self._incoming) if self._incoming else 0
        with self._lock:
            done = min(self._done + partial, self._state["total"])
            self._samples.append((time.monotonic(), done))
            (then, before), (now, _) = self._samples[0], self._samples[-1]
            rate = max(done - before, 0) / (now - then) if now > then else 0
            peers = {"sources": sorted(self._sources), "suspects": sorted(self._suspects)}
            progress = {**self._state, **self._sums, **peers, "done": done, "rate": rate}
            write_json(self._path, progress)
        return progress
