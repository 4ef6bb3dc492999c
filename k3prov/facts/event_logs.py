"""One host's logs of changes and of restarts, for `history`. No recording holds them."""

import json
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from k3prov.common import paths
from k3prov.facts import manifest, require, try_read
from k3prov.facts.change_log import ChangeEvent
from k3prov.facts.clock import read_clock
from k3prov.facts.deployed import Deployed, read_deployed
from k3prov.facts.manifest import Manifest
from k3prov.facts.recording import ReadError, Recording, Unavailable, without_secrets

_Event = TypeVar("_Event")
_MAX_BYTES = 8_000_000  # the probe would cut a larger file at its newest end
_LAST_YEAR = 2**35  # in seconds; a later time cannot be printed
_CHANGE_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "command", "who", "result"), str),
    **dict.fromkeys(("message", "error"), str | None),
    "changes": list,
    "revision": int | None,
    "pid": int,
}
_RESTART_TYPES: dict[str, Any] = {
    **dict.fromkeys(("id", "service", "result", "reason"), str),
    "engine": str | None,
}


@dataclass(frozen=True)
class RestartEvent:
    """As agent/restart_log.py writes it."""

    id: str
    service: str
    result: str
    reason: str
    engine: str | None = None


@dataclass(frozen=True)
class LoggedEvent:
    at: float  # by the controller's clock
    event: ChangeEvent | RestartEvent


@dataclass(frozen=True)
class EventLogs:
    deployed: Deployed  # only its units and state files, for the lock and the watchdog's status
    events: tuple[LoggedEvent, ...] = ()  # each log's in the order in which they were written
    damaged: int = 0  # lines that were skipped
    ahead_s: float = 0  # how far the host's clock is known to be ahead of the controller's


def read_command(path: str) -> str:
    return shlex.join(["tail", "-c", str(_MAX_BYTES), path])


EVENT_LOGS = Manifest(
    (f"{paths.STATE_DIR}/*.json",),
    (manifest.UNITS, manifest.CLOCK, read_command(paths.CHANGE_LOG), read_command(paths.RESTART_LOG)),
)


def read_event_logs(recording: Recording, secrets: Mapping[str, str]) -> EventLogs:
    clock = try_read("the clock", lambda: read_clock(recording))
    ahead = 0 if isinstance(clock, Unavailable) else min(max(clock.least, 0), clock.most)
    events, damaged = [], 0
    parsers: dict[str, Callable[[Any], ChangeEvent | RestartEvent]] = {
        paths.CHANGE_LOG: _change,
        paths.RESTART_LOG: lambda data: _typed(RestartEvent, _RESTART_TYPES, data),
    }
    for path, parse in parsers.items():
        for line in filter(str.strip, _text(recording, path).split("\n")):
            try:
                # After a power cut, a file may have zeros in place of what was last written.
                data = json.loads(line.strip("\0\ufeff"))
                if not 0 < data["at"] < _LAST_YEAR:
                    raise ValueError("no time")
                events.append(LoggedEvent(data["at"] - ahead, parse(_redacted(data, secrets))))
            except (ValueError, LookupError, TypeError, RecursionError):
                damaged += 1
    deployed = require(try_read("what is deployed", lambda: read_deployed(recording)))
    return EventLogs(replace(deployed, files={}), tuple(events), damaged, ahead)


def _text(recording: Recording, path: str) -> str:
    command = read_command(path)
    errors = recording.errors(command)
    if command not in recording.commands or "No such file" in errors:
        return ""
    if "Permission denied" in errors:
        raise ReadError(f"this user may not read {path}; pass -b")
    return recording.output(command)


def _redacted(value: Any, secrets: Mapping[str, str]) -> Any:
    """After parsing, since JSON may spell a secret with escapes."""
    if isinstance(value, dict):
        return {key: _redacted(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, secrets) for item in value]
    return without_secrets(value, secrets) if isinstance(value, str) else value


def _typed(kind: Callable[..., _Event], types: Mapping[str, Any], data: Mapping[str, Any]) -> _Event:
    """Fields that a later version added are dropped."""
    known = {name: data[name] for name in types if name in data}
    if not all(isinstance(value, types[name]) for name, value in known.items()):
        raise TypeError("a field has another type")
    return kind(**known)


def _change(data: Mapping[str, Any]) -> ChangeEvent:
    event = _typed(ChangeEvent, _CHANGE_TYPES, data)
    return replace(event, changes=tuple(map(str, event.changes)))
