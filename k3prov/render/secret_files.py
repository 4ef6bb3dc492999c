"""The files on a host that only root may read, and the services that read them."""

from collections.abc import Mapping
from contextlib import suppress

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.inventory.model import Host
from k3prov.inventory.secrets import API_KEY, env_file
from k3prov.plan.gateway import GATEWAY, keys, nginx, tls
from k3prov.plan.model import Service
from k3prov.plan.router import PD_FLAG


def takes_secrets(host: Host, service: Service) -> bool:
    """Under P/D the router does not pass on the client's key, and needs the engines' for itself."""
    if service.name == "router":
        return API_KEY in host.secrets and PD_FLAG in service.argv
    return bool(host.secrets) and service.name == "vllm"


def secret_files(host: Host, secrets: Mapping[str, str]) -> dict[str, str]:
    """By path, all that a service of this host could need. All but one are in paths.SECRET_FILES."""
    files = {paths.SECRETS: env_file(secrets)}
    if API_KEY in secrets or host.key_owners:
        files |= keys.key_files(host.key_owners, secrets)
    # A command that writes has already refused a bad certificate. It must not block status, logs or down.
    with suppress(InputError):
        if identity := tls.load(host.settings):
            files[nginx.TLS_FILE] = identity.pem
    return files


def secrets_needed(host: Host, service: Service) -> tuple[str, ...]:
    """The paths of the secret files that this service reads."""
    if service.name != GATEWAY:
        return (paths.SECRETS,) if takes_secrets(host, service) else ()
    # The environment file is not for nginx. k3prov reads the key from it for its own requests to the gateway.
    shared = (keys.KEY_FILE, keys.ENGINE_KEY_FILE, paths.SECRETS) if API_KEY in host.secrets else ()
    named = keys.NAMED_KEY_FILES if shared or host.key_owners else ()
    return (*shared, *named, *([nginx.TLS_FILE] if host.settings.tls_certificate else ()))
