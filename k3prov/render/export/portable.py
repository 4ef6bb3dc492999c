"""Takes the hosts out of a plan.

The planner runs once more with a made-up name for each address and interface. Those names then become
placeholders, so every flag still comes from the planner, and an address in a user's own text is left alone.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields, replace

from k3prov.artifacts.image_names import parse_name
from k3prov.common.text import listed
from k3prov.inventory.model import Host, Inventory
from k3prov.inventory.secrets import ROUTER_KEY
from k3prov.plan.balancer import BALANCER, CONFIG
from k3prov.plan.cluster import Cluster
from k3prov.plan.command import Command
from k3prov.plan.deployed_front import DeployedFront
from k3prov.plan.model import Engine, Service
from k3prov.plan.nccl_plugin import choose_plugin
from k3prov.plan.planner import make_plan
from k3prov.recipes.flags import parse_flags
from k3prov.render import weights
from k3prov.render.export import placeholders
from k3prov.render.export.container_args import split_container_args
from k3prov.render.export.model import (
    HUB_CACHE,
    NodeSetup,
    PortableEngine,
    PortablePlan,
    Program,
    Volume,
    cannot_export,
)
from k3prov.render.secret_files import takes_secrets

_ADDRESS = re.compile(r"k3prov-host-[0-9]+\.invalid")
_INTERFACE = "k3prov-interface.invalid"
_ADDRESS_FLAGS = ("--master-addr", "--data-parallel-address")
_ADDRESS_VARIABLES = ("VLLM_HOST_IP", "VLLM_NIXL_SIDE_CHANNEL_HOST")
# A job is not root, and nothing drains an engine through the socket.
_HOST_ONLY_LINES = re.compile(r"^(# Written by .*| +(uid|gid|stats socket) .*)\n", re.MULTILINE)
# Elsewhere in HAProxy's configuration, an address is part of a name, which must outlast a move.
_CONNECTS_TO = re.compile(rf"(server \S+ |-m str )({_ADDRESS.pattern})")
_SETUP_SOURCES = {
    "model_path": "k3prov_model_path",
    "volumes": "mounts",
    "container_args": "k3prov_container_args",
    "interface": "k3prov_interface",
    "secrets": "secrets",
}


def portable_plan(cluster: Cluster) -> PortablePlan:
    """Raises InputError for a plan that is tied to its hosts."""
    site, plan = cluster.planned()
    if ipv6 := [host for host in cluster.engines if ":" in site.nodes[host].address]:
        raise cannot_export(f"it uses IPv6 on {listed(ipv6)}, and a job finds only IPv4 addresses.")
    anonymous = _without_addresses(cluster)
    engines = tuple(_engine(anonymous, engine) for engine in anonymous.planned()[1].engines)
    routers = sum("router" in services for services in plan.hosts.values())
    return PortablePlan(cluster.inventory.name, engines, _router(anonymous, engines), routers)


def require_same_setup(engines: Sequence[tuple[str, NodeSetup]]) -> None:
    """Each item is a host's name and its setup."""
    (first, expected), *others = engines
    for host, setup in others:
        for name in (field.name for field in fields(NodeSetup)):
            if getattr(setup, name) != getattr(expected, name):
                raise _hosts_differ(first, host, _SETUP_SOURCES.get(name, "their RDMA devices"))


def require_same_program(first: str, expected: Program, host: str, program: Program) -> None:
    words = [{*each.argv, *(f"{k}={v}" for k, v in each.env.items())} for each in (expected, program)]
    if program != expected:
        differing = sorted(word for word in words[0] ^ words[1] if not placeholders.has_placeholder(word))
        raise _hosts_differ(first, host, listed(differing) if differing else "their arguments")


def _hosts_differ(first: str, second: str, what: str) -> Exception:
    return cannot_export(
        f"{first} and {second} differ in {what}, and a scheduler may put any rank on any node. "
        "Give the hosts of a pool the same settings."
    )


