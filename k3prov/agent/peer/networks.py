"""A host's addresses, and the networks between two hosts from the fastest to the slowest."""

from __future__ import annotations

import json
import socket
from collections.abc import Sequence
from ipaddress import ip_address, ip_interface, ip_network
from pathlib import Path
from typing import NamedTuple

from ..process import CommandError, output

_UNKNOWN_SPEED = 10_000  # a virtual machine's NIC reports none


class PeerAddress(NamedTuple):
    ip: str
    prefix: int = 0  # 0 if it is not known
    interface: str = ""
    speed: int = _UNKNOWN_SPEED  # Mb/s


Route = tuple[str, str]  # this host's address and the peer's


def local_addresses() -> list[PeerAddress]:
    """The global addresses of the interfaces that are up. Empty if they cannot be read."""
    try:
        links = json.loads(output("ip", "-json", "address", "show", "up", "scope", "global"))
    except (CommandError, ValueError):
        return []
    return [
        PeerAddress(entry["local"], entry["prefixlen"], link["ifname"], _speed(link["ifname"]))
        for link in links
        if "LOWER_UP" in link.get("flags", ())
        for entry in link.get("addr_info", ())
        if "local" in entry and not entry.get("tentative")
    ]


def source_address(target: str) -> str:
    """This host's address on its route to another. A UDP socket finds it without sending."""
    with socket.socket(socket.AF_INET6 if ":" in target else socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.connect((target, 9))
        return str(udp.getsockname()[0])


def _speed(interface: str) -> int:
    try:
        speed = int(Path("/sys/class/net", interface, "speed").read_text())
    except (OSError, ValueError):
        return _UNKNOWN_SPEED
    return speed if speed > 0 else _UNKNOWN_SPEED


def usable_addresses(
    main: str, addresses: Sequence[PeerAddress], network: str | None = None
) -> list[PeerAddress]:
    """The address for peers, and then those on faster interfaces. With a network, only those in it."""
    if network:
        subnet = ip_network(network, strict=False)
        return [address for address in addresses if ip_address(address.ip) in subnet]
    first = next((address for address in addresses if address.ip == main), PeerAddress(main))
    return [first, *(address for address in addresses if address.speed > first.speed)]


def routes_between(own: Sequence[PeerAddress], theirs: Sequence[PeerAddress]) -> list[list[Route]]:
    """The routes to try, in groups of one speed, the fastest first. The first addresses come last.

    Two addresses pair if they share a subnet, or else the interface's name, as on a routed fabric's rail.
    """
    fallback, own_ips = (own[0].ip, theirs[0].ip), {address.ip for address in own}
    groups: dict[int, list[Route]] = {}
    for remote in (address for address in theirs[1:] if address.ip not in own_ips):
        candidates = [local for local in own if (":" in local.ip) == (":" in remote.ip)]
        subnet = ip_interface(f"{remote.ip}/{remote.prefix}").network
        paired = [local for local in candidates if ip_address(local.ip) in subnet]
        same_name = [local for local in paired or candidates if local.interface == remote.interface]
        for local in (same_name or paired)[:1]:
            groups.setdefault(min(local.speed, remote.speed), []).append((local.ip, remote.ip))
    groups.setdefault(min(own[0].speed, theirs[0].speed), []).append(fallback)
    return [groups[speed] for speed in sorted(groups, reverse=True)]
