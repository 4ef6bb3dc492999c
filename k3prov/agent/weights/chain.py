"""The order of the hosts: which one a file comes from, and when a slow one goes to the end.

Each host sends one copy, to the next. So a host in the wrong place costs no more than its own slowness,
and moving one by mistake costs a reconnection. Every host decides alone, from its peers' status.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Callable, NamedTuple

from .peers import PeerStatus
from .spec import Peer

_SLOW = 0.5  # of the rate that is known to be possible

Status = Callable[[str], PeerStatus]


class Position(NamedTuple):
    """A host's place in the chain."""

    peers: Sequence[Peer]  # in the plan's order, this host too
    host: str
    level: int = 0

    @property
    def rank(self) -> int:
        return [peer.name for peer in self.peers].index(self.host)

    def ahead(self, status: Status) -> Iterator[Peer]:
        """The nearest first. A host that was never moved reads no more statuses than it needs."""
        rank = self.rank
        if self.level == 0:
            return (peer for peer in reversed(self.peers[:rank]) if status(peer.name).level == 0)
        places = [(status(peer.name).level, index) for index, peer in enumerate(self.peers) if index != rank]
        return (
            self.peers[index]
            for level, index in sorted(places, reverse=True)
            if (level, index) < (self.level, rank)
        )


def nearest_source(position: Position, key: str, status: Status, excluded: Container[str]) -> str | None:
    """The nearest host ahead that has the file or will pass it on, or whose status is still to come."""
    for peer in position.ahead(status):
        other = status(peer.name)
        has_file = peer.receives and peer.name not in excluded and (key in other.have or key in other.wants)
        if has_file or other.connecting:
            return peer.name
    return None


def choose_source(
    position: Position, key: str, status: Status, excluded: Container[str], load: Mapping[str | None, int]
) -> tuple[str, str | None]:
    """What to do for a file, and with which peer: copy, wait or download; or unreachable or hub_failed.

    Only the first host that wants a file goes to those that had it before, or else to the hub.
    `load` counts the copies that this host is making from each peer.
    """
    if source := nearest_source(position, key, status, excluded):
        return "wait" if status(source).connecting else "copy", source
    ahead = [peer.name for peer in position.ahead(status)]
    others = [peer for peer in position.peers if peer.name != position.host and peer.name not in excluded]
    if holders := [peer.name for peer in others if key in status(peer.name).have]:
        return "copy", min(holders, key=lambda name: (status(name).level, load.get(name, 0)))
    for peer in others:
        if status(peer.name).checking and (peer.may_have or peer.name in ahead):
            return "wait", peer.name
    # Behind a firewall every host would otherwise download the entire model.
    if ahead and all(status(name).error for name in ahead):
        return "unreachable", ahead[-1]
    if failed := [peer.name for peer in others if status(peer.name).hub_failed]:
        return "hub_failed", failed[0]
    return "download", None


class Measurement(NamedTuple):
    """A few seconds of copying without a change of the order."""

    rate: float
    source_rate: float  # at which the bytes reach the source itself
    is_backlog: bool  # the source has all of the files that are being copied
    source_receives: bool


class SlowHostDetector:
    """A slow link has two ends. The sender is moved first, and the receiver if the next link is slow too."""

    def __init__(self) -> None:
        self._best, self._has_measured = 0.0, False
        self._moved: list[str] = []  # since the rate was last good

    def to_move(self, position: Position, measured: Measurement, last_moved: PeerStatus) -> str | None:
        """Which end goes to the end of the chain: "source", "host" or neither."""
        is_first = measured.is_backlog and not measured.source_rate
        is_new = not (self._has_measured or position.level or last_moved.level)
        self._has_measured = True
        if is_first and is_new and position.rank + 1 < len(position.peers):
            # Nothing shows what rate is possible, until a second host has had the first place.
            return "host"
        self._best = max(self._best, measured.rate)
        possible = max(
            measured.source_rate,
            self._best if measured.is_backlog else 0,
            last_moved.rate_when_moved if is_first else 0,
        )
        if measured.rate >= _SLOW * possible:
            self._moved.clear()
            return None
        if "host" in self._moved:
            return None
        end = "source" if measured.source_receives and not self._moved else "host"
        self._moved.append(end)
        if end == "host":
            self._best = measured.rate
        return end
