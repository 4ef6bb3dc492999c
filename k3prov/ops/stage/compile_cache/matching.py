"""Which hosts get compile caches, and from which peers."""

import hashlib
import json
from dataclasses import dataclass
from typing import NamedTuple

from k3prov.artifacts.images import host_images
from k3prov.artifacts.models import engine_service
from k3prov.common import paths
from k3prov.facts import Facts
from k3prov.facts.history import is_confirmed
from k3prov.facts.pins import Pins
from k3prov.facts.recording import Unavailable
from k3prov.facts.unit_file import command_of
from k3prov.ops.stage import blocking_findings
from k3prov.plan.cluster import Cluster, cached_per_cluster, current_pins, hosts_in_use
from k3prov.render.weights import folders_to_make

# A host's pool, and its position in its engine. Some caches are kept for each rank, and a spare may take any.
Position = tuple[str | None, int]


class CompileTarget(NamedTuple):
    """What kernels are compiled for."""

    gpus: tuple[str, ...]
    driver: str
    architecture: str
    image: str  # its ID


@dataclass(frozen=True)
class CacheCopy:
    host: str
    sources: dict[Position, str]
    key: str  # changes with the target and with the sources' launches
    was_tried: bool


class _CacheHost(NamedTuple):
    name: str
    target: CompileTarget
    launch: tuple[str, ...]  # its unit's command, if that runs the planned image
    is_running: bool  # that launch
    is_source: bool


def planned_copies(cluster: Cluster) -> list[CacheCopy]:
    """Each receiver takes from one peer in every position."""
    if not any(facts.compile_cache.has_files for facts in cluster.facts.values()):
        return []
    hosts, copies = _hosts(cluster), []
    sources: dict[CompileTarget, dict[Position, str]] = {}
    for host in (host for host in hosts.values() if host.is_source):
        sources.setdefault(host.target, {}).setdefault(position_of(cluster, host.name), host.name)
    for name in receivers(cluster):
        if peers := sources.get(target := hosts[name].target):
            launches = [hosts[peer].launch for peer in peers.values()]
            key = hashlib.sha256(json.dumps([target, launches]).encode()).hexdigest()[:16]
            copies.append(CacheCopy(name, peers, key, cluster.facts[name].compile_cache.fetched == key))
    return copies


@cached_per_cluster
def receivers(cluster: Cluster) -> list[str]:
    """The hosts in scope that have yet to serve the planned image, or have lost their caches."""
    idle = [name for name, host in _hosts(cluster).items() if not (host.is_source or host.is_running)]
    if not idle:
        return []
    usable = hosts_in_use(cluster) - {finding.host for finding in blocking_findings(cluster)}
    return [name for name in idle if name in usable]


def position_of(cluster: Cluster, host: str) -> Position:
    """By the host's own record if it was read, else by the plan."""
    state = cluster.deployed(host).state if host in cluster.facts else None
    ranks = state.engine_hosts if state and host in state.engine_hosts else cluster.peers(host)
    pool = next((name for name, hosts in cluster.inventory.pools.items() if host in hosts), None)
    return pool, ranks.index(host)


@cached_per_cluster
def _hosts(cluster: Cluster) -> dict[str, _CacheHost]:
    """Those that keep their caches in k3prov's folder, and whose GPUs, driver and image are known."""
    if (
        not (cluster.inventory.settings.stage_compile_caches and cluster.engines)
        or cluster.inventory.recorded
    ):
        return {}
    pins = current_pins(cluster, "image")
    hosts = (_host(cluster, name, pins) for name in cluster.inventory.gpu_hosts)
    return {host.name: host for host in hosts if host}


def _host(cluster: Cluster, name: str, pins: Pins) -> _CacheHost | None:
    service, images = engine_service(cluster, name), host_images(cluster, name)
    if not images or paths.COMPILE_CACHE not in folders_to_make(cluster.inventory.hosts[name], service):
        return None
    facts, deployed, pin = cluster.facts[name], images.deployed, images.pin(service.image, pins)
    if not pin or not (devices := _gpus_and_driver(facts, cluster.detected_site().hardware.brand)):
        return None
    command = command_of(deployed.files.get(paths.unit_file("vllm"), ""))
    has_launch = any(word == pin.id or word.endswith(f"@{pin.digest}") for word in command)
    return _CacheHost(
        name,
        CompileTarget(*devices, images.architecture, pin.id),
        command if has_launch else (),
        is_running=has_launch and deployed.unit("vllm").running,
        # A launch that has not served yet is still compiling, or failed while it did.
        is_source=has_launch and facts.compile_cache.has_files and is_confirmed(deployed),
    )


def _gpus_and_driver(facts: Facts, brand: str) -> tuple[tuple[str, ...], str] | None:
    if brand == "cpu":
        return (), brand
    if isinstance(devices := facts.nvidia if brand == "nvidia" else facts.amd, Unavailable):
        return None
    # The kernel's own amdgpu has no version. An AMD GPU's name may not tell its model.
    driver = devices.driver or (facts.system.kernel_release if brand == "amd" else None)
    models = tuple(sorted({f"{gpu.hardware} {gpu.name}" for gpu in devices.gpus}))
    return (models, driver) if models and driver else None
