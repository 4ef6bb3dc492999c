"""The gateway: nginx in front of the endpoint, which checks the API keys and terminates TLS."""

from k3prov.inventory.model import Inventory
from k3prov.inventory.secrets import API_KEY
from k3prov.plan.model import Service

GATEWAY = "gateway"


def has_shared_key(inventory: Inventory) -> bool:
    """Whether k3prov_api_key is set. A replay has no secret, and goes by k3prov_recorded_with_key."""
    host = inventory.hosts[inventory.gpu_hosts[0]]
    return API_KEY in host.secrets or bool(host.settings.recorded_with_key and host.settings.recording)


def has_api_key(inventory: Inventory) -> bool:
    return has_shared_key(inventory) or bool(inventory.hosts[inventory.gpu_hosts[0]].key_owners)


def has_gateway(inventory: Inventory) -> bool:
    return has_api_key(inventory) or bool(inventory.settings.tls_certificate)


def local_address(service: Service, address: str) -> str:
    """The address at which a service is reached from its own host, whose address is `address`."""
    return service.bound or address
