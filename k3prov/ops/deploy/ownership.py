"""Keeps one inventory from changing the hosts of another."""

from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from k3prov.checks.deployment import owner
from k3prov.common import paths
from k3prov.common.addresses import is_loopback
from k3prov.facts.cluster_record import ClusterRecord, newest_record, other_owner, stored_record
from k3prov.facts.deployed import Deployed
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy import routers
from k3prov.ops.deploy.current import CurrentState, deployed_after
from k3prov.ops.deploy.diff import HostDiff


def other_owners(inventory: Inventory, hosts: Mapping[str, Deployed]) -> dict[str, str]:
    """By host, the other deployment that has it, unless that check is waived."""
    owners = {host: other_owner(inventory, deployed) for host, deployed in hosts.items()}
    return {
        h: name for h, name in owners.items() if name and owner.id not in inventory.hosts[h].settings.waive
    }


def cut_off_hosts(
    inventory: Inventory, current: CurrentState, diffs: Mapping[str, HostDiff]
) -> tuple[str, ...]:
    """The hosts outside the inventory that would lose an engine or their router.

    With the name that the hosts store, the inventory is known to be theirs, and has dropped those on purpose.
    """
    name = inventory.settings.name
    states = (deployed.state for deployed in current.hosts.values())
    inside = {*inventory.hosts, *current.addresses, *(state.address for state in states if state)}
    inside |= {
        address for h in inventory.hosts.values() for address in (h.ssh_host, h.settings.address or "")
    }
    known = newest_record(inventory, current.hosts).addresses
    inside |= {address for host, address in known.items() if host in inventory.hosts}
    hosts: set[str] = set()
    for host, deployed in current.hosts.items():
        record, diff = stored_record(deployed) or ClusterRecord(), diffs.get(host, HostDiff())
        # A new name shuts out the inventory that has the other hosts.
        if (record.name != name) if name else diff:
            names = {address: member for member, address in record.addresses.items()}
            users = [
                *_dependants(inventory, current, host, diff, record),
                *(_partners(deployed) if name else ()),
            ]
            hosts.update(names.get(user, user) for user in users if user not in inside)
    return tuple(sorted(hosts))


def _partners(deployed: Deployed) -> tuple[str, ...]:
    return (*(deployed.state.engine_hosts if deployed.state else ()), *routers.addresses(deployed.files))


def _dependants(
    inventory: Inventory, current: CurrentState, host: str, diff: HostDiff, record: ClusterRecord
) -> Iterator[str]:
    """By address where that is known, and otherwise by name."""
    deployed, after = current.hosts[host], deployed_after(current.hosts[host], diff)
    if deployed.state is None:
        return
    if "vllm" in deployed.units and current.serves(host):
        new_peers = after.state.engine_hosts if after.state else ()
        yield from (peer for peer in deployed.state.engine_hosts if peer not in new_peers)
        if record.routers:
            yield from (record.addresses.get(router, router) for router in record.routers)
        elif not record.serial and deployed.state.services.keys().isdisjoint(paths.PROXIES):
            entry = urlsplit(deployed.state.endpoint).hostname or ""
            yield from () if is_loopback(entry) or entry == inventory.settings.virtual_address else (entry,)
    if deployed.unit("router").running:
        dropped = set(routers.addresses(deployed.files)) - set(routers.addresses(after.files))
        yield from filter(current.is_routed, dropped)
