"""A log of events on a host: one JSON object a line, the oldest first."""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .files import write_atomic

FORMAT = 1
MAX_EVENTS = 2000


def append_event(path: Path, event: Mapping[str, Any]) -> None:
    """Adds `at`, the host's time. A full disk must not stop what is being logged, so this never raises."""
    with suppress(OSError), ExitStack() as stack:
        # A host's two watchdogs share a log. The file is replaced, so the lock is on its folder.
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        stack.callback(os.close, folder)
        fcntl.flock(folder, fcntl.LOCK_EX)
        lines = path.read_bytes().splitlines() if path.exists() else []
        lines.append(json.dumps({"format": FORMAT, "at": time.time(), **event}).encode())
        write_atomic(path, b"\n".join(lines[-MAX_EVENTS:]) + b"\n", sole_writer=True)
