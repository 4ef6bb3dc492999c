"""The report of `history`: who changed what, when and why, and the watchdogs' restarts."""

import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from k3prov.agent.journal import epoch_of
from k3prov.common.text import count, duration, listed, paragraphs, printable, table
from k3prov.facts.event_logs import EventLogs
from k3prov.facts.recording import Unavailable
from k3prov.facts.timeline import TimelineEntry, timeline
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy.lock import read_lock
from k3prov.ops.diagnose.logs import line_limit
from k3prov.report import DONE, FAILED, Report

_RECORDED = "These hosts are recordings, which hold no changes and no restarts."
_EMPTY = "The hosts have logged no change and no restart. Earlier releases of k3prov logged none."
_MAX_CHANGES = 10
_SKEW_S = 5
# Surrogates cannot be printed, and the marks of writing direction would reorder the line.
_UNSAFE = re.compile("[\ud800-\udfff\u202a-\u202e\u2066-\u2069]")


def history_report(inventory: Inventory, probed: Mapping[str, EventLogs | Unavailable]) -> Report:
    """Every host logs each change, so a host that cannot be read is a failure only if none can."""
    logs = {host: result for host, result in probed.items() if isinstance(result, EventLogs)}
    errors = {host: result.reason for host, result in probed.items() if isinstance(result, Unavailable)}
    everything = timeline(logs, _running(logs))
    start = epoch_of(inventory.options.since, time.time())
    recent = [entry for entry in everything if entry.at >= start]
    entries = recent[-line_limit(inventory.options) :]
    restarts = sum(entry.kind == "restart" for entry in entries)
    body = None
    if not logs:
        headline = "No host could be read, so the history is unknown."
    elif entries:
        body = _table(entries)
        headline = f"{count(len(entries) - restarts, 'change')} and {count(restarts, 'restart')}."
    elif everything:
        body = f"The latest entry is from {_stamp(everything[-1].at)}."
        headline = "Nothing has changed or restarted since then."
    else:
        body = _RECORDED if inventory.recorded else _EMPTY
        headline = "There is no history."
    older = len(recent) - len(entries)
    text = paragraphs(body, "\n".join(_notes(logs, errors, older)), headline)
    document = {
        "ok": bool(logs),
        "entries": list(map(_document, entries)),
        "older": older,
        "damaged": {host: log.damaged for host, log in logs.items() if log.damaged},
        "errors": errors,
    }
    return Report(DONE if logs else FAILED, headline, text, document)


def _running(logs: Mapping[str, EventLogs]) -> set[tuple[str, int]]:
    """A lease ends by its host's clock."""
    locks = ((read_lock(log.deployed), time.time() + log.ahead_s) for log in logs.values())
    return {(lock.who, lock.pid) for lock, now in locks if lock and lock.until > now and not lock.has_exited}


def _stamp(at: float) -> str:
    return f"{datetime.fromtimestamp(at, UTC):%FT%TZ}"


def _one_line(text: str) -> str:
    return " ".join(_UNSAFE.sub("", printable(text)).split())


def _document(entry: TimelineEntry) -> dict[str, Any]:
    fields = asdict(entry) | {"seconds": None if entry.seconds is None else round(entry.seconds, 1)}
    del fields["at"]
    return {"time": _stamp(entry.at)} | fields


def _table(entries: list[TimelineEntry]) -> str:
    """Details go below their entry, outside the columns, which they would widen."""
    rows = [
        [_stamp(entry.at), *map(_one_line, (entry.who, entry.result, _took(entry), entry.action))]
        for entry in entries
    ]
    heading, *lines = table([("TIME", "WHO", "RESULT", "TOOK", "WHAT"), *rows]).split("\n")
    parts = [heading]
    for line, entry in zip(lines, entries, strict=True):
        parts += [line, *(f"    {_one_line(detail)}" for detail in _details(entry))]
    return "\n".join(parts)


def _took(entry: TimelineEntry) -> str:
    return "-" if entry.seconds is None else duration(entry.seconds)


def _details(entry: TimelineEntry) -> Iterator[str]:
    if entry.why:
        yield f"Why: {entry.why}"
    if entry.revision is not None:
        yield f"Revision: {entry.revision}"
    yield from entry.changes[:_MAX_CHANGES]
    if more := len(entry.changes[_MAX_CHANGES:]):
        yield f"{count(more, 'more change')}, in --json"
    if entry.error:
        yield f"Error: {entry.error}"


def _notes(logs: Mapping[str, EventLogs], errors: Mapping[str, str], older: int) -> Iterator[str]:
    if older:
        yield f"Older entries are left out: {older:,}. --lines (k3prov_lines) shows more."
    for host, reason in errors.items():
        yield f"{host} could not be read, so what only it logged is missing: {_one_line(reason)}"
    if damaged := [f"{log.damaged:,} on {host}" for host, log in logs.items() if log.damaged]:
        yield f"Damaged lines were skipped: {listed(damaged)}."
    for host, log in logs.items():
        if abs(log.ahead_s) >= _SKEW_S:
            side = "ahead of" if log.ahead_s > 0 else "behind"
            offset = duration(abs(log.ahead_s))
            yield f"{host}'s clock is {offset} {side} this machine's. Its times are corrected."
