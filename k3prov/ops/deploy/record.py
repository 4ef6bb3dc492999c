"""The record of the deployment that a rollout leaves on the hosts."""

import time
from collections.abc import Mapping
from dataclasses import replace

from k3prov.common.text import listed
from k3prov.facts.cluster_record import FILE, ClusterRecord, Maintenance, newest_record, stored_records
from k3prov.facts.deployed import Deployed
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.model import Rollout


def with_record(
    rollout: Rollout,
    inventory: Inventory,
    current: CurrentState,
    name: str | None,
    before: Maintenance,
    maintenance: Maintenance,
    addresses: Mapping[str, str] | None = None,
) -> Rollout:
    """`addresses` has those that the plan gives."""
    old, hosts = newest_record(inventory, current.hosts), current.after(rollout.diffs).hosts
    states = {host: deployed.state for host, deployed in hosts.items() if deployed.state}
    unread = inventory.hosts.keys() - hosts.keys()
    engines = {engine: members for engine, members in old.engines.items() if set(members) <= unread}
    record = ClusterRecord(
        # A host that missed a `down` must not have a higher one than the deployment that follows.
        serial=max(old.serial + 1, int(time.time())),
        name=name,
        addresses={host: address for host, address in old.addresses.items() if host in inventory.hosts}
        | {host: address for host, address in (addresses or {}).items() if host in hosts}
        | {host: state.address for host, state in states.items()},
        engines={n: members for n, members in engines.items() if not maintenance.replaced.keys() & members}
        | {state.engine: state.engine_hosts for state in states.values() if state.engine},
        routers=tuple(
            host
            for host in inventory.hosts
            if (host in old.routers if host in unread else "router" in hosts[host].units)
        ),
        maintenance=maintenance,
    )
    holders = tuple(
        host for host in hosts if hosts[host].units or host in {*before.drained, *maintenance.drained}
    )
    changes = _changes(replace(old, maintenance=before), record)
    if not changes and (stale := _stale_copies(inventory, current.hosts, record)):
        changes = (f"a new copy of cluster.json for {listed(stale)}",)
    return replace(rollout, record=record, record_hosts=holders, record_changes=changes)


def _changes(old: ClusterRecord, new: ClusterRecord) -> tuple[str, ...]:
    before, after = old.maintenance, new.maintenance
    lines = [f"the name {new.name}" if new.name else "no name"] if old.name != new.name else []
    for host in dict.fromkeys((*before.replaced, *after.replaced)):
        was, now = before.replaced.get(host, host), after.replaced.get(host, host)
        lines += [f"{now} in the place of {was}"] if was != now else []
    if drained := [host for host, mark in after.drained.items() if before.drained.get(host) != mark]:
        lines.append(f"the drain of {listed(drained)}")
    if resumed := [host for host in before.drained if host not in after.drained]:
        lines.append(f"the end of the drain of {listed(resumed)}")
    return tuple(lines)


def _stale_copies(inventory: Inventory, hosts: Mapping[str, Deployed], record: ClusterRecord) -> list[str]:
    """A deployment with no name and nothing drained needs no record, so an upgrade changes nothing."""
    copies, wanted = stored_records(inventory, hosts), (record.name, record.maintenance)
    return [
        host
        for host, deployed in hosts.items()
        if deployed.units
        and (
            FILE in deployed.damaged
            or ((copy := copies.get(host, ClusterRecord())).name, copy.maintenance) != wanted
        )
    ]
