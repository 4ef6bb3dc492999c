"""The order in which `--rolling` repairs the hosts."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from k3prov.common.text import engine_title, listed
from k3prov.facts.deployed import Deployed
from k3prov.ops.prepare import front
from k3prov.ops.prepare.model import DriverVersions, HostRepairs, Turn
from k3prov.plan.cluster import Cluster, hosts_in_scope

# The reason tells a later run which drains are its own to end, and which driver they were for.
_REASON = "k3prov prepare --rolling"
_OWN_REASON = re.compile(rf"{_REASON}(?:, to NVIDIA driver ([0-9.]+))?")

HostsTest = Callable[[tuple[str, ...]], bool]


def drain_reason(cluster: Cluster, versions: DriverVersions) -> str:
    upgrades = versions.nvidia and cluster.inventory.options.drivers
    return f"{_REASON}, to NVIDIA driver {versions.nvidia}" if upgrades else _REASON


def own_drains(cluster: Cluster) -> dict[str, str | None]:
    """The hosts that `--rolling` has drained, each with the driver that it was to get."""
    marks = cluster.maintenance.drained.items()
    return {host: match[1] for host, mark in marks if (match := _OWN_REASON.fullmatch(mark.reason or ""))}


def with_unfinished_upgrade(cluster: Cluster, versions: DriverVersions) -> DriverVersions:
    return replace(versions, nvidia=versions.nvidia or next(filter(None, own_drains(cluster).values()), None))


def drained_by_operator(cluster: Cluster) -> set[str]:
    """With the other hosts of their engines."""
    hosts = cluster.maintenance.drained.keys() - own_drains(cluster).keys()
    return {peer for host in hosts for peer in cluster.peers(host)}


def engines_to_roll(cluster: Cluster) -> dict[str, tuple[str, ...]]:
    """The deployed engines that `--rolling` may drain and resume."""
    launched = {
        host
        for host, facts in cluster.facts.items()
        if isinstance(facts.deployed, Deployed) and "vllm" in facts.deployed.units
    }
    hosts = (launched | own_drains(cluster).keys()) - drained_by_operator(cluster)
    return {engine.name: engine.hosts for host, engine in cluster.engines.items() if host in hosts}


def hosts_to_drain(cluster: Cluster) -> set[str]:
    """Those whose repairs are listed as if they were idle. One that is drained already shows if it is."""
    hosts = {host for members in engines_to_roll(cluster).values() for host in members}
    running = {
        host
        for host, facts in cluster.facts.items()
        if isinstance(facts.deployed, Deployed) and facts.deployed.unit("vllm").running
    }
    return hosts - (cluster.out_of_service - running)


def plan_turns(
    cluster: Cluster, by_host: Mapping[str, HostRepairs], serves: HostsTest, is_last: HostsTest
) -> tuple[Turn, ...]:
    """First what an earlier run left drained, then what serves nobody, and last what stops a router.

    `is_last` tells whether draining an engine now would leave its pool without one.
    """
    unordered = [_with_routers(cluster, by_host, turn) for turn in _turns(cluster, by_host)]
    unordered.sort(key=lambda t: (not t.was_drained, bool(t.routers), t.is_engine and serves(t.hosts)))
    turns: list[Turn] = []
    for turn in unordered:
        pool = next((hosts for hosts in cluster.inventory.pools.values() if turn.hosts[0] in hosts), ())
        relieved = any(earlier.is_engine and earlier.hosts[0] in pool for earlier in turns)
        turns.append(replace(turn, last_engine=turn.is_engine and not relieved and is_last(turn.hosts)))
    return tuple(turns)


def _turns(cluster: Cluster, by_host: Mapping[str, HostRepairs]) -> Iterator[Turn]:
    due, engines = [host for host, planned in by_host.items() if planned.due], engines_to_roll(cluster)
    idle = [host for host in due if not any(host in hosts for hosts in engines.values())]
    routers = [host for host in idle if front.stops_proxies(cluster.facts[host], by_host[host])]
    if together := tuple(host for host in idle if host not in routers):
        yield Turn(listed(together), together)
    unfinished = own_drains(cluster).keys() & set(hosts_in_scope(cluster))
    for name, hosts in engines.items():
        was_drained = not unfinished.isdisjoint(hosts)
        if was_drained or not set(due).isdisjoint(hosts):
            yield Turn(engine_title(name), hosts, is_engine=True, was_drained=was_drained)
    yield from (Turn(host, (host,)) for host in routers)


def _with_routers(cluster: Cluster, by_host: Mapping[str, HostRepairs], turn: Turn) -> Turn:
    routers = [h for h in turn.hosts if h in by_host and front.stops_proxies(cluster.facts[h], by_host[h])]
    alone = [host for host in routers if not front.other_routers(cluster, host)]
    return replace(turn, routers=tuple(routers), only_routers=tuple(alone))
