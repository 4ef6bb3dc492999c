"""The requests of each key's owner at one gateway, as its proxy watchdog has counted them."""

import json
from dataclasses import dataclass

from k3prov.agent.proxy_watchdog.usage import FORMAT
from k3prov.common import paths
from k3prov.facts.recording import Recording


@dataclass(frozen=True)
class RequestCounts:
    requests: int = 0  # that have ended, with any status
    limited: int = 0  # of those, with status 429
    errors: int = 0  # with 5xx


@dataclass(frozen=True)
class KeyUsage:
    since: int  # Unix time
    owners: dict[str, RequestCounts]


def read_key_usage(recording: Recording) -> KeyUsage | None:
    """None without the file, and for a damaged one."""
    try:
        data = json.loads(recording.value(paths.KEY_USAGE) or "")
        owners = {
            name: RequestCounts(int(counts["requests"]), int(counts["limited"]), int(counts["errors"]))
            for name, counts in data["owners"].items()
        }
        return KeyUsage(int(data["since"]), owners) if data["format"] == FORMAT else None
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
