"""Resolves an image's name to a pin, from its registry or from the images that the hosts have."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from k3prov.artifacts.image_names import ImageName, ImagePin, parse_name
from k3prov.artifacts.images import HostImages
from k3prov.common.errors import InputError
from k3prov.facts.images import Image, normalized_name, repository_of
from k3prov.inventory import values
from k3prov.inventory.secrets import REGISTRY_PASSWORD
from k3prov.ops.stage import Calls, HostCall
from k3prov.plan.cluster import Cluster


@dataclass(frozen=True)
class RegistryImage:
    """A registry's description of one image."""

    pin: ImagePin | None = None
    layers: dict[str, int] = field(default_factory=dict)  # each one's compressed size, by its digest
    architectures: tuple[str, ...] = ()  # those that it is built for, if the host's is not among them
    manifest: str | None = None  # the digest of this architecture's own, where the pin may be a list's
    documents: dict[str, int] = field(default_factory=dict)  # the sizes of it and of the configuration


def query_registry(host: HostImages, name: ImageName) -> Calls[RegistryImage]:
    """Empty if the query fails. The container engine may still have a proxy or mirror of its own."""
    request = {
        "operation": "resolve",
        "runtime": host.runtime,
        "registry": name.registry,
        "repository": name.path,
        "version": name.digest or name.tag,
        "architecture": host.architecture,
    }
    reply = yield HostCall(host.name, request, f"resolving {name}", name.registry)
    if "digest" not in reply:
        return RegistryImage(architectures=tuple(reply.get("architectures", ())))
    pin = ImagePin(reply["id"], name.digest or reply["digest"], local=False)
    return RegistryImage(pin, reply["layers"], manifest=reply["digest"], documents=reply["documents"])


def login_for(cluster: Cluster, host: str, registry: str | None, variables: Mapping[str, Any]) -> str | None:
    """The login as in an auth file. It goes only to k3prov_registry, or else to the vLLM image's registry."""
    username = cluster.inventory.hosts[host].settings.registry_username
    try:
        password = "" if (value := variables.get(REGISTRY_PASSWORD)) is None else values.line(value)
    except ValueError as error:
        raise InputError(f"{REGISTRY_PASSWORD} (on {host}) {error}.") from None
    if bool(password) != bool(username):
        raise InputError(
            f"Set both k3prov_registry_username and {REGISTRY_PASSWORD} (on {host}), or neither."
        )
    mirror = cluster.inventory.settings.registry
    engine_image = cluster.services(next(iter(cluster.engines)))["vllm"].image
    allowed = mirror.partition("/")[0] if mirror else parse_name(engine_image).registry
    if not password or registry != allowed:
        return None
    return base64.b64encode(f"{username}:{password}".encode()).decode()


def pin_from_hosts(image: str, hosts: Sequence[HostImages]) -> ImagePin | None:
    """The image with this name on most of the hosts that run it, or else on most of those that have it."""
    copies = [(h, copy) for h, copy in _copies(image, hosts) if copy.architecture in (None, h.architecture)]
    copies = [(host, copy) for host, copy in copies if host.runs(image)] or copies
    if not copies:
        return None
    commonest = Counter(copy.id for _, copy in copies).most_common(1)[0][0]
    name = hosts[0].source(image)
    if name.digest and all(host.named(str(name)) for host, _ in copies):
        return ImagePin(commonest, name.digest, local=False)
    digests = (_digest(name, copy) for _, copy in copies if copy.id == commonest)
    return ImagePin(commonest, name.digest or next(filter(None, digests), None), local=True)


def pin_after_pull(image: str, host: HostImages) -> ImagePin | None:
    """Straight after a pull, the digest is known to be the registry's."""
    pin = pin_from_hosts(image, [host])
    return replace(pin, local=False) if pin and pin.digest else pin


def is_only_local(image: str, hosts: Sequence[HostImages]) -> bool:
    """Whether no registry ever had it. Podman gives its own builds a digest too, but under localhost."""
    copies = _copies(image, hosts)
    return bool(copies) and not any(_digest(host.source(image), copy) for host, copy in copies)


def _copies(image: str, hosts: Sequence[HostImages]) -> list[tuple[HostImages, Image]]:
    return [(host, copy) for host in hosts if (copy := host.tagged(image))]


def _digest(name: ImageName, image: Image) -> str | None:
    if name.registry == "localhost":
        return None
    prefix = f"{repository_of(normalized_name(str(name)))}@"
    return next((alias.removeprefix(prefix) for alias in image.names if alias.startswith(prefix)), None)
