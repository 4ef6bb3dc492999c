"""How an engine's container gets at the weights."""

import re

from k3prov import paths
from k3prov.cluster import Cluster
from k3prov.inventory.model import Host
from k3prov.plan.model import Service

# A snapshot in the Hugging Face cache is made of links into ../../blobs.
_SNAPSHOT = re.compile(r"(/.*/models--[^/]+)/snapshots/[^/]+")


def weights_folder(host: Host, service: Service) -> str | None:
    if service.name != "vllm":
        return None
    path = host.settings.model_path
    if path is None:
        return paths.HF_CACHE
    snapshot = _SNAPSHOT.fullmatch(path)
    return snapshot[1] if snapshot else path


def folders_to_make(host: Host, service: Service) -> tuple[str, ...]:
    """Podman will not mount a folder that is missing. A missing k3prov_model_path must stay an error."""
    cache = [paths.HF_CACHE] if service.name == "vllm" and host.settings.model_path is None else []
    return (*cache, *service.volumes)


def mounts(cluster: Cluster, name: str, service: Service) -> tuple[str, ...]:
    """The folders that the unit waits for at boot."""
    folder = weights_folder(cluster.inventory.hosts[name], service)
    return (folder,) if folder else ()


def preconditions(cluster: Cluster, name: str, service: Service) -> list[tuple[str, ...]]:
    """Commands that must succeed on the host before the container starts."""
    return [("mkdir", "-p", folder) for folder in folders_to_make(cluster.inventory.hosts[name], service)]


def container_options(cluster: Cluster, name: str, service: Service) -> list[tuple[str, str]]:
    mode = ":ro" if cluster.inventory.hosts[name].settings.model_path else ""
    return [("--volume", f"{folder}:{folder}{mode}") for folder in mounts(cluster, name, service)]


def engine_argv(cluster: Cluster, name: str, service: Service) -> list[str]:
    argv, settings, plan = list(service.argv), cluster.inventory.hosts[name].settings, cluster.planned()[1]
    if service.name != "vllm":
        return argv
    flags = {argument.partition("=")[0].replace("_", "-") for argument in argv}
    if settings.model_path:
        argv[argv.index(plan.model)] = settings.model_path
        if "--served-model-name" not in flags:
            argv += ["--served-model-name", plan.served_model]
    elif settings.revision and "--revision" not in flags:
        argv += ["--revision", settings.revision]
    return argv
