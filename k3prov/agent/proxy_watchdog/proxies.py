"""Finds a router or gateway that is frozen, and restarts it."""

from __future__ import annotations

import socket
import ssl
from collections.abc import Callable

from ..http_client import request
from ..process import run

ANSWERS, ABSENT, SILENT = "answers", "absent", "silent"
_TIMEOUT_S = 3
_MISSES_TO_MOVE = 2
# A restart cuts every stream, so a host that is only overloaded gets time.
_MISSES_TO_RESTART = 5


def ask(url: str) -> str:
    """Any status will do. The kernel accepts connections for a frozen process, so that one is silent."""
    # The server is this host's own, and its certificate is for the name that clients use.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    try:
        request(f"{url}/liveness", _TIMEOUT_S, tls=context)
    except socket.timeout:
        return SILENT
    except OSError:
        return ABSENT
    return ANSWERS


def restart(runtime: str, service: str) -> None:
    """The unit's own stop would wait 30 s for the container."""
    run(runtime, "rm", "--force", *(("--time", "0") if runtime == "podman" else ()), f"k3prov-{service}")
    run("systemctl", "try-restart", "--no-block", f"k3prov-{service}.service")


class ProxyHealth:
    def __init__(self, restart: Callable[[], None] | None) -> None:
        self._restart = restart
        self._misses = self._silences = 0
        self._has_answered = False

    @property
    def is_known(self) -> bool:
        return self._has_answered or self.is_down

    @property
    def is_down(self) -> bool:
        return self._misses >= _MISSES_TO_MOVE

    def record(self, outcome: str) -> None:
        """One that does not listen is starting or stopped, which is systemd's business."""
        self._has_answered = self._has_answered or outcome == ANSWERS
        self._misses = 0 if outcome == ANSWERS else self._misses + 1
        self._silences = self._silences + 1 if outcome == SILENT else 0
        if self._restart and self._silences >= _MISSES_TO_RESTART:
            self._silences = 0
            self._restart()
