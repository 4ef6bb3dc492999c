"""A unit's log, from `journalctl --output json`."""

import json
import re
from dataclasses import dataclass
from typing import Any

from k3prov.agent.journal import message_of
from k3prov.common import paths
from k3prov.facts.deployed import Unit

# An exception's line starts in the first column, after the prefixes of its process and logger.
_EXCEPTION = re.compile(r"(^|\]:? |\) )[\w.]*(Error|Exception)(: |$)")


@dataclass(frozen=True)
class LogLine:
    time_us: int  # since the epoch
    boot: str
    uptime_us: int
    text: str
    from_systemd: bool
    service: str = ""


def read_journal(output: str) -> tuple[LogLine, ...]:
    lines = []
    for entry in map(json.loads, filter(None, output.split("\n"))):
        # Podman's own events would bury the last line that the service printed.
        if "PODMAN_EVENT" in entry:
            continue
        lines.append(
            LogLine(
                time_us=int(entry["__REALTIME_TIMESTAMP"]),
                boot=entry["_BOOT_ID"],
                uptime_us=int(entry["__MONOTONIC_TIMESTAMP"]),
                # A progress bar redraws itself after each carriage return; the last drawing counts.
                text=message_of(entry).rstrip().rpartition("\r")[2],
                from_systemd=entry.get("_PID") == "1",
                service=_service(entry),
            )
        )
    return tuple(lines)


def _service(entry: dict[str, Any]) -> str:
    names = (str(entry.get(field)) for field in ("UNIT", "_SYSTEMD_UNIT", "SYSLOG_IDENTIFIER"))
    return next((paths.service_of(name) for name in names if name.startswith("k3prov-")), "")


def latest_run(lines: tuple[LogLine, ...], unit: Unit) -> tuple[LogLine, ...]:
    return tuple(line for line in lines if line.boot == lines[-1].boot and line.uptime_us >= unit.started_us)


def first_exception(lines: tuple[LogLine, ...]) -> LogLine | None:
    """The last line of the first traceback. One that is logged as a warning was not fatal."""
    in_traceback = False
    for line in lines:
        if " WARNING " in f" {line.text}":
            continue
        if in_traceback and _EXCEPTION.search(line.text):
            return line
        in_traceback = in_traceback or "Traceback (most recent call last)" in line.text
    return None
