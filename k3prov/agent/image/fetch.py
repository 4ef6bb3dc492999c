"""Runs one pull or load, and reports its progress in FOLDER/state.json: fetch.py FOLDER

Docker and Podman count bytes only for a terminal, so the command gets one.
"""

from __future__ import annotations

import json
import os
import re
import select
import struct
import subprocess
import sys
import termios
import time
from collections import deque
from contextlib import suppress
from fcntl import ioctl
from pathlib import Path
from typing import Any

from ..files import write_atomic
from ..process import CommandError
from .pulled import LocalImage, PulledImages, describe_images, image_ids

PAUSES_S = (5, 15, 45)
STALLED_S = 1800
_RATE_OVER_S = 10
_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_LAYER = re.compile(r"(?:Copying (?:blob|config) )?(?:sha256:)?([0-9a-f]{12})[0-9a-f]*:? +(.*)")
_AMOUNTS = re.compile(r"([0-9.]+) ?([kKMGT]?)(i?)[bB] ?/ ?([0-9.]+) ?([kKMGT]?)(i?)[bB]")
_COMPLETE = re.compile(r"done|skipped|exists|complete|Extracting|Verifying", re.IGNORECASE)
BUSY = re.compile(r"toomanyrequests|too many requests|(status|code|HTTP)[: ]+(429|50[0234])\b", re.IGNORECASE)


class PullProgress:
    """Parses the progress bars of Docker and Podman."""

    def __init__(self, layers: dict[str, int]) -> None:
        self._sizes = {digest.rpartition(":")[2][:12]: size for digest, size in layers.items()}
        self._done: dict[str, float] = {}
        self._statuses: dict[str, str] = {}
        self._samples: deque[tuple[float, float]] = deque()
        self._partial_line = ""
        self._transferred = 0.0
        self.last_line = ""
        self.updated_at = time.monotonic()

    @property
    def began(self) -> bool:
        return self._transferred > 0

    def feed(self, text: str) -> None:
        *lines, self._partial_line = re.split(r"[\r\n]", self._partial_line + text)
        for line in filter(None, (_ESCAPE.sub("", line).strip() for line in lines)):
            layer = _LAYER.fullmatch(line)
            if layer is None:
                self.last_line = line[:500]
            elif self._statuses.get(layer[1]) != layer[2]:
                self._statuses[layer[1]], self.updated_at = layer[2], time.monotonic()
                self._count(layer[1], layer[2])

    def _count(self, layer: str, status: str) -> None:
        amounts = _AMOUNTS.search(status)
        if _COMPLETE.search(status):
            self._done[layer] = self._sizes.get(layer, 0)
        elif amounts:
            done = _bytes(*amounts.groups()[:3])
            self._sizes.setdefault(layer, int(_bytes(*amounts.groups()[3:])))
            self._transferred += max(done - self._done.get(layer, 0), 0)
            self._done[layer] = min(done, self._sizes[layer])

    def totals(self) -> dict[str, float]:
        now = time.monotonic()
        self._samples.append((now, self._transferred))
        while now - self._samples[0][0] > _RATE_OVER_S:
            self._samples.popleft()
        then, before = self._samples[0]
        rate = (self._transferred - before) / (now - then) if now > then else 0
        return {"bytes": sum(self._done.values()), "total": sum(self._sizes.values()), "rate": rate}


def _bytes(number: str, prefix: str, binary: str) -> float:
    power = "KMGT".index(prefix.upper()) + 1 if prefix else 0
    return float(float(number) * (1024 if binary else 1000) ** power)


def publish(folder: Path, state: dict[str, Any]) -> None:
    write_atomic(folder / "state.json", json.dumps(state))


def attempt(folder: Path, job: dict[str, Any], progress: PullProgress) -> bool:
    master, pty = os.openpty()
    ioctl(pty, termios.TIOCSWINSZ, struct.pack("4H", 200, 200, 0, 0))
    env = {**os.environ, "TERM": "xterm", "LC_ALL": "C", **job["env"]}
    process = subprocess.Popen(job["argv"], stdin=subprocess.DEVNULL, stdout=pty, stderr=pty, env=env)
    os.close(pty)
    published = 0.0
    while time.monotonic() - progress.updated_at < STALLED_S:
        if select.select([master], [], [], 0.5)[0]:
            try:
                progress.feed(os.read(master, 2**16).decode(errors="replace"))
            except OSError:  # how a terminal says that the other side has closed
                progress.feed("\n")
                break
        if time.monotonic() - published > 0.5:
            publish(folder, {"state": "running", **progress.totals()})
            published = time.monotonic()
    else:
        process.kill()
        progress.last_line = f"no progress for {STALLED_S // 60} minutes"
    os.close(master)
    return process.wait() == 0


def run_with_retries(folder: Path, job: dict[str, Any]) -> str | None:
    """Returns the runtime's error, if it fails."""
    for pause in (*PAUSES_S, None):
        progress = PullProgress(job["layers"])
        if attempt(folder, job, progress):
            return None
        interrupted = progress.began and job["argv"][1] == "pull" and "no space" not in progress.last_line
        if pause is None or not (interrupted or BUSY.search(progress.last_line)):
            break
        publish(folder, {"state": "running", "said": progress.last_line})
        time.sleep(pause)
    return progress.last_line or "the engine gave no reason"


def images_before(job: dict[str, Any]) -> list[LocalImage] | None:
    """Without this list no image is recorded, and so none is ever pruned."""
    if job.get("names"):
        with suppress(CommandError):
            return describe_images(job["argv"][0], image_ids(job["argv"][0]))
    return None


def conclude(job: dict[str, Any], before: list[LocalImage] | None, error: str | None) -> dict[str, Any]:
    """Records what the job has brought, and returns its last state."""
    if error:
        return {"state": "failed", "said": error}
    if before is not None:
        with suppress(OSError):
            PulledImages(job["argv"][0]).add(job["names"], before)
    return {"state": "done"}


def main(folder: Path) -> None:
    job = json.loads((folder / "private" / "job.json").read_text())
    before = images_before(job)
    publish(folder, conclude(job, before, run_with_retries(folder, job)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
