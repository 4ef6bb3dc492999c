"""The bridge that joins the hosts to each other and to the machine."""

import ipaddress
import json

from .names import MACHINE_ADDRESS, NUMBER, SUBNET
from .shell import LabError, call

BRIDGE = f"k3lab{NUMBER}"
NETWORK = ipaddress.IPv4Network(SUBNET)


def address(number: int) -> str:
    """Return the address of host n`number`."""
    return str(NETWORK[10 + number])


def create() -> None:
    """Make the bridge, unless the machine already uses the lab's addresses for something else."""
    for route in json.loads(call("ip", "-json", "-4", "route")):
        if route["dst"] != "default" and ipaddress.IPv4Network(route["dst"]).overlaps(NETWORK):
            raise LabError(f"the lab needs {SUBNET}, but this machine already has a route to {route['dst']}")
    # Left to itself a bridge takes its lowest port's MAC address, which changes when a host reboots.
    call("ip", "link", "add", BRIDGE, "address", "02:6b:33:00:00:01", "type", "bridge")
    call("ip", "address", "add", f"{MACHINE_ADDRESS}/{NETWORK.prefixlen}", "dev", BRIDGE)
    call("ip", "link", "set", BRIDGE, "up")


def remove() -> None:
    """Remove the bridge, and the links of dead hosts that the kernel has not yet collected."""
    ports = [name for name, master in _links().items() if master == BRIDGE]
    for name in [*ports, BRIDGE]:
        try:
            call("ip", "link", "delete", name)
        except LabError:
            if name in _links():
                raise


def _links() -> dict[str, str | None]:
    return {link["ifname"]: link.get("master") for link in json.loads(call("ip", "-json", "link"))}
