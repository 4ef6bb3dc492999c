"""Counts each key's requests from the gateway's log. nginx has no counters of its own."""

from __future__ import annotations

import json
import re
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..files import write_atomic
from ..process import environment

FORMAT = 1
_COUNTS = ("requests", "limited", "errors")
_REQUEST = re.compile(r" ([0-9]{3}) [0-9.]+ s owner=(\S+)$")


def _has_counts(counts: dict[str, Any]) -> bool:
    return all(type(counts[name]) is int for name in _COUNTS)


class Usage:
    """The counts are saved with the journal's cursor, so a restart loses and repeats none."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock, self._changed = path, threading.Lock(), True
        self._state: dict[str, Any] = {
            "format": FORMAT,
            "since": int(time.time()),
            "cursor": "",
            "owners": {},
        }
        with suppress(OSError, ValueError, LookupError, TypeError):
            saved = json.loads(path.read_bytes())
            typed = all(type(saved[key]) is type(value) for key, value in self._state.items())
            if saved["format"] == FORMAT and typed and all(map(_has_counts, saved["owners"].values())):
                self._state = saved

    def follow(self) -> None:
        """Returns if journalctl ends."""
        cursor, since = self._state["cursor"], self._state["since"]
        argv = ["journalctl", "--unit=k3prov-gateway.service", "--follow", "--no-tail", "--all", "--quiet"]
        argv += ["--output=json", "--output-fields=MESSAGE"]
        argv.append(f"--after-cursor={cursor}" if cursor else f"--since=@{since}")
        with subprocess.Popen(argv, stdout=subprocess.PIPE, env=environment()) as journal:
            for line in journal.stdout or ():
                entry = json.loads(line)
                self.count(str(entry.get("MESSAGE")), entry["__CURSOR"])

    def count(self, message: str, cursor: str) -> None:
        if not (match := _REQUEST.search(message)):
            return
        with self._lock:
            counts = self._state["owners"].setdefault(match[2], dict.fromkeys(_COUNTS, 0))
            counts["requests"] += 1
            counts["limited"] += match[1] == "429"
            counts["errors"] += match[1].startswith("5")
            self._state["cursor"], self._changed = cursor, True

    def save(self) -> None:
        with self._lock:
            text, changed, self._changed = json.dumps(self._state), self._changed, False
        if changed:
            write_atomic(self._path, text, sync=False, sole_writer=True)