def _without_addresses(cluster: Cluster) -> Cluster:
    """The cluster with nothing deployed, one router at most, and no gateway."""
    site, inventory = cluster.planned()[0], cluster.inventory
    nodes = {
        host: replace(
            node,
            address=f"k3prov-host-{number}.invalid",
            interface=_INTERFACE,
            engine=None,
            engine_hosts=(),
            serving=False,
            unit="",
            front=DeployedFront(),
        )
        for number, (host, node) in enumerate(site.nodes.items())
    }
    # The files name an image by its tag, so the version that a host has staged says nothing.
    site = replace(site, nodes=nodes, staged_versions={})
    plan = make_plan(_without_gateway(inventory), site)
    engines = {host: engine for engine in plan.engines for host in engine.hosts}
    return Cluster(inventory, {}, {}, site, plan, engines)


def _without_gateway(inventory: Inventory) -> Inventory:
    def plain(host: Host) -> Host:
        settings = replace(
            host.settings, tls_certificate=None, tls_key=None, virtual_address=None, recorded_with_key=False
        )
        return replace(host, settings=settings, secrets=(), key_owners=())

    groups = {name: hosts[:1] if name == "router" else hosts for name, hosts in inventory.groups.items()}
    return replace(inventory, hosts={name: plain(h) for name, h in inventory.hosts.items()}, groups=groups)


def _engine(cluster: Cluster, engine: Engine) -> PortableEngine:
    setups = [(host, _setup(cluster, host)) for host in engine.hosts]
    require_same_setup(setups)
    head, *followers = (_rank(cluster, engine, host) for host in engine.hosts)
    helpers = [s for s in cluster.services(engine.hosts[0]).values() if s.engine and s.name != "vllm"]
    return PortableEngine(
        name=engine.name,
        pool=engine.pool,
        hosts=engine.hosts,
        head=head,
        follower=_any_follower(engine.hosts[1:], followers) if followers else None,
        helpers=tuple(_program(cluster, helper, str) for helper in helpers),
        setup=setups[0][1],
        settings=cluster.inventory.pool_settings(engine.pool),
    )


def _setup(cluster: Cluster, name: str) -> NodeSetup:
    host, service = cluster.inventory.hosts[name], cluster.services(name)["vllm"]
    node, arguments = cluster.planned()[0].nodes[name], split_container_args(host.settings.container_args)
    choice = choose_plugin(node, host.settings)
    of_plugin = [mount for mount in choice.mounts if mount in service.mounts] if choice else []
    # A plugin's folders keep their paths. All else that a plan mounts is a single file.
    folders = [mount for mount in of_plugin if mount.source == mount.target]
    return NodeSetup(
        model_path=host.settings.model_path and weights.weights_folder(host, service),
        volumes=(
            *(Volume(folder, folder, read_only=False, create=True) for folder in service.volumes),
            *(Volume(mount.source, mount.target, is_folder=mount in folders) for mount in service.mounts),
            *arguments.volumes,
        ),
        container_args=arguments.others,
        interface=host.settings.interface,
        secrets=host.secrets,
        rdma_ports=node.rdma_ports if cluster.uses_rdma(name) else (),
        efa_devices=len(node.efa_devices) if cluster.uses_efa(name) else None,
        needs_efa_image=cluster.uses_efa(name) and not of_plugin,
        uses_nvlink=cluster.uses_nvlink(name),
        uses_rdma=cluster.uses_rdma(name),
    )


