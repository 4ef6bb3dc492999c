"""Which hosts `drain` and `resume` act on, and the rollout that stops their engines."""

from collections.abc import Collection, Iterable
from dataclasses import replace

from k3prov.common import paths
from k3prov.common.errors import InputError, unknown
from k3prov.common.text import listed
from k3prov.facts.cluster_record import DrainMark, newest_record
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy import routers
from k3prov.ops.deploy.batches import Batch, stopping_batch
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.diff import HostDiff, in_start_order, is_engine_service
from k3prov.ops.deploy.model import Rollout
from k3prov.ops.deploy.record import with_record
from k3prov.plan.cluster import Cluster, MaintenanceRequest, hosts_in_scope
from k3prov.plan.maintenance import stored_maintenance


def drain_rollout(inventory: Inventory, current: CurrentState, mark: DrainMark) -> Rollout:
    engines = deployed_engines(inventory, current)
    chosen, stored = _to_drain(inventory, engines, current), stored_maintenance(inventory, current.hosts)
    # Draining again keeps who and since, unless it gives another reason.
    marks = {
        h: mark
        for h in chosen
        if h not in stored.drained or mark.reason not in (None, stored.drained[h].reason)
    }
    affected = {peer for host in chosen for peer in _engine_hosts(engines.values(), host)}
    batch = batch_to_stop(current, affected)
    rollout = Rollout(
        batch.diffs, current.interrupted_by(batch.diffs), batches=(batch,) if batch.diffs else ()
    )
    # Unlike a restart, this is asked for by name. It needs a yes only if no engine is left.
    in_use = tuple(name for name, hosts in engines.items() if affected & set(hosts))
    rollout = replace(rollout, interrupts=_last_engines(current, batch), stopped=in_use)
    name = newest_record(inventory, current.hosts).name  # only apply names a deployment
    return with_record(
        rollout, inventory, current, name, stored, replace(stored, drained=stored.drained | marks)
    )


def deployed_engines(inventory: Inventory, current: CurrentState) -> dict[str, tuple[str, ...]]:
    """The record knows those whose hosts are all down."""
    idle = stored_maintenance(inventory, current.hosts).displaced
    states = [deployed.state for host, deployed in current.hosts.items() if host not in idle]
    stored = newest_record(inventory, current.hosts).engines
    return {name: hosts for name, hosts in stored.items() if current.hosts.keys().isdisjoint(hosts)} | {
        state.engine: state.engine_hosts for state in states if state and state.engine
    }


def batch_to_stop(current: CurrentState, hosts: Collection[str]) -> Batch:
    """Stops the engines on these hosts, and keeps them from starting at boot. Their files stay."""
    diffs = {}
    for host, deployed in current.hosts.items():
        units = {n: unit for n, unit in deployed.units.items() if is_engine_service(n) or n == paths.WATCHDOG}
        if host in hosts and any(unit.running or unit.enabled for unit in units.values()):
            services = in_start_order(units)[::-1]
            diffs[host] = HostDiff(stop=services, disable=services)
    return stopping_batch(current, diffs)


def resume_request(cluster: Cluster) -> MaintenanceRequest:
    """With neither --engine nor --limit, every drained host."""
    inventory, drained = cluster.inventory, cluster.maintenance.drained
    named = inventory.matched_hosts or (hosts_in_scope(cluster) if inventory.options.only_engine else None)
    hosts = tuple(drained if named is None else named)
    left = {host: mark for host, mark in drained.items() if host not in hosts}
    waiting = {peer for host in hosts for peer in cluster.peers(host) if peer in left}
    notes = [f"Still drained, so its engine stays stopped: {listed(sorted(waiting))}."] if waiting else []
    if drained.keys().isdisjoint(hosts):
        notes.append(f"{listed(hosts)}: not drained." if hosts else "Nothing is drained.")
    elif any(map(cluster.out_of_service.issuperset, inventory.pools.values())):
        # With no engine in a pool, apply has left the routers and gateways as they were.
        hosts = tuple(inventory.hosts)
    return replace(
        cluster.request,
        maintenance=replace(cluster.maintenance, drained=left),
        resumed=hosts,
        notes=tuple(notes),
    )


def _to_drain(
    inventory: Inventory, engines: dict[str, tuple[str, ...]], current: CurrentState
) -> tuple[str, ...]:
    if not engines:
        raise InputError("No engine is deployed, so there is nothing to drain.")
    if (name := inventory.options.only_engine) is None:
        return inventory.matched_hosts
    if name not in engines and (unread := [host for host in inventory.hosts if host not in current.hosts]):
        raise InputError(
            f"--engine: no host that was read has {name}. If it is on {listed(unread)}, use --limit."
        )
    if name not in engines:
        raise unknown("--engine", name, sorted(engines))
    return tuple(host for host in engines[name] if host in inventory.hosts)


def _engine_hosts(engines: Iterable[tuple[str, ...]], host: str) -> tuple[str, ...]:
    return next((hosts for hosts in engines if host in hosts), (host,))


def _last_engines(current: CurrentState, batch: Batch) -> tuple[str, ...]:
    """Those that serve, and that the guard cannot vouch for, as with no router."""
    guarded = {url for checks in batch.guard.checks.values() for check in checks for url in check.leaving}
    addresses = set(map(routers.address_of, guarded))
    unguarded = {
        host: diff
        for host, diff in batch.diffs.items()
        if (state := current.hosts[host].state)
        and state.engine_hosts[:1] == (host,)
        and state.address not in addresses
        and current.is_routed(state.address)
    }
    return current.interrupted_by(unguarded)
