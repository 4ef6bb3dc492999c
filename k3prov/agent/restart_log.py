"""The log in which the watchdogs record each restart, for `k3prov history`."""

from __future__ import annotations

from pathlib import Path

from .events import append_event

FILE = Path("/var/lib/k3prov/history/restarts.jsonl")
# The first and the last are the start and the end of one restart of an engine, and have the same id.
RESTARTING, RESTARTED, GAVE_UP, RECOVERED = "restarting", "restarted", "gave up", "recovered"


def log_restart(restart_id: str, service: str, engine: str | None, result: str, reason: str) -> None:
    event = {"id": restart_id, "service": service, "engine": engine, "result": result, "reason": reason}
    append_event(FILE, event)
