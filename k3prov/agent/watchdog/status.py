"""A watchdog's status. It is saved to a file, served to its peers, and shown by `k3prov status`."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from typing import Any

FORMAT = 1

LOADING = "loading"
SERVING = "serving"
RESTARTING = "restarting"
FAILED = "failed"  # before it ever served, so it is left as it is
GAVE_UP = "gave-up"
STATES = (LOADING, SERVING, RESTARTING, FAILED, GAVE_UP)
STOPPED_STATES = (RESTARTING, GAVE_UP)  # the states in which the rank is kept stopped


@dataclass
class Status:
    launch: str = ""
    members: list[str] = field(default_factory=list)  # the addresses of the engine's hosts
    state: str = LOADING
    since: float = 0.0
    served: str = ""  # the latest launch that completed a prompt
    sane: str = ""  # the latest launch that gave the test prompt's correct answer
    round: str = ""  # the id of one restart. A follower repeats it to acknowledge that restart
    ready: bool = False  # to start: the rank is down, and the fabric is up
    fault: str = ""  # what is wrong on this host
    reason: str = ""  # the engine's latest failure
    waiting: str = ""  # what a restart waits for, or what limits the checks
    restarts: int = 0
    streak: int = 0  # restarts since the engine last served for long
    logs: str = ""
    boot: str = ""
    boots: dict[str, str] = field(default_factory=dict)  # of each host, when the head gave up
    invocation: str = ""  # systemd's id of the rank's run

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"


def parse_status(text: str | bytes) -> Status | None:
    """None if it is damaged or of another format. Fields that a later version added are dropped."""
    try:
        data = json.loads(text)
    except (ValueError, RecursionError):
        return None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        return None
    defaults = asdict(Status())
    values = {name: data.get(name, default) for name, default in defaults.items()}
    types: dict[str, Any] = {name: type(value) for name, value in defaults.items()} | {"since": (int, float)}
    valid = all(isinstance(value, types[name]) for name, value in values.items())
    return Status(**values) if valid and values["launch"] else None
