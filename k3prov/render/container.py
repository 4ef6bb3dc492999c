"""The container command that runs one service of the plan on one host."""

from collections.abc import Iterator, Sequence

from k3prov.artifacts.image_names import DOCKER_HUB, has_registry, parse_name
from k3prov.artifacts.images import host_images
from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.facts.pins import Pins
from k3prov.facts.runtime import Runtime
from k3prov.plan.cluster import Cluster, cached_per_cluster, current_pins
from k3prov.plan.gateway import GATEWAY
from k3prov.plan.model import Service
from k3prov.render import weights
from k3prov.render.limits import limit_options
from k3prov.render.secret_files import takes_secrets

GPU_CAPABILITIES = ("IPC_LOCK", "SYS_PTRACE", "SYS_RESOURCE")
# To take port 443, and to start and signal workers that are not root.
_PROXY_CAPABILITIES = ("NET_BIND_SERVICE", "CHOWN", "SETGID", "SETUID", "KILL")
GATEWAY_FOLDERS = (paths.service_folder(GATEWAY), paths.SECRET_FILES)


def runtime_of(cluster: Cluster, host: str) -> Runtime:
    """The detected runtime, or for a host that was not read, the configured one with its defaults."""
    runtime = cluster.runtime(host)
    if isinstance(runtime, Runtime):
        return runtime
    name = cluster.inventory.hosts[host].settings.runtime or "docker"
    return Runtime(name, version="", cdi=name == "podman", hook=name == "docker")


def container_argv(cluster: Cluster, name: str, service: Service) -> tuple[str, ...]:
    argv = weights.engine_argv(cluster, name, service)
    return container_command(cluster, name, service, paths.container(service.name), argv)


def container_command(
    cluster: Cluster, name: str, service: Service, container: str, argv: Sequence[str]
) -> tuple[str, ...]:
    """Any program, in a container that is set up as the service's is on host `name`."""
    host, runtime = cluster.inventory.hosts[name], runtime_of(cluster, name)
    program, *arguments = argv
    image = image_reference(cluster, name, service.image, runtime)
    options: list[tuple[str, ...]] = [("--name", container), ("--network", "host")]
    is_exposed = service.name == GATEWAY or service.is_haproxy
    options += _proxy_restrictions(service) if is_exposed else [("--ipc", "host")]
    # The unit's journal holds the output, and a second copy would grow without bound.
    options.append(("--log-driver", "none"))
    if runtime.name == "podman":
        # SELinux would otherwise deny the devices, and the weights until 1.5 TB were relabelled.
        options.append(("--security-opt", "label=disable"))
    if service.gpus:
        options += gpu_options(cluster, name, runtime)
    options += limit_options(cluster, name, runtime.name, service.gpus)
    options += weights.container_options(cluster, name, service)
    # Each folder has the same path inside, so that a path in a log is one the operator can open.
    options += [("--volume", f"{folder}:{folder}") for folder in service.volumes]
    options += [("--volume", f"{mount.source}:{mount.target}:ro") for mount in service.mounts]
    if takes_secrets(host, service):
        options.append(("--env-file", paths.SECRETS))
    options += [("--env", f"{key}={value}") for key, value in service.env.items() if key not in host.secrets]
    return (
        *(runtime.name, "run", "--rm"),
        *(word for option in options for word in option),
        *(host.settings.container_args if service.gpus else ()),
        *("--entrypoint", program, image, *arguments),
    )


def image_reference(cluster: Cluster, host: str, image: str, runtime: Runtime) -> str:
    """The image as pinned, or as configured until then."""
    pins = _pins(cluster)
    if pins.values and (images := host_images(cluster, host)) and (pin := images.pin(image, pins)):
        return images.reference(image, pin)
    if mirror := cluster.inventory.settings.registry:
        return str(parse_name(image, mirror))
    # Podman will not guess the registry of a short name when it has no terminal to ask on.
    is_short = "/" in image and not has_registry(image)
    return f"{DOCKER_HUB}/{image}" if runtime.name == "podman" and is_short else image


@cached_per_cluster
def _pins(cluster: Cluster) -> Pins:
    """Finding them reads every host's copy, and they are needed for every service of every host."""
    return current_pins(cluster, "image")


def _proxy_restrictions(proxy: Service) -> Iterator[tuple[str, ...]]:
    """nginx and HAProxy are exposed to clients, so they get no more than they need."""
    if proxy.is_haproxy:
        yield "--user", "0"  # its image's own user could not take port 80, or make the socket
    yield from (("--read-only",), ("--tmpfs", "/tmp"), ("--security-opt", "no-new-privileges"))
    yield "--cap-drop", "ALL"
    yield from (("--cap-add", capability) for capability in _PROXY_CAPABILITIES)
    # Folders, since a mount of one file would keep the old file after it was replaced.
    folders = (paths.service_folder(proxy.name),) if proxy.is_haproxy else GATEWAY_FOLDERS
    yield from (("--volume", f"{folder}:{folder}:ro") for folder in folders)
    # A reload that cannot bind fails in silence. With this, a new address changes the unit, which restarts.
    yield "--label", f"k3prov.listen={proxy.bound or ''}:{proxy.ports[0]}"


def gpu_options(cluster: Cluster, host: str, runtime: Runtime) -> list[tuple[str, str]]:
    """The devices and capabilities of an engine's container."""
    return [*_devices(cluster, host, runtime), *_capabilities(cluster)]


def _devices(cluster: Cluster, host: str, runtime: Runtime) -> Iterator[tuple[str, str]]:
    brand = cluster.planned()[0].hardware.brand
    if brand == "nvidia":
        # With --gpus, a `systemctl daemon-reload` can take the GPUs from a running container.
        by_cdi = runtime.cdi or runtime.name == "podman"
        yield ("--device", "nvidia.com/gpu=all") if by_cdi else ("--gpus", "all")
    elif brand == "amd":
        yield from (("--device", manifest.KFD_DEVICE), ("--device", "/dev/dri"), ("--group-add", "video"))
        yield "--security-opt", "seccomp=unconfined"
    if cluster.uses_nvlink(host):
        yield "--device", paths.IMEX_CHANNELS
    if cluster.uses_rdma(host):
        # libfabric tries every device that it sees, and gives up on an NVSwitch bridge that does not open.
        devices = cluster.planned()[0].nodes[host].efa_devices or (manifest.RDMA_DEVICES,)
        yield from (("--device", device) for device in devices)


def _capabilities(cluster: Cluster) -> Iterator[tuple[str, str]]:
    if cluster.planned()[0].hardware.brand != "cpu":
        yield from (("--cap-add", capability) for capability in GPU_CAPABILITIES)
