"""Where this host gets its blobs: the nearest earlier host that works, or else the registry."""

from __future__ import annotations

import threading
import time

from ...peer.channel import Channel
from ...peer.connector import PeerConnector
from .spec import SILENCE_S, SpreadSpec

REGISTRY = "the registry"
# An earlier host's job was started before this one, but may not be listening yet.
STARTUP_S = 10


def reason_of(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or error).lower()


class Sources:
    def __init__(self, spec: SpreadSpec) -> None:
        self._connector, self._port = PeerConnector(spec.access), spec.access.port
        self._working = [*spec.earlier, REGISTRY]
        self._started = time.monotonic()
        self._lock = threading.Lock()
        self.current = self._working[0]
        self.problems: dict[str, str] = {}  # why each source was left
        self.used: set[str] = set()

    def connect(self, name: str) -> Channel:
        while True:
            try:
                channel = self._connector.connect(name)
            except OSError as error:
                is_starting = time.monotonic() < self._started + STARTUP_S and name not in self.used
                if not (is_starting and isinstance(error, ConnectionRefusedError)):
                    raise ConnectionError(f"port {self._port}: {reason_of(error)}") from None
                time.sleep(0.1)
            else:
                channel.socket.settimeout(SILENCE_S)
                return channel

    def drop(self, name: str, problem: str) -> None:
        """A host that has failed is not tried again."""
        with self._lock:
            if name in self._working and name != REGISTRY:
                self._working.remove(name)
                self.problems[name] = problem
            if self.current not in self._working:
                self.current = self._working[0]

    def use(self, name: str) -> None:
        with self._lock:
            if name in self._working:
                self.current = name

    def beyond(self, distance: int) -> str | None:
        """The source that is so much nearer to the registry than the current one."""
        with self._lock:
            index = self._working.index(self.current) + distance
            return self._working[index] if index < len(self._working) else None
