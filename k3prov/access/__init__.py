"""Who may reach what: the gateway in front of the endpoint, and the firewall around what is behind it."""

import ipaddress

from k3prov.inventory.model import Inventory
from k3prov.inventory.secrets import API_KEY
from k3prov.plan.model import Service

GATEWAY = "gateway"
LOOPBACK = "127.0.0.1"


def keyed(inventory: Inventory) -> bool:
    """A replay has no secrets, and is planned as the hosts were that it was recorded from."""
    host = inventory.hosts[inventory.gpu_hosts[0]]
    return API_KEY in host.secrets or bool(host.settings.recorded_with_key and host.settings.recording)


def has_gateway(inventory: Inventory) -> bool:
    return keyed(inventory) or bool(inventory.settings.tls_certificate)


def local_address(service: Service, address: str) -> str:
    """Where a service answers the host that it runs on, which has `address`."""
    return service.bound or address


def ip_of(address: str | None) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """None for a name, which is all that is known of a host that was not read."""
    try:
        return ipaddress.ip_address(address or "")
    except ValueError:
        return None


def is_loopback(address: str | None) -> bool:
    ip = ip_of(address)
    return ip.is_loopback if ip else address == "localhost"
