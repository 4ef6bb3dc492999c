"""Addresses, routes and listening ports, from iproute2."""

import ipaddress
import json
import re
from dataclasses import dataclass, field, replace

from k3prov.facts import manifest
from k3prov.facts.recording import ReadError, Recording

# Bridges of container engines, and the USB link to the BMC, have the same address on every host.
_HOST_LOCAL = re.compile(r"docker|podman|cni|br-|virbr|veth|usb|bmc_")


@dataclass(frozen=True)
class Address:
    ip: str
    interface: str
    up: bool

    @property
    def routable(self) -> bool:
        ip = ipaddress.ip_address(self.ip)
        return not (ip.is_loopback or ip.is_link_local)


@dataclass(frozen=True)
class Route:
    network: str
    interface: str | None


@dataclass(frozen=True)
class Network:
    addresses: tuple[Address, ...]
    routes: tuple[Route, ...]
    mtus: dict[str, int] = field(default_factory=dict)  # by interface

    def find(self, ip: str) -> Address | None:
        return next((address for address in self.addresses if address.ip == ip), None)

    def without(self, ip: str | None) -> "Network":
        """Leaves out an address that moves between hosts, so that no plan depends on where it is."""
        return replace(self, addresses=tuple(address for address in self.addresses if address.ip != ip))

    def reaches(self, target: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
        return any(target in ipaddress.ip_network(route.network) for route in self.routes)

    def choose(self, ssh_host: str, interface: str | None) -> Address | None:
        """The address for peers: the one that SSH uses if the host has it, else the default route's."""
        default = {route.interface for route in self.routes if route.network.endswith("/0")}
        return max(
            (address for address in self.addresses if interface in (None, address.interface)),
            key=lambda a: (
                a.routable,
                a.up,
                a.ip == ssh_host,
                ":" not in a.ip,
                a.interface in default,
                not _HOST_LOCAL.match(a.interface),
            ),
            default=None,
        )


@dataclass(frozen=True)
class Listener:
    port: int
    process: str | None


def read_network(recording: Recording) -> Network:
    links = json.loads(recording.output(manifest.ADDRESSES))
    addresses = tuple(
        Address(
            ip=str(ipaddress.ip_address(entry["local"])),
            interface=str(link["ifname"]),
            up="UP" in link["flags"] and "NO-CARRIER" not in link["flags"],
        )
        for link in links
        for entry in link.get("addr_info", ())
        if "local" in entry
    )
    routes = _routes(recording.output(manifest.ROUTES), "0.0.0.0/0")
    try:
        routes += _routes(recording.output(manifest.ROUTES_V6), "::/0")
    except ReadError:
        if any(":" in address.ip and address.routable for address in addresses):
            raise
    return Network(
        addresses, routes, {str(link["ifname"]): int(link["mtu"]) for link in links if "mtu" in link}
    )


def read_hostname_addresses(recording: Recording) -> tuple[str, ...]:
    # getent exits 2 for a name that does not resolve.
    unresolved = recording.commands.get(manifest.RESOLVE_HOSTNAME, {}).get("rc") == 2
    lines = recording.output(manifest.RESOLVE_HOSTNAME, any_status=unresolved).splitlines()
    if not lines and not unresolved:
        raise ReadError("getent gave no answer")
    return tuple(dict.fromkeys(str(ipaddress.ip_address(line.split()[0])) for line in lines))


def _routes(output: str, default: str) -> tuple[Route, ...]:
    return tuple(
        Route(str(ipaddress.ip_network(default if r["dst"] == "default" else r["dst"])), r.get("dev"))
        for r in json.loads(output or "[]")
        if r.get("type", "unicast") == "unicast"
    )


def read_listeners(recording: Recording) -> tuple[Listener, ...]:
    listeners = []
    for line in recording.output(manifest.LISTENERS).splitlines():
        owner = re.search(r'\("([^"]*)",pid=([0-9]+)', line)
        _, _, _, local, _, *_ = line.split()
        port = int(local.rpartition(":")[2])
        listeners.append(Listener(port, f"{owner[1]} (pid {owner[2]})" if owner else None))
    return tuple(listeners)