def _rank(cluster: Cluster, engine: Engine, name: str) -> Program:
    host, service = cluster.inventory.hosts[name], cluster.services(name)["vllm"]
    nodes = cluster.planned()[0].nodes
    known = {nodes[engine.hosts[0]].address: placeholders.HEAD, nodes[name].address: placeholders.ADDRESS}

    def marked(text: str) -> str:
        if set(_ADDRESS.findall(text)) - known.keys():
            raise cannot_export(f"the recipe gives {name} the address of a rank other than its head.")
        return _ADDRESS.sub(lambda match: known[match[0]], text).replace(_INTERFACE, placeholders.INTERFACE)

    # The weights are read-only, and the transformers library copies a model's code to its cache.
    env = {"HF_HOME": f"{weights.COMPILE_CACHE}/huggingface"} | weights.cache_variables(cluster)
    if not host.settings.model_path:
        env |= {"HF_HUB_CACHE": HUB_CACHE, "HF_HUB_OFFLINE": "1"}
    env |= service.env | split_container_args(host.settings.container_args).env
    service = replace(
        service,
        argv=tuple(weights.engine_argv(cluster, name, service)),
        env={key: value for key, value in env.items() if key not in host.secrets},
    )
    _refuse_fixed_addresses(name, service)
    return replace(_program(cluster, service, marked), secrets=host.secrets)


def _refuse_fixed_addresses(host: str, service: Service) -> None:
    command = Command((), parse_flags(service.argv[3:]), {})
    values = {flag: command.value(flag) for flag in _ADDRESS_FLAGS} | {"--host": service.bound}
    for key, value in (values | {name: service.env.get(name) for name in _ADDRESS_VARIABLES}).items():
        if value and not _ADDRESS.fullmatch(value):
            raise cannot_export(f"{key} is {value} on {host}, and the scheduler chooses the node. Remove it.")


def _program(cluster: Cluster, service: Service, marked: Callable[[str], str]) -> Program:
    return Program(
        service=service.name,
        image=parse_name(service.image, cluster.inventory.settings.registry),
        argv=tuple(map(marked, service.argv)),
        env={name: marked(value) for name, value in service.env.items()},
        http_port=service.http_port,
    )


def _any_follower(hosts: Sequence[str], followers: Sequence[Program]) -> Program:
    """One program for all of them, in which each number that grows with the rank is a placeholder."""
    first, steps = followers[0], {}
    for index, words in enumerate(zip(*(follower.argv for follower in followers), strict=False)):
        step = int(words[0]) if words[0].isdecimal() and len(set(words)) > 1 else 0
        if step and list(words) == [str(step * rank) for rank in range(1, len(words) + 1)]:
            steps[index] = placeholders.rank_times(step)

    def general(program: Program) -> Program:
        return replace(program, argv=tuple(steps.get(n, word) for n, word in enumerate(program.argv)))

    for host, follower in zip(hosts, followers, strict=True):
        require_same_program(hosts[0], general(first), host, general(follower))
    return general(first)


def _router(cluster: Cluster, engines: Sequence[PortableEngine]) -> tuple[Program, ...]:
    site, plan = cluster.planned()
    host, services = cluster.inventory.hosts[plan.endpoint_host], cluster.services(plan.endpoint_host)
    names = {
        site.nodes[engine.hosts[rank]].address: engine.server_name(rank)
        for engine in engines
        for rank in engine.servers
    }

    def marked(text: str) -> str:
        return _ADDRESS.sub(lambda match: placeholders.placeholder(names[match[0]]), text)

    def config(text: str) -> str:
        text = _CONNECTS_TO.sub(lambda match: match[1] + marked(match[2]), _HOST_ONLY_LINES.sub("", text))
        text = re.sub(rf"(?<=peer ){_ADDRESS.pattern}", "router", text)
        return _ADDRESS.sub(lambda match: names[match[0]], text)

    front = [services[name] for name in ("router", BALANCER) if name in services]
    if front and front[-1].bound:
        raise cannot_export(
            "--host in k3prov_router_args names an address, and the scheduler chooses the node."
        )
    return tuple(
        replace(
            _program(cluster, service, marked),
            secrets=(ROUTER_KEY,) if takes_secrets(host, service) else (),
            config=config(service.files[CONFIG]) if service.is_haproxy else None,
        )
        for service in front
    )
