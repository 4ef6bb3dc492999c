"""Runs the copies from the controller: start the sources, start the receivers, wait, and stop the sources."""

import json
import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from k3prov.agent.compile_cache.job import ENDED, SERVING, CacheJob, CacheJobStatus
from k3prov.agent.peer.channel import PeerAccess
from k3prov.agent.peer.networks import PeerAddress
from k3prov.common import paths
from k3prov.common.text import listed
from k3prov.facts.recording import ReadError
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.compile_cache.matching import CacheCopy, planned_copies
from k3prov.ops.stage.compile_cache.sources import with_sources_read
from k3prov.ops.stage.peers import peer_addresses
from k3prov.plan.cluster import Cluster

_LIMIT_S = 600  # a launch waits for the copy, which must not take longer than compiling would
_POLL_S = 10


@dataclass(frozen=True)
class CacheResult:
    copied_bytes: int = 0
    copied_from: tuple[str, ...] = ()
    error: str | None = None

    def followed_by(self, later: "CacheResult") -> "CacheResult":
        sources = tuple(dict.fromkeys((*self.copied_from, *later.copied_from)))
        return CacheResult(self.copied_bytes + later.copied_bytes, sources, later.error)


def copy_caches(cluster: Cluster, changed: Collection[str] | None = None) -> Calls[dict[str, CacheResult]]:
    """The result on each receiver. After a rollout, `changed` has the hosts that it changed."""
    in_play = set(cluster.facts)
    cluster = yield from with_sources_read(cluster, changed or ())
    copies = [copy for copy in planned_copies(cluster) if copy.host in in_play]
    copies = [copy for copy in copies if changed is None or not copy.was_tried]
    return (yield from _CopyRun(cluster, copies, in_play).run())


class _CopyRun:
    def __init__(self, cluster: Cluster, copies: Sequence[CacheCopy], in_play: Collection[str]) -> None:
        self._cluster, self._copies, self._in_play = cluster, copies, in_play
        self._secret = secrets.token_hex(32)
        self._seconds = min(cluster.inventory.settings.stage_timeout, _LIMIT_S)
        self._addresses: dict[str, list[PeerAddress]] = {}
        self._statuses: dict[str, CacheJobStatus] = {}

    def run(self) -> Calls[dict[str, CacheResult]]:
        sources = list(dict.fromkeys(peer for copy in self._copies for peer in copy.sources.values()))
        for host in (*sources, *(copy.host for copy in self._copies)):
            yield from self._read_addresses(host)
        started = [host for host in sources if host in self._addresses]
        for host in started:
            yield from self._start(host)
        for copy in (copy for copy in self._copies if copy.host in self._addresses):
            serving = [peer for peer in copy.sources.values() if self._statuses[peer].state == SERVING]
            yield from self._start(
                copy.host, key=copy.key, record=paths.COMPILE_CACHE_RECORD, sources=serving
            )
        unfinished = yield from self._wait([copy.host for copy in self._copies])
        results = {copy.host: self._result(copy) for copy in self._copies}
        for host in (*started, *unfinished):
            yield from self._call(host, {"operation": "stop"}, f"{host}: stopping")
        return results

    def _call(self, host: str, request: dict[str, Any], message: str) -> Calls[Any]:
        """None if the call failed, which ends the host's part."""
        try:
            return (yield HostCall(host, request, message))
        except ReadError as error:
            self._fail(host, error.unavailable.reason)
            return None

    def _fail(self, host: str, reason: str) -> None:
        earlier = self._statuses.get(host, CacheJobStatus())
        self._statuses[host] = CacheJobStatus(ENDED, earlier.copied, [*earlier.errors, reason])

    def _read_addresses(self, host: str) -> Calls[None]:
        reported = yield from self._call(host, {"operation": "addresses"}, f"{host}: reading the addresses")
        if reported is None:
            return
        # The plan has only a guess for a host outside --limit.
        state = None if host in self._in_play else self._cluster.deployed(host).state
        main = state.address if state else self._cluster.detected_site().nodes[host].address
        if addresses := peer_addresses(self._cluster, main, reported):
            self._addresses[host] = addresses
        else:
            self._fail(host, "it has no address in k3prov_stage_network")

    def _start(self, host: str, **fetching: Any) -> Calls[None]:
        access = PeerAccess(host, self._cluster.inventory.settings.stage_port, self._secret, self._addresses)
        job = CacheJob(asdict(access), paths.COMPILE_CACHE, self._seconds, **fetching)
        request = {"operation": "start", "job": json.dumps(asdict(job))}
        yield from self._update(host, request, f"{host}: starting")

    def _update(self, host: str, request: dict[str, Any], message: str) -> Calls[None]:
        if status := (yield from self._call(host, request, message)):
            self._statuses[host] = CacheJobStatus(**status)

    def _wait(self, hosts: Iterable[str]) -> Calls[list[str]]:
        """Returns the hosts that ran out of time."""
        end = time.monotonic() + self._seconds
        while hosts := [host for host in hosts if self._statuses[host].state != ENDED]:
            wait = max(min(end - time.monotonic(), _POLL_S), 0)
            request = {"operation": "poll", "wait": wait}
            for host in hosts[:1] if wait else hosts:
                yield from self._update(host, request, f"copying to {listed(hosts)}")
            if not wait:
                break
        late = [host for host in hosts if self._statuses[host].state != ENDED]
        for host in late:
            self._fail(host, f"not done in {self._seconds} s")
        return late

    def _result(self, copy: CacheCopy) -> CacheResult:
        status = self._statuses[copy.host]
        errors = [
            f"from {peer}: {listed(self._statuses[peer].errors) or 'its job did not start in time'}"
            for peer in copy.sources.values()
            if self._statuses[peer].state != SERVING
        ]
        error = listed([*status.errors, *errors], between="; ") or None
        return CacheResult(sum(status.copied.values()), tuple(status.copied), error)
