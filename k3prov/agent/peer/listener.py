"""Accepts connections from the other hosts of a run, and from nobody else."""

from __future__ import annotations

import os
import socket
import threading
import time
from contextlib import suppress
from typing import Callable

from .channel import Channel, PeerAccess

_GREETING_S = 10


class ListenError(Exception):
    """The port cannot be opened."""


class PeerListener:
    """Runs `serve` in a thread for each connection. An OSError in it only closes that connection."""

    def __init__(self, access: PeerAccess, serve: Callable[[Channel], None]) -> None:
        self._access, self._serve = access, serve
        self._allowed = {address.ip for addresses in access.addresses.values() for address in addresses}
        self._sockets: list[socket.socket] = []

    def start(self) -> None:
        port = self._access.port
        first, *others = self._access.addresses[self._access.host]
        # In this order, a peer that reaches the first address does not miss a faster one.
        for address in (*others, first):
            family = socket.AF_INET6 if ":" in address.ip else socket.AF_INET
            try:
                listening = socket.create_server((address.ip, port), family=family, backlog=1024)
            except OSError as error:
                if address != first:  # peers fall back to the first
                    continue
                self.stop()
                reason = os.strerror(error.errno or 0)
                raise ListenError(f"cannot listen on port {port} of {address.ip}: {reason}") from None
            self._sockets.append(listening)
            threading.Thread(target=self._accept, args=(listening,), daemon=True).start()

    def stop(self) -> None:
        sockets, self._sockets = self._sockets, []
        for listening in sockets:
            with listening, suppress(OSError):
                listening.shutdown(socket.SHUT_RDWR)

    def _accept(self, listening: socket.socket) -> None:
        while listening in self._sockets:
            try:
                connection, (ip, *_) = listening.accept()
            except OSError:  # stopped, or out of descriptors for now
                time.sleep(0.1)
                continue
            if ip in self._allowed:
                threading.Thread(target=self._handle, args=(connection,), daemon=True).start()
            else:
                connection.close()

    def _handle(self, connection: socket.socket) -> None:
        with connection, suppress(OSError):
            connection.settimeout(_GREETING_S)
            channel = Channel(connection)
            channel.greet_client(self._access)
            self._serve(channel)
