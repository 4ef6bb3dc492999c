"""Reads units' entries from the journal, for `logs`."""

from __future__ import annotations

import json
import tempfile
import time
from collections.abc import Generator, Iterable
from contextlib import closing
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

from .access_log import is_passed_probe
from .process import CommandError, environment

BATCH = 5000
SEARCH_S = 20
DENIED = "this user may not read the journal; pass -b"
_POLL_S = 0.5
_FIELDS = "MESSAGE,UNIT,SYSLOG_IDENTIFIER,PODMAN_EVENT,_SYSTEMD_UNIT,_PID"

Entry = dict[str, Any]


def epoch_of(since: str | None, now: float) -> float:
    """`since` is `@EPOCH`, or `-SECONDSs`, which counts from `now`."""
    if not since:
        return 0
    return float(since[1:]) if since.startswith("@") else now + float(since[:-1])


def message_of(entry: Entry) -> str:
    """The journal gives a line as its bytes when it holds a colour or a carriage return."""
    message = entry.get("MESSAGE") or ""
    return bytes(message).decode(errors="replace") if isinstance(message, list) else str(message)


def _entries(units: Iterable[str], *options: str) -> Generator[Entry, None, None]:
    argv = ["journalctl", "--no-pager", "--all", "--output=json", f"--output-fields={_FIELDS}", *options]
    argv += [f"--unit={unit}" for unit in units]
    with tempfile.TemporaryFile() as stderr:
        try:
            process = Popen(argv, stdin=DEVNULL, stdout=PIPE, stderr=stderr, env=environment())
        except OSError as error:
            raise CommandError(f"journalctl: {error.strerror}") from None
        empty = True
        with process:
            try:
                for line in process.stdout or ():
                    if line.startswith(b"{"):
                        empty = False
                        yield json.loads(line.decode(errors="replace"))
                process.wait()
            finally:
                process.kill()
        stderr.seek(0)
        errors = stderr.read().decode(errors="replace").strip()
    # An unprivileged user is shown an empty journal.
    if empty and ("not seeing messages" in errors or "insufficient permissions" in errors):
        raise CommandError(DENIED)
    if empty and process.returncode and errors:
        raise CommandError(f"journalctl exited {process.returncode}: {errors.splitlines()[0][:200]}")


def _seconds(entry: Entry) -> float:
    return int(entry["__REALTIME_TIMESTAMP"]) / 1e6


def _is_shown(entry: Entry, probes: bool) -> bool:
    return "PODMAN_EVENT" not in entry and (probes or not is_passed_probe(message_of(entry)))


def _dumps(entries: Iterable[Entry]) -> str:
    return "".join(json.dumps(entry) + "\n" for entry in entries)


def last_entries(units: dict[str, str], lines: int, since: str | None, probes: bool) -> dict[str, Any]:
    """By service, its last lines, as JSON text. `searched_to` is set where the search ran out of time."""
    start = epoch_of(since, time.time())
    return {name: _last_entries(unit, lines, start, probes) for name, unit in units.items()}


def _last_entries(unit: str, lines: int, start: float, probes: bool) -> dict[str, Any]:
    shown: list[Entry] = []
    searched_to, end = None, time.monotonic() + SEARCH_S
    try:
        with closing(_entries([unit], "--reverse")) as entries:
            for entry in entries:
                if _seconds(entry) < start or len(shown) == lines:
                    break
                if _is_shown(entry, probes):
                    shown.append(entry)
                elif time.monotonic() > end:  # an engine that has been idle for months
                    searched_to = _seconds(entry)
                    break
    except CommandError as error:
        return {"error": str(error)}
    return {"entries": _dumps(reversed(shown)), "searched_to": searched_to}


def new_entries(
    units: dict[str, str], cursor: str | None, wait: float, since: str | None = None, probes: bool = True
) -> dict[str, Any]:
    """The entries after the cursor, as soon as there are any to show."""
    start, end = epoch_of(since, time.time()), time.monotonic() + wait
    while True:
        shown, read = [], 0
        position = f"--after-cursor={cursor}" if cursor else f"--lines={BATCH}"
        with closing(_entries(units.values(), "--quiet", position)) as entries:
            for read, entry in enumerate(entries, start=1):
                cursor = entry["__CURSOR"]
                if _seconds(entry) >= start and _is_shown(entry, probes):
                    shown.append(entry)
                if read == BATCH:
                    break
        if shown or time.monotonic() > end:
            return {"entries": _dumps(shown), "cursor": cursor}
        time.sleep(0 if read == BATCH else _POLL_S)
