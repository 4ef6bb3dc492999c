"""Splits a change into batches. Each is applied, verified and saved before the next begins."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from k3prov.common import paths
from k3prov.common.text import engine_title, listed
from k3prov.facts.history import digest
from k3prov.ops.deploy import routers
from k3prov.ops.deploy.change import RequestedChange, ServiceGroup, group_services, key_diffs
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.diff import HostDiff, in_start_order
from k3prov.ops.deploy.guard import Guard, guard_of
from k3prov.ops.deploy.monitor import Phase
from k3prov.ops.deploy.phases import phases_of
from k3prov.plan.balancer import BALANCER


@dataclass(frozen=True)
class RouterUpdate:
    """The changes to one running router's list of engines during a batch."""

    address: str
    port: int
    leave: tuple[str, ...]  # engines' URLs, removed before the batch
    join: tuple[str, ...]  # added after it
    mode: str = "vllm-router"  # as the module `workers` names it


@dataclass(frozen=True)
class Batch:
    title: str
    diffs: dict[str, HostDiff]
    before: dict[str, str]  # by host, the digest of the files that the diff starts from
    after: dict[str, str]
    serving: tuple[str, ...] = ()  # hosts that answered before the batch
    phases: tuple[Phase, ...] = ()
    routing: dict[str, RouterUpdate] = field(default_factory=dict)  # by the router's host
    drains: tuple[str, ...] = ()  # hosts whose requests are waited for
    engines: tuple[str, ...] = ()  # those that it launches, or finds running but unverified
    interrupts: bool = False
    canary: str | None = None  # the engine that must pass smoke before a later batch may stop another
    only_keys: bool = False  # it loads named keys, which are neither verified nor saved
    only_stops: bool = False  # it takes engines out of service, and launches nothing
    guard: Guard = field(default_factory=Guard)


def split_into_batches(
    current: CurrentState, change: RequestedChange, *, together: bool = False
) -> tuple[Batch, ...]:
    batches = []
    groups = group_services(current, change, together)
    # A key that is revoked must not work on for the hours that the engines may take, or if they fail.
    if any(group.has_engines for group in groups) and (keys := key_diffs(current, change)):
        digests = {host: digest(current.hosts[host].files) for host in keys}
        batches.append(Batch("the keys", keys, digests, digests, only_keys=True))
        change = change.after(keys)
        groups = group_services(current, change, together)
    for group in groups:
        diffs = change.diffs(current, group.services)
        diffs = {
            host: _with_port_conflicts_stopped(current, change, host, diff) for host, diff in diffs.items()
        }
        batch = _batch(current, change, group, diffs)
        batches.append(replace(batch, guard=Guard()) if together else batch)
        current, change = current.after(diffs), change.after(diffs)
    launching = [index for index, batch in enumerate(batches) if batch.engines]
    if any(batches[index].interrupts for index in launching[1:]):
        first = batches[launching[0]]
        batches[launching[0]] = replace(first, canary=first.engines[0])
    return tuple(batches)


def stopping_batch(current: CurrentState, diffs: dict[str, HostDiff]) -> Batch:
    """For diffs that only stop or remove services."""
    group = ServiceGroup({host: set() for host in diffs}, has_engines=True)
    states = (current.hosts[host].state for host in diffs)
    title = listed(dict.fromkeys(engine_title(state.engine) for state in states if state and state.engine))
    return replace(_batch(current, RequestedChange({}, {}, 0), group, diffs), title=title, only_stops=True)


def _with_port_conflicts_stopped(
    current: CurrentState, change: RequestedChange, host: str, diffs: HostDiff
) -> HostDiff:
    """A router or gateway that is removed or moved may still hold the port that this host's engine takes."""
    old, new = current.hosts[host].state, change.targets[host].state
    if not (old and new):
        return diffs
    taken = {port for name in diffs.start if name in new.services for port in new.services[name].ports}
    conflicting = [name for name, service in old.services.items() if taken & set(service.ports)]
    stop = [name for name in conflicting if name in change.services[host] and name not in diffs.start]
    return replace(diffs, stop=in_start_order((*diffs.stop[::-1], *stop))[::-1])


def _batch(
    current: CurrentState, change: RequestedChange, group: ServiceGroup, diffs: dict[str, HostDiff]
) -> Batch:
    result = current.after(diffs)
    states = {host: state for host in diffs if (state := result.hosts[host].state)}
    watched = {
        host: [name for name in state.services if name in group.services[host]]
        if group.has_engines
        else [name for name in state.services if name in group.services[host] and name in paths.PROXIES]
        for host, state in states.items()
    }
    launched = {host: states[host] for host, names in watched.items() if "vllm" in names}
    engines = tuple(dict.fromkeys(state.engine for state in launched.values() if state.engine))
    routing = _routing(current, change, diffs, {state.address for state in launched.values()})
    leaving = {routers.address_of(url) for update in routing.values() for url in update.leave}
    # Also one that was down when it was read: its watchdog may have brought it back since.
    old = {host: current.hosts[host].state for host in diffs if "vllm" in diffs[host].stop}
    return Batch(
        title=listed(map(engine_title, engines)) if engines else listed(diffs),
        diffs=diffs,
        before={host: digest(current.hosts[host].files) for host in diffs},
        after={host: digest(result.hosts[host].files) for host in diffs},
        serving=tuple(host for host in diffs if current.is_answering(host)),
        phases=phases_of(states, watched, change.timeout),
        routing=routing,
        drains=tuple(host for host, state in old.items() if state and state.address in leaving),
        engines=engines,
        interrupts=bool(current.interrupted_by(diffs)),
        guard=guard_of(
            current, [h for h in diffs if "vllm" in diffs[h].stop], _lists(current, change, routing)
        ),
    )


def _lists(
    current: CurrentState, change: RequestedChange, routing: Mapping[str, RouterUpdate]
) -> dict[str, list[str]]:
    """By the host of each router, its engines, with those that an earlier batch can have added."""
    lists = {host: list(routers.workers(current.hosts[host].files)) for host in routing}
    for host in routing.keys() & change.targets.keys():
        lists[host] += (
            routers.workers(change.targets[host].files) if routing[host].mode != "disaggregated" else ()
        )
    return lists


def _routing(
    current: CurrentState, change: RequestedChange, diffs: Mapping[str, HostDiff], launched: Collection[str]
) -> dict[str, RouterUpdate]:
    """`launched` has the addresses of the hosts whose engine the batch verifies."""
    states = (current.hosts[host].state for host, diff in diffs.items() if "vllm" in diff.stop)
    stopped = {state.address for state in states if state}
    updates = {}
    for host, deployed in current.hosts.items():
        entry = deployed.state.services.get("router") if deployed.state else None
        old = routers.workers(deployed.files)
        if not (deployed.state and entry and entry.http_port and old and deployed.unit("router").running):
            continue
        diff, target = diffs.get(host, HostDiff()), change.targets.get(host)
        new = routers.workers(target.files) if target else old
        list_changed = paths.unit_file("router") in diff.write and "router" not in diff.stop
        leave = [
            url for url in old if routers.address_of(url) in stopped or (list_changed and url not in new)
        ]
        join = [
            url for url in new if routers.address_of(url) in launched or (list_changed and url not in old)
        ]
        mode = routers.mode(deployed.files)
        if "router" in diff.stop and BALANCER in deployed.units and BALANCER not in diff.stop:
            mode = "haproxy"  # only that keeps its list
        elif "router" in diff.stop:
            join = []  # it starts with them
        if leave or join:
            updates[host] = RouterUpdate(deployed.state.address, entry.http_port, (*leave,), (*join,), mode)
    return updates
