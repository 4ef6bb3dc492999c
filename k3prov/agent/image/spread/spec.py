"""One host's part in spreading an image, as the controller describes it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ...peer.channel import PeerAccess, parse_access

# A host that has nothing to send says so this often, and one that stays silent for much longer is dead.
HEARTBEAT_S, SILENCE_S = 1, 15
# Docker takes a registry at this address without TLS.
LOOPBACK_ADDRESS, INCOMING_REPOSITORY = "127.0.0.1", "k3prov/incoming"
_DISTANCES = (1, 2, 3, 4, 8, 16, 32)


@dataclass(frozen=True)
class SpreadSpec:
    access: PeerAccess
    chain: list[str]  # the hosts in order. Each reads only from those before it, so none waits for itself
    repository: str
    manifest: str  # its digest
    sizes: dict[str, int]  # of the manifest, the configuration and each layer, by digest
    folder: str  # the image store, on whose filesystem the layers wait
    serve_only: bool = False  # this host has the image
    saved_id: str | None = None  # the first host sends `save` of this image, since it has no layer files

    @property
    def earlier(self) -> list[str]:
        return _nearest(self.chain[: self.chain.index(self.access.host)][::-1])

    @property
    def later(self) -> list[str]:
        return _nearest(self.chain[self.chain.index(self.access.host) + 1 :])


def _nearest(hosts: list[str]) -> list[str]:
    """A few of the hosts, since trying each of 72 behind a firewall would take minutes."""
    return [host for distance, host in enumerate(hosts, 1) if distance in (*_DISTANCES, len(hosts))]


def incoming_name(port: int, job: str) -> str:
    """The image's name until it has its own."""
    return f"{LOOPBACK_ADDRESS}:{port}/{INCOMING_REPOSITORY}:{job}"


def parse_spread(data: dict[str, Any], secret: str) -> SpreadSpec:
    return SpreadSpec(**{**data, "access": parse_access({**data["access"], "secret": secret})})
