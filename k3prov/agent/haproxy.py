"""The list of engines of this host's HAProxy, read and changed through its socket.

A rollout drains an engine by the state MAINT, and the proxy watchdog avoids one by the weight 0, so neither
undoes the other. A restart or reload of HAProxy forgets both.
"""

from __future__ import annotations

import csv
import socket
from typing import NamedTuple

from .http_client import authority

SOCKET = "/run/k3prov/haproxy/admin.sock"
NOT_RUNNING = (FileNotFoundError, ConnectionRefusedError)
_POOLS = ("engines", "prefill", "decode")
_TIMEOUT_S = 5


class ListedEngine(NamedTuple):
    pool: str
    name: str  # ADDRESS:PORT, without brackets
    status: str
    weight: int
    address: str = ""  # ADDRESS:PORT as HAProxy connects to it, which may be on loopback

    @property
    def url(self) -> str:
        address, _, port = self.name.rpartition(":")
        return f"http://{authority(address, int(port))}"

    @property
    def direct_url(self) -> str:
        """Where this host reaches it. `url` names it in every router's list."""
        return f"http://{self.address}" if self.address else self.url

    @property
    def drained(self) -> bool:
        return self.status.startswith("MAINT")

    @property
    def is_up(self) -> bool:
        """By HAProxy's own check of /health."""
        return not (self.drained or self.status.startswith("DOWN"))

    @property
    def in_rotation(self) -> bool:
        return self.is_up and self.weight > 0


def command(*lines: str) -> str:
    """Raises OSError, such as one of NOT_RUNNING."""
    with socket.socket(socket.AF_UNIX) as channel:
        channel.settimeout(_TIMEOUT_S)
        channel.connect(SOCKET)
        channel.sendall(";".join(lines).encode() + b"\n")
        return b"".join(iter(lambda: channel.recv(65536), b"")).decode(errors="replace")


def engines() -> list[ListedEngine]:
    rows = csv.DictReader(command("show stat -1 4 -1").splitlines())
    return [
        ListedEngine(row["# pxname"], row["svname"], row["status"], int(row["uweight"]), row.get("addr", ""))
        for row in rows
        if row.get("# pxname") in _POOLS
    ]


def set_weight(engine: ListedEngine, weight: int) -> None:
    command(f"set weight {engine.pool}/{engine.name} {weight}")


def set_drained(engine: ListedEngine, drained: bool) -> None:
    """Its requests run on."""
    backends = (engine.pool, f"{engine.pool}-unchecked")
    command(
        *(f"set server {name}/{engine.name} state {'maint' if drained else 'ready'}" for name in backends)
    )


def add(url: str) -> None:
    """It takes its share of requests, but keeps no conversation until the configuration has it too."""
    address = url.removeprefix("http://")
    name = address.replace("[", "").replace("]", "")
    command(
        f"add server engines/{name} {address} check inter 3s fall 2 rise 1",
        f"add server engines-unchecked/{name} {address}",
        f"enable health engines/{name}",
    )
