"""A LeaderWorkerSet for each pool, the router, and a kustomization."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.common.templates import render
from k3prov.common.text import grouped, listed
from k3prov.inventory.secrets import API_KEY
from k3prov.plan.cluster import Cluster
from k3prov.render.container import GPU_CAPABILITIES
from k3prov.render.export.model import HUB_CACHE, Export, PortableEngine, PortablePlan, Program, cannot_export
from k3prov.render.export.needs import engine_needs
from k3prov.render.export.placeholders import INTERFACE, filled, has_placeholder, shell_lines, shell_word
from k3prov.render.export.portable import require_same_program, require_same_setup
from k3prov.render.weights import COMPILE_CACHE

# A pod's label has 63 characters for this, the pool, the group's number and a hash.
_MAX_NAME = 39
_GPU_RESOURCES = {"nvidia": "nvidia.com/gpu", "amd": "amd.com/gpu"}
_VARIABLES = {
    "address": "POD_IP",
    "head": "LWS_LEADER_ADDRESS",
    "interface": "POD_INTERFACE",
    "rank": "LWS_WORKER_INDEX",
}
_PATH_TYPES = {True: {"type": "Directory"}, False: {"type": "File"}, None: {}}
_LWS = "leaderworkerset.sigs.k8s.io"
Pools = Mapping[str, Sequence[PortableEngine]]


def kubernetes_export(cluster: Cluster, plan: PortablePlan) -> Export:
    settings, name = cluster.inventory.settings, _object_name(plan.name)
    pools = grouped((engine.pool, engine) for engine in plan.engines)
    common = {"name": name, "pull_secret": f"{name}-registry" if settings.registry_username else None}
    files = {
        f"{pool}.yaml": render(
            "pool.yaml", settings.kubernetes_pool_template, **common, **_pool(cluster, plan, name, engines)
        )
        for pool, engines in pools.items()
    }
    if plan.router:
        values = _router(cluster, plan, name, pools)
        files["router.yaml"] = render("router.yaml", settings.kubernetes_router_template, **common, **values)
    if any(engine.setup.uses_nvlink for engine in plan.engines):
        files["compute-domain.yaml"] = render("compute-domain.yaml", name=name)
    namespace = settings.kubernetes_namespace
    files["kustomization.yaml"] = render("kustomization.yaml", namespace=namespace, resources=list(files))
    host = f"{name}.{namespace}.svc" if namespace else name
    return Export(
        files=files,
        needs=list(_needs(cluster, plan, name)),
        start=["kubectl apply --kustomize ."],
        endpoint=f"http://{host}:{plan.port}/v1, inside the cluster",
    )


def unexpanded(text: str) -> str:
    """In a command or a variable, the kubelet would replace $(NAME), and $$ with $."""
    return re.sub(r"\$(?=[$(])", "$$", text)


def _object_name(deployment: str) -> str:
    name = re.sub(r"[_.]", "-", deployment.lower()).rstrip("-")
    if len(name) > _MAX_NAME or not name[0].isalpha():
        raise InputError(
            f"k3prov_name: Kubernetes cannot name objects after {deployment!r}. "
            f"Set a name of up to {_MAX_NAME} characters that starts with a letter."
        )
    return name


def _needs(cluster: Cluster, plan: PortablePlan, name: str) -> Iterator[str]:
    settings, model = cluster.inventory.settings, cluster.planned()[1].model
    resources = dict.fromkeys(resource for engine in plan.engines for resource in _limits(cluster, engine))
    yield "The LeaderWorkerSet controller."
    if resources:
        yield f"Nodes that offer {listed(resources)}."
    namespace = settings.kubernetes_namespace or "that kubectl uses"
    yield f"The namespace {namespace}, at the Pod Security level privileged."
    yield from engine_needs(plan, model, _weights_place)
    if plan.secrets:
        yield f"The Secret {name}-secrets, with {listed(plan.secrets)}."
    if settings.registry_username:
        yield f"The image pull Secret {name}-registry."
    if any(engine.setup.uses_nvlink for engine in plan.engines):
        yield "NVIDIA's DRA driver 25.8 or newer, and the label nvidia.com/gpu.clique on each node."


def _weights_place(engine: PortableEngine) -> str:
    claim, folder = engine.settings.kubernetes_weights_claim, engine.setup.model_path
    place = f"the claim {claim}" if claim else f"each node's {folder or f'{paths.HF_CACHE}/hub'}"
    return place if folder else f"{place}, as a Hugging Face cache"


def _pool(
    cluster: Cluster, plan: PortablePlan, name: str, engines: Sequence[PortableEngine]
) -> dict[str, Any]:
    first, hardware = engines[0], cluster.planned()[0].hardware
    _require_one_template(engines)
    host_network = first.settings.kubernetes_host_network
    host_network = first.setup.uses_rdma if host_network is None else host_network
    lws = f"{name}-{first.pool}"
    servers = {f"{_LWS}/name": lws} | ({} if len(first.servers) > 1 else {f"{_LWS}/worker-index": "0"})
    return {
        "pool": first.pool,
        "lws": lws,
        "replicas": len(engines),
        "size": len(first.hosts),
        "leader": _rank(name, first.head, first.setup.interface, host_network),
        "worker": first.follower and _rank(name, first.follower, first.setup.interface, host_network),
        "host_network": host_network,
        "arm64": hardware.grace,
        "gpu_resource": _GPU_RESOURCES.get(hardware.brand),
        "limits": _limits(cluster, first),
        "capabilities": [] if hardware.brand == "cpu" else list(GPU_CAPABILITIES),
        "unconfined": hardware.brand == "amd",
        "uses_nvlink": first.setup.uses_nvlink,
        "volumes": list(_volumes(first)),
        "ready_timeout": first.settings.ready_timeout,
        # LeaderWorkerSet makes a headless Service under its own name.
        "service": f"{lws}-http" if plan.router else name,
        "selector": servers,
        "port": first.port(0),
    }


def _require_one_template(engines: Sequence[PortableEngine]) -> None:
    first = engines[0]
    if first.helpers:
        raise cannot_export(
            f"{first.helpers[0].service} needs the engine's GPUs, which Kubernetes gives to one container. "
            "Choose another k3prov_kv_offload or k3prov_features."
        )
    if others := first.setup.container_args:
        raise cannot_export(
            f"Kubernetes cannot take {others[0]} from k3prov_container_args. "
            "Only --volume FOLDER:FOLDER[:ro] and --env NAME=VALUE carry over."
        )
    require_same_setup([(engine.hosts[0], engine.setup) for engine in engines])
    for engine in engines:
        require_same_program(first.hosts[0], first.head, engine.hosts[0], engine.head)
        if first.follower and engine.follower:
            require_same_program(first.hosts[1], first.follower, engine.hosts[1], engine.follower)


def _limits(cluster: Cluster, engine: PortableEngine) -> dict[str, int]:
    hardware, setup = cluster.planned()[0].hardware, engine.setup
    limits = {_GPU_RESOURCES[hardware.brand]: hardware.gpus} if hardware.brand in _GPU_RESOURCES else {}
    usual = "rdma/ib" if setup.efa_devices is None else "vpc.amazonaws.com/efa"
    resource, _, number = (engine.settings.kubernetes_rdma_resource or usual).partition("=")
    if not setup.uses_rdma or resource == "none":
        return limits
    if setup.efa_devices == 0 and not number:
        raise InputError(
            "k3prov_kubernetes_rdma_resource must say how many EFA devices a node has, "
            f"as in {resource}=8, since no host is recorded."
        )
    return limits | {resource: int(number or setup.efa_devices or 1)}


def _volumes(engine: PortableEngine) -> Iterator[dict[str, dict[str, Any]]]:
    """Each has a `volume` for the pod, and a `mount` for its container."""

    def volume(name: str, source: dict[str, Any], path: str, **mount: Any) -> dict[str, dict[str, Any]]:
        return {"volume": {"name": name} | source, "mount": {"name": name, "mountPath": path} | mount}

    folder = engine.setup.model_path
    claim, _, part = (engine.settings.kubernetes_weights_claim or "").partition("/")
    source: dict[str, Any] = {"hostPath": {"path": folder or f"{paths.HF_CACHE}/hub", "type": "Directory"}}
    if claim:
        source = {"persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
    yield volume("weights", source, folder or HUB_CACHE, readOnly=True, **({"subPath": part} if part else {}))
    yield volume("shm", {"emptyDir": {"medium": "Memory"}}, "/dev/shm")
    yield volume("cache", {"emptyDir": {}}, COMPILE_CACHE)
    for number, other in enumerate(engine.setup.volumes, start=1):
        # Without a type, the container runtime makes a folder in place of a missing path.
        kind = {"type": "DirectoryOrCreate"} if other.create else _PATH_TYPES[other.is_folder]
        path = {"path": other.source} | kind
        yield volume(f"host-{number}", {"hostPath": path}, other.target, readOnly=other.read_only)


def _rank(name: str, program: Program, interface: str | None, host_network: bool) -> dict[str, Any]:
    """Variables that are the same in every pod go in `env`, where a kustomization can patch them."""
    if reserved := sorted({*program.env, *program.secrets} & set(_VARIABLES.values())):
        raise cannot_export(f"each pod sets {reserved[0]} for itself. Remove it from k3prov_extra_env.")
    exports = {key: value for key, value in program.env.items() if has_placeholder(value)}
    script = render(
        "rank.sh",
        needs_interface=any(INTERFACE in text for text in (*program.argv, *exports.values())),
        interface=shell_word(interface) if interface and host_network else None,
        host_network=host_network,
        interface_variables=[key for key, value in exports.items() if INTERFACE in value],
        exports=[f"{key}={shell_word(value, _VARIABLES)}" for key, value in exports.items()],
        command=shell_lines(program.argv, _VARIABLES),
    )
    env: list[dict[str, Any]] = [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]
    env += [{"name": k, "value": unexpanded(v)} for k, v in program.env.items() if k not in exports]
    env += [_from_secret(name, secret, secret) for secret in program.secrets]
    return {"image": str(program.image), "script": unexpanded(script), "env": env, "port": program.http_port}


def _from_secret(name: str, variable: str, key: str) -> dict[str, Any]:
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": f"{name}-secrets", "key": key}}}


def _router(cluster: Cluster, plan: PortablePlan, name: str, pools: Pools) -> dict[str, Any]:
    """The router knows each server by a Service of its own, whose address outlasts the pod's."""
    servers: dict[str, dict[str, Any]] = {}
    for pool, engines in pools.items():
        for group, engine in enumerate(engines):
            for rank in engine.servers:
                labels = {"name": f"{name}-{pool}", "group-index": str(group), "worker-index": str(rank)}
                servers[engine.server_name(rank)] = {
                    "name": f"{name}-{pool}-{group}-{rank}",
                    "selector": {f"{_LWS}/{label}": value for label, value in labels.items()},
                    "port": engine.port(rank),
                }
    addresses = {server: service["name"] for server, service in servers.items()}
    config = next((filled(program.config, addresses) for program in plan.router if program.config), None)
    containers = [
        {
            "name": program.service,
            "image": str(program.image),
            "command": [unexpanded(filled(word, addresses)) for word in program.argv],
            "env": [_from_secret(name, variable, API_KEY) for variable in program.secrets],
            "config_folder": paths.service_folder(program.service) if program.config else None,
            "port": program.http_port,
        }
        for program in plan.router
    ]
    return {
        "replicas": max(plan.routers, 1),
        "servers": list(servers.values()),
        "containers": containers,
        "config": config,
        "config_digest": hashlib.sha256((config or "").encode()).hexdigest()[:16],
        "port": plan.port,
        "ready_timeout": cluster.inventory.settings.ready_timeout,
    }
