"""The state of the endpoint as a whole: who uses it, and which host has its virtual address."""

from collections.abc import Mapping
from dataclasses import astuple
from urllib.parse import urlsplit

from k3prov.common import paths
from k3prov.facts.key_usage import KeyUsage, RequestCounts
from k3prov.facts.network import Network
from k3prov.facts.observe import Observation
from k3prov.inventory.model import Inventory


def total_usage(inventory: Inventory, observations: Mapping[str, Observation]) -> KeyUsage | None:
    """Over all gateways. An owner who has sent nothing is listed too."""
    usages = [o.key_usage for o in observations.values() if o.key_usage and "gateway" in o.deployed.units]
    if not usages:
        return None
    names = {owner.name for host in inventory.hosts.values() for owner in host.key_owners}
    names.update(name for usage in usages for name in usage.owners)

    def total(name: str) -> RequestCounts:
        rows = (astuple(usage.owners.get(name, RequestCounts())) for usage in usages)
        return RequestCounts(*map(sum, zip(*rows, strict=True)))

    return KeyUsage(min(usage.since for usage in usages), {name: total(name) for name in sorted(names)})


def address_holders(observations: Mapping[str, Observation]) -> list[str] | None:
    """The hosts that have the virtual address now. None without one, or where addresses were not read."""
    networks = {
        host: (result.facts.network, urlsplit(result.deployed.state.endpoint).hostname or "")
        for host, result in observations.items()
        if paths.KEEPALIVED in result.deployed.units and result.deployed.state and result.facts
    }
    if not networks or not all(isinstance(network, Network) for network, _ in networks.values()):
        return None
    return [
        host for host, (network, ip) in networks.items() if isinstance(network, Network) and network.find(ip)
    ]
