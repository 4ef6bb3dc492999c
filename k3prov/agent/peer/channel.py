"""A TCP connection between two hosts that have proved to each other that they know the run's secret.

It carries JSON messages, and raw bytes where a message announces them. Nothing is encrypted.
"""

from __future__ import annotations

import hmac
import json
import os
import socket
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from .networks import PeerAddress

CONNECT_S, STALL_S = 3, 60
_MAX_MESSAGE_BYTES = 2**24
_NONCE_BYTES, _PROOF_BYTES = 16, 32
# Small packets pass a link whose ends disagree about the MTU, so a full one is part of the greeting.
_PADDING_BYTES = 10_000
_BULK = 0x20  # DSCP CS1, which scp uses too


@dataclass(frozen=True)
class PeerAccess:
    """Who may connect to whom. The controller makes one for each host of a run."""

    host: str
    port: int
    secret: str = field(repr=False)
    addresses: dict[str, list[PeerAddress]]  # of every host, as `usable_addresses` returns them

    def proof(self, role: str, server: str, nonces: bytes) -> bytes:
        return hmac.digest(self.secret.encode(), f"{role} {server} ".encode() + nonces, "sha256")


def parse_access(data: dict[str, Any]) -> PeerAccess:
    addresses = {name: [PeerAddress(*row) for row in rows] for name, rows in data["addresses"].items()}
    return PeerAccess(data["host"], data["port"], data["secret"], addresses)


class Channel:
    """Every failure is an OSError."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket, self._is_interrupted = connection, False
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.setsockopt(socket.IPPROTO_IP, socket.IP_TOS, _BULK)
        if connection.family == socket.AF_INET6:
            connection.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_TCLASS, _BULK)

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def interrupt(self) -> None:
        """Ends a read or write in another thread. What has arrived and is not yet read is dropped."""
        self._is_interrupted = True
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def send(self, message: dict[str, Any]) -> None:
        body = json.dumps(message).encode()
        self.socket.sendall(len(body).to_bytes(4, "big") + body)

    def receive(self) -> dict[str, Any]:
        length = int.from_bytes(self._read(4), "big")
        if length <= _MAX_MESSAGE_BYTES:
            with suppress(ValueError, TypeError):
                return dict(json.loads(self._read(length)))
        raise ConnectionError("it sent a damaged message")

    def read_into(self, buffer: memoryview) -> int:
        """Reads one byte at least."""
        if not self._is_interrupted and (count := self.socket.recv_into(buffer)):
            return count
        raise ConnectionError("it closed the connection")

    def _read(self, count: int) -> bytes:
        buffer, filled = memoryview(bytearray(count)), 0
        while filled < count:
            filled += self.read_into(buffer[filled:])
        return bytes(buffer)

    def greet_server(self, access: PeerAccess, server: str) -> None:
        nonces = self._read(_NONCE_BYTES) + os.urandom(_NONCE_BYTES)
        self.socket.sendall(nonces[_NONCE_BYTES:] + access.proof("client", server, nonces))
        if not hmac.compare_digest(self._read(_PROOF_BYTES), access.proof("server", server, nonces)):
            raise ConnectionError("it is not part of this run")
        self._read(_PADDING_BYTES)
        self.socket.settimeout(STALL_S)

    def greet_client(self, access: PeerAccess) -> None:
        self.socket.sendall(nonce := os.urandom(_NONCE_BYTES))
        nonces = nonce + self._read(_NONCE_BYTES)
        if not hmac.compare_digest(self._read(_PROOF_BYTES), access.proof("client", access.host, nonces)):
            self.socket.sendall(bytes(_PROOF_BYTES))
            raise ConnectionError("it is not part of this run")
        self.socket.sendall(access.proof("server", access.host, nonces) + bytes(_PADDING_BYTES))
        self.socket.settimeout(STALL_S)
