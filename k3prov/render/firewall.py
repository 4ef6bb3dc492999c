"""An nftables table of k3prov's own, for the HTTP ports that cannot be bound to loopback.

It only rejects, and only on those ports, so a site's own rules still apply. For an engine that has kept
k3prov_port, it redirects the port that the routers use.
"""

import ipaddress
from collections.abc import Iterator
from typing import NamedTuple

from k3prov.common import paths
from k3prov.common.addresses import ip_of
from k3prov.common.templates import render
from k3prov.facts.network import Network
from k3prov.plan.cluster import Cluster
from k3prov.plan.model import Service

TABLE = "inet k3prov"
RULES_FILE = paths.nft_rules(paths.FIREWALL)

_Ip = ipaddress.IPv4Address | ipaddress.IPv6Address


class FirewallDependency(NamedTuple):
    """What the unit of a service needs, so that it never listens on an open port."""

    units: tuple[str, ...] = ()  # to want, and to start after
    commands: tuple[tuple[str, ...], ...] = ()  # that must succeed first


def firewall_dependency(service: Service) -> FirewallDependency:
    if not service.closed:
        return FirewallDependency()
    return FirewallDependency((paths.unit(paths.FIREWALL),), (("nft", "-f", RULES_FILE),))


def closed_ports(cluster: Cluster, host: str) -> list[int]:
    return sorted(port for service in cluster.services(host).values() for port in service.closed)


def firewall_files(cluster: Cluster, host: str) -> dict[str, str]:
    """By path. Empty where the host has no port to close, and no engine to redirect to."""
    closed, engine = closed_ports(cluster, host), cluster.services(host).get("vllm")
    redirect = engine.redirect if engine else None
    if not (closed or redirect):
        return {}
    routers = sorted(set(_router_addresses(cluster, host)), key=lambda ip: (ip.version, ip))
    rules = render(
        "rules.nft",
        table=TABLE,
        closed=closed,
        engine_ports=engine.closed if engine else (),
        routers=routers,
        redirect=redirect,
    )
    unit = render("firewall.service", table=TABLE, rules=RULES_FILE, closed=closed)
    return {RULES_FILE: rules, paths.unit_file(paths.FIREWALL): unit}


def _router_addresses(cluster: Cluster, host: str) -> Iterator[_Ip]:
    site, plan = cluster.planned()
    engine = plan.hosts[host].get("vllm")
    target = ip_of((engine and engine.bound) or site.nodes[host].address)
    for name, services in plan.hosts.items():
        if "router" not in services or name == host:
            continue
        # A name would be looked up at boot, and a failure there would keep the engine down.
        if address := ip_of(site.nodes[name].address):
            yield address
        network = cluster.facts[name].network if name in cluster.facts else None
        if isinstance(network, Network) and target:
            yield from _source_addresses(network.without(cluster.inventory.settings.virtual_address), target)


def _source_addresses(network: Network, target: _Ip) -> Iterator[_Ip]:
    """The addresses that a host with several may connect from: those where its route to `target` leaves."""
    routes = [(ipaddress.ip_network(route.network), route.interface) for route in network.routes]
    lengths = [(net.prefixlen, interface) for net, interface in routes if target in net]
    longest = max((length for length, _ in lengths), default=0)
    interfaces = {interface for length, interface in lengths if length == longest}
    for address in network.addresses:
        ip = ipaddress.ip_address(address.ip)
        if address.interface in interfaces and address.routable and ip.version == target.version:
            yield ip
