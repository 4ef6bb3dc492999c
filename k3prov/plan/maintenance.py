"""The inventory as the hosts' record amends it: spares in place of the hosts that they have replaced."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace

from k3prov.facts.cluster_record import ClusterRecord, Maintenance, newest_record
from k3prov.facts.deployed import Deployed
from k3prov.inventory.model import Host, Inventory
from k3prov.inventory.settings import Settings
from k3prov.recipes.offers import AUTO

# A spare keeps the settings that describe its machine, and takes those that describe the launch.
_OF_THE_LAUNCH = (
    *(field.name for field in fields(Settings) if field.metadata["scope"] == "pool"),
    *("engine", "extra_args", "extra_env", "container_args"),
)


def stored_maintenance(inventory: Inventory, hosts: Mapping[str, Deployed]) -> Maintenance:
    return in_force(inventory, newest_record(inventory, hosts).maintenance)


def in_force(inventory: Inventory, stored: Maintenance) -> Maintenance:
    """Without what an edit of the inventory has since overruled."""
    in_pools = {host for hosts in inventory.pools.values() for host in hosts}
    free = set(inventory.groups.get("spare", ()))
    for pool, hosts in inventory.pools.items():
        free.update(hosts if inventory.pool_settings(pool).strategy == AUTO else ())
    replaced = {host: spare for host, spare in stored.replaced.items() if host in in_pools}
    while lapsed := [host for host, spare in replaced.items() if spare not in {*free, *replaced}]:
        del replaced[lapsed[0]]
    return Maintenance(
        {host: mark for host, mark in stored.drained.items() if host in inventory.hosts},
        replaced,
        stored.router if stored.router in replaced and "router" not in inventory.groups else None,
    )


def with_replacements(inventory: Inventory, maintenance: Maintenance) -> Inventory:
    """A host that was replaced becomes a spare, unless it has a router."""
    if not (replaced := maintenance.replaced):
        return inventory
    in_use = set(replaced.values())
    groups = inventory.groups | ({"router": (maintenance.router,)} if maintenance.router else {})
    for pool, members in inventory.pools.items():
        groups[pool] = tuple(replaced.get(h, h) for h in members if h in replaced or h not in in_use)
    idle = (*groups.get("spare", ()), *replaced)
    groups["spare"] = tuple(h for h in idle if h not in in_use and h not in groups.get("router", ()))
    hosts = {spare: _in_place_of(inventory.hosts[spare], inventory.hosts[h]) for h, spare in replaced.items()}
    return replace(
        inventory, hosts=inventory.hosts | hosts, groups={name: g for name, g in groups.items() if g}
    )


def with_stored_addresses(inventory: Inventory, record: ClusterRecord, unread: Collection[str]) -> Inventory:
    """The routers list a host that is down by the address that it served on, which SSH may not use."""
    hosts = {
        name: replace(host, settings=replace(host.settings, address=record.addresses[name]))
        for name, host in inventory.hosts.items()
        if name in unread and name in record.addresses and not host.settings.address
    }
    return replace(inventory, hosts=inventory.hosts | hosts) if hosts else inventory


def _in_place_of(spare: Host, host: Host) -> Host:
    launch = {name: getattr(host.settings, name) for name in _OF_THE_LAUNCH}
    return replace(spare, settings=replace(spare.settings, **launch))
