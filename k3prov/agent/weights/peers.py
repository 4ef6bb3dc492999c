"""The other hosts of a run: their status, and the copy of a file from one of them."""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Callable

from ..peer.channel import Channel, PeerAccess
from ..peer.connector import PeerConnector
from .base import Json
from .partial import PartialFile

HEARTBEAT_S = 0.5
_BUFFER_BYTES = 2**20  # the larger a read, the less the threads wait for the interpreter
_SILENT_S = 3  # after which the hosts behind a peer copy from elsewhere
_AWAITED_S = 10  # after which nobody waits for its files, and another host takes over its download
_GONE_S = 300  # after which the jobs that might serve it end
_RETRY_S, _MAX_RETRY_S = 0.1, 5
_UNUSED_S = 10  # a peer whose status is not used for so long is no longer watched


@dataclass(frozen=True)
class PeerStatus:
    checking: bool = False  # it is too soon to say what it has
    have: Sequence[str] = ()
    wants: Sequence[str] = ()  # it passes these on as they arrive
    downloading: bool = False
    hub_failed: bool = False
    level: int = 0  # the chain is in the order of this, and then of the plan
    rate: float = 0  # of the bytes that arrive
    rate_when_first: float = 0  # when it gave up the first place
    is_relay: bool = False  # it has received files in this run
    result: Json | None = None  # its last progress
    # The watching host sets these.
    is_gone: bool = False
    connecting: bool = False
    error: str | None = None  # why it has never answered


def reason(error: OSError) -> str:
    return error.strerror or str(error)


class Peers:
    """A thread watches each peer whose status is in use, so one that is down blocks nothing."""

    def __init__(self, access: PeerAccess, grace: float, on_change: Callable[[], None]) -> None:
        self._connector, self._on_change = PeerConnector(access), on_change
        self._grace_end = time.monotonic() + grace
        self._lock = threading.Lock()
        self._statuses: dict[str, PeerStatus] = {}
        self._used: dict[str, float] = {}
        self._heard: dict[str, float] = {}

    def status(self, name: str) -> PeerStatus:
        with self._lock:
            if name not in self._used:
                self._statuses[name] = PeerStatus(checking=True, connecting=True)
                threading.Thread(target=self._watch, args=(name,), daemon=True).start()
            self._used[name] = time.monotonic()
            return self._statuses[name]

    @property
    def watched(self) -> list[PeerStatus]:
        """The last status of each peer that has been watched."""
        with self._lock:
            return list(self._statuses.values())

    def connect(self, name: str) -> Channel:
        return self._connector.connect(name)

    def notify(self, name: str, request: Json) -> None:
        with suppress(OSError), self.connect(name) as channel:
            channel.send(request)

    def _watch(self, name: str) -> None:
        began = time.monotonic()
        if name in self._heard:
            self._heard[name] = began
        while self._is_used(name):
            try:
                with self.connect(name) as channel:
                    channel.socket.settimeout(_SILENT_S)
                    channel.send({"watch": True})
                    while self._is_used(name):
                        message = channel.receive()
                        self._heard[name] = began = time.monotonic()
                        if message:
                            self._update(name, PeerStatus(**message))
                    return
            except OSError as error:
                self._update(name, self._unanswered(name, error))
                time.sleep(min(_RETRY_S + (time.monotonic() - began) / 50, _MAX_RETRY_S))

    def _unanswered(self, name: str, error: OSError) -> PeerStatus:
        last, now = self._statuses[name], time.monotonic()
        if name not in self._heard:
            is_gone = now >= self._grace_end
            return PeerStatus(checking=not is_gone, is_gone=is_gone, error=reason(error))
        silence = _GONE_S if isinstance(error, ConnectionRefusedError) else now - self._heard[name]
        silent = replace(last, have=(), wants=(), rate=0, connecting=False)
        return replace(silent, checking=silence < _AWAITED_S, is_gone=silence >= _GONE_S)

    def _update(self, name: str, status: PeerStatus) -> None:
        with self._lock:
            is_new, self._statuses[name] = status != self._statuses[name], status
        if is_new:
            self._on_change()

    def _is_used(self, name: str) -> bool:
        with self._lock:
            if time.monotonic() - self._used[name] < _UNUSED_S:
                return True
            del self._used[name]
            return False


def receive_file(
    channel: Channel,
    key: str,
    partial: PartialFile,
    on_bytes: Callable[[int], None],
    on_idle: Callable[[], None],
) -> str | None:
    """Appends the rest of a file. Returns the sender's digest, or None if its own copy was damaged.

    `on_idle` is called while the sender has nothing that this host lacks.
    """
    channel.send({"file": key, "offset": partial.length})
    buffer = memoryview(bytearray(_BUFFER_BYTES))
    while "digest" not in (message := channel.receive()):
        if "error" in message:
            raise ConnectionError(message["error"])
        if not message:
            on_idle()
        left = message.get("bytes", 0)
        while left:
            count = channel.read_into(buffer[:left])
            partial.append(buffer[:count])
            on_bytes(count)
            left -= count
    digest: str | None = message["digest"]
    return digest
