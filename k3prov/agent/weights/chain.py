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
# The levels from which hosts are slow, the slowest last, and of those that cannot download.
SLOW_LEVEL, NO_HUB_LEVEL = 10**6, 10**15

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
    """A few seconds of copying, in which the order did not change."""

    rate: float
    source: PeerStatus
    is_backlog: bool  # the source has all of the files that are being copied
    was_idle: bool = False  # a stream had to wait for its source, so the link was not the limit


class Move(NamedTuple):
    is_source: bool  # or else this host
    level: int
    reason: str


class SlowHostDetector:
    """A slow link has two ends. The sender is moved first, and the receiver if the next link is slow too.

    A receiver that is slow stays behind every other host until it keeps up again.
    """

    def __init__(self) -> None:
        self._best = 0.0
        self._missed = 0.0  # the rate that this host was found slow for missing
        self._has_measured = self._has_moved_source = self._was_slow = False

    def move(self, position: Position, measured: Measurement, known: Sequence[PeerStatus]) -> Move | None:
        """`known` has the status of this host, and of the peers that it has watched."""
        end = 1 + max((status.level for status in known if status.level < SLOW_LEVEL), default=0)
        if position.level >= SLOW_LEVEL:
            return self._while_slow(position.level, measured, end) if position.level < NO_HUB_LEVEL else None
        if measured.was_idle:
            return None
        rate, source, is_first = measured.rate, measured.source, not measured.source.is_relay
        is_new, self._has_measured, self._best = not self._has_measured, True, max(self._best, rate)
        if is_first and is_new and end == 1 and position.rank + 1 < len(position.peers):
            # Nothing shows what rate is possible, until a second host has had the first place.
            return Move(False, end, "The next host takes the first place, to compare the rates")
        first_rates = [status.rate_when_first for status in known if is_first and not self._was_slow]
        needed = _SLOW * max(source.rate, self._best if measured.is_backlog else 0, *first_rates)
        if rate > needed:
            self._has_moved_source = False
            return None
        if not (is_first or self._has_moved_source):
            self._has_moved_source = True
            return Move(True, end, "It may be slow, and goes to the end of the chain")
        self._has_moved_source, self._was_slow, self._missed = False, True, needed
        level = SLOW_LEVEL + int(10**12 / (rate + 1))
        return Move(False, level, "This host is slow, and goes behind the others")

    def _while_slow(self, level: int, measured: Measurement, end: int) -> Move | None:
        source, self._best = measured.source, measured.rate
        needed = _SLOW * source.rate if source.rate and source.level < SLOW_LEVEL else self._missed
        if measured.rate > needed or (measured.was_idle and not self._missed):
            self._has_moved_source, self._missed = False, 0
            return Move(False, end, "This host keeps up again")
        if measured.was_idle or self._has_moved_source or not 0 < source.level < SLOW_LEVEL:
            return None
        # A sender that was moved may be the slow end after all. If it is not, it comes back by itself.
        self._has_moved_source = True
        return Move(True, level + 1, "It goes behind this host, to compare the rates")
