"""The images that each host needs, and those that it has."""

from dataclasses import dataclass

from k3prov.artifacts.image_names import ImageName, ImagePin, has_registry, parse_name, parse_pin
from k3prov.facts.deployed import Deployed
from k3prov.facts.images import Image, ImageStore, architecture_of, normalized_name
from k3prov.facts.pins import Pins
from k3prov.facts.runtime import Runtime
from k3prov.inventory.settings import Settings
from k3prov.plan.cluster import Cluster, hosts_in_use


@dataclass
class HostImages:
    name: str  # the host's
    runtime: str
    architecture: str
    settings: Settings
    deployed: Deployed
    images: tuple[Image, ...]
    needs: tuple[str, ...] = ()  # as configured
    mirror: str | None = None
    required: bool = True  # false where a launch can go on without this host
    engine_image: str | None = None  # the one among `needs` that this host runs vLLM from

    def key(self, image: str) -> str:
        return f"{image} {self.architecture}"

    def pin(self, image: str, pins: Pins) -> ImagePin | None:
        return parse_pin(pins.values.get(self.key(image), ""))

    def source(self, image: str) -> ImageName:
        return parse_name(image, self.mirror)

    def named(self, *names: str) -> Image | None:
        """The first of these names that the host has."""
        return next((i for name in names for i in self.images if normalized_name(name) in i.names), None)

    def tagged(self, image: str) -> Image | None:
        """The image that has this name on the host. Podman names one that was built there localhost/NAME."""
        built_here = self.runtime == "podman" and not has_registry(image)
        return self.named(str(self.source(image)), image, *([f"localhost/{image}"] if built_here else []))

    def by_id(self, pin: ImagePin) -> Image | None:
        return next((image for image in self.images if image.id == pin.id), None)

    def reference(self, image: str, pin: ImagePin) -> str:
        """The pinned image as a container command names it. An image from an archive has no digest."""
        if pin.local or pin.digest is None:
            return pin.id
        by_digest = self.source(image).at(pin.digest)
        loaded = self.settings.image_archive and self.by_id(pin) and not self.named(by_digest)
        return pin.id if loaded else by_digest

    def has(self, image: str, pin: ImagePin) -> Image | None:
        """The pinned image, if the host has it."""
        reference = self.reference(image, pin)
        return self.by_id(pin) if reference == pin.id else self.named(reference)

    def runs(self, image: str) -> bool:
        state = self.deployed.state
        return state is not None and any(service.image == image for service in state.services.values())


def host_images(cluster: Cluster, host: str) -> HostImages | None:
    """None for a host whose container engine, architecture or state is not known. The checks say why."""
    facts, runtime = cluster.facts.get(host), cluster.runtime(host)
    if not (facts and facts.system.machine and isinstance(runtime, Runtime)):
        return None
    if not isinstance(facts.deployed, Deployed):
        return None
    store = facts.image_store
    engine = cluster.engines.get(host)
    return HostImages(
        host,
        runtime.name,
        architecture_of(facts.system.machine),
        cluster.inventory.hosts[host].settings,
        facts.deployed,
        store.engines[runtime.name] if isinstance(store, ImageStore) else (),
        needs=needed_images(cluster, host),
        mirror=cluster.inventory.settings.registry,
        required=bool(cluster.services(host)) and host in hosts_in_use(cluster),
        engine_image=cluster.services(host)["vllm"].image if engine else None,
    )


def all_host_images(cluster: Cluster) -> list[HostImages]:
    """The hosts that need an image. Those that a launch requires come first."""
    hosts = (host_images(cluster, name) for name in cluster.facts)
    return sorted((host for host in hosts if host and host.needs), key=lambda host: not host.required)


def needed_images(cluster: Cluster, host: str) -> tuple[str, ...]:
    """A spare gets the images of every engine's hosts, so that it can replace any."""
    hosts = cluster.engines if host in cluster.inventory.groups.get("spare", ()) else (host,)
    services = (service for name in hosts for service in cluster.services(name).values())
    return tuple(dict.fromkeys(s.image for s in services if s.image and (s.engine or host in hosts)))
