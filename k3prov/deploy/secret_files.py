"""The files on a host that only root may read, and the services that read them."""

from collections.abc import Mapping

from k3prov import paths
from k3prov.inventory.model import Host
from k3prov.inventory.secrets import API_KEY, env_file
from k3prov.plan.model import Service


def takes_secrets(host: Host, service: Service) -> bool:
    """Under P/D the router does not pass on the client's key, and needs the engines' for itself."""
    if service.name == "router":
        return API_KEY in host.secrets and "--vllm-pd-disaggregation" in service.argv
    return bool(host.secrets) and service.name == "vllm"


def secret_files(host: Host, secrets: Mapping[str, str]) -> dict[str, str]:
    """By path, all that a service of this host could need. All but one are in paths.SECRET_FILES."""
    return {paths.SECRETS: env_file(secrets)}


def secrets_needed(host: Host, service: Service) -> tuple[str, ...]:
    """The paths of those that this service reads."""
    return (paths.SECRETS,) if takes_secrets(host, service) else ()
