"""The check that a router host can carry k3prov_virtual_address."""

import ipaddress

from k3prov.checks.base import PREPARE, HostContext, Verdict, check, failed, passed, warned
from k3prov.common import paths
from k3prov.facts import require
from k3prov.facts.deployed import Deployed
from k3prov.facts.network import Network
from k3prov.facts.recording import Unavailable
from k3prov.render.keepalived import runs_keepalived


def lacks_keepalived(host: HostContext) -> bool:
    found = host.facts.keepalived
    return runs_keepalived(host.cluster, host.name) and isinstance(found, Unavailable) and found.absent


@check(
    "net.virtual_address",
    need="keepalived, and a free address in the subnet of the router's own",
    applies=lambda host: runs_keepalived(host.cluster, host.name),
    read_fix="Check that `keepalived --version` and `ip route` answer.",
)
def virtual_address(host: HostContext) -> Verdict:
    address = ipaddress.ip_address(host.cluster.inventory.settings.virtual_address or "")
    node = host.cluster.planned()[0].nodes[host.name]
    subnets = (
        ipaddress.ip_network(r.network)
        for r in require(host.facts.network).routes
        if r.interface == node.interface
    )
    own = ipaddress.ip_address(node.address)
    if not any(net.prefixlen and address in net and own in net for net in subnets):
        fix = "Choose a free address of that subnet. Across subnets, use a load balancer instead."
        return failed(f"{address} is outside the subnet of {own} on {node.interface}", fix)
    for name, facts in host.cluster.facts.items():
        is_ours = isinstance(facts.deployed, Deployed) and paths.KEEPALIVED in facts.deployed.units
        if isinstance(facts.network, Network) and facts.network.find(str(address)) and not is_ours:
            return failed(f"{address} is in use on {name}", "Choose a free address.")
    if lacks_keepalived(host):
        return failed("no keepalived", f"Run {PREPARE}, or install the package keepalived.")
    require(host.facts.keepalived)
    if node.cloud:
        fix = "Unset k3prov_virtual_address. `apply` then prints what the cloud's load balancer needs."
        return warned(f"a host on {node.cloud}, whose network may not follow an address that moves", fix)
    return passed(f"{address} on {node.interface}")


CHECKS = (virtual_address,)
