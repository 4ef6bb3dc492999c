"""Turns launches into each host's services, with a router and a gateway where they are needed."""

import re
from itertools import pairwise
from typing import NamedTuple

from k3prov.common import paths
from k3prov.common.addresses import LOOPBACK
from k3prov.inventory.model import Inventory
from k3prov.plan import configs, ports, router
from k3prov.plan.command import Command
from k3prov.plan.compose import features
from k3prov.plan.front import add_front
from k3prov.plan.gateway import GATEWAY, has_gateway
from k3prov.plan.launch import DEFAULT_PORT, Launch
from k3prov.plan.model import Service
from k3prov.plan.site import Site
from k3prov.recipes.flags import flag

Engines = dict[str, list[Launch]]  # by name, each in rank order


class Rendering(NamedTuple):
    """Each host's services, and the commands that they were built from."""

    hosts: dict[str, dict[str, Service]]
    commands: dict[tuple[str, str], Command]  # by host and service
    endpoint_host: str
    endpoint: str


def servers_of(engines: Engines) -> list[Launch]:
    return [launch for launches in engines.values() for launch in launches if launch.serves_http]


def taken_ports(servers: list[Launch]) -> set[int]:
    taken = {router.METRICS_PORT}
    for server in servers:
        taken.update(ports.listening(server), *(service.ports for service in _companions(server, "")))
    return taken


def serve_on_endpoint_port(inventory: Inventory, engines: Engines) -> None:
    """With nothing in front, k3prov_port is the engine's own."""
    servers, port = servers_of(engines), inventory.settings.port
    if not router.router_hosts(inventory, len(servers)) and not has_gateway(inventory):
        head = servers[0]
        if "--port" not in head.user_keys and port != DEFAULT_PORT:
            head.override([flag("--port", port)])


def move_off_endpoint_port(inventory: Inventory, engines: Engines) -> None:
    """The site rule that leaves k3prov_port to the router or the gateway."""
    servers, port = servers_of(engines), inventory.settings.port
    routed, gateway = router.router_hosts(inventory, len(servers)), has_gateway(inventory)
    if not routed and not gateway:
        if servers[0].port != port:
            servers[0].set("--port", port, why="The endpoint is on k3prov_port.")
        return
    moved = ports.free_port(port, taken_ports(servers))
    for server in servers:
        if server.port == port:
            why = f"The {GATEWAY if gateway else 'router'} takes the endpoint's port."
            server.set("--port", moved, why=why)
    if not routed:
        servers[0].reasons.pop("--host", None)
        servers[0].set("--host", LOOPBACK, why="Only the gateway on its own host may reach the engine.")


def render(inventory: Inventory, site: Site, engines: Engines, verbatim: bool) -> Rendering:
    hosts: dict[str, dict[str, Service]] = {name: {} for name in inventory.hosts}
    commands: dict[tuple[str, str], Command] = {}
    for engine, launches in engines.items():
        for launch in launches:
            hosts[launch.placement.host.name] = _engine_services(launch, engine)
            commands[launch.placement.host.name, "vllm"] = launch

    endpoint_host, endpoint = add_front(hosts, commands, inventory, site, servers_of(engines), verbatim)
    return Rendering(hosts, commands, endpoint_host, endpoint)


def _engine_services(launch: Launch, engine: str) -> dict[str, Service]:
    companions = _companions(launch, engine)
    vllm = Service(
        name="vllm",
        image=launch.ctx.image,
        argv=launch.argv,
        env=dict(launch.env),
        engine=engine,
        ports=tuple(ports.listening(launch)),
        http_port=launch.redirects.engine if launch.redirects else ports.http_port(launch),
        after=tuple(service.name for service in companions),
        volumes=_cache_folders(launch),
        bound=launch.bound,
        mounts=tuple(launch.mounts),
    )
    return {service.name: service for service in (vllm, *companions)}


def _companions(launch: Launch, engine: str) -> list[Service]:
    """Helpers that a feature or an offload option runs on the engine's host, from the engine's image."""
    recipe, offload = launch.ctx.recipe, launch.settings.kv_offload
    names = [choice.partition(":")[0] for choice in features(launch.placement)]
    commands = {name: recipe.features[name].companion for name in names}
    if offload:
        commands[offload] = recipe.catalog.offloads[offload].companion
    return [
        Service(_helper_name(name, argv[0]), launch.ctx.image, argv, {}, engine, _ports(argv))
        for name, argv in commands.items()
        if argv
    ]


def _helper_name(feature: str, program: str) -> str:
    """It names a unit and a container too."""
    name = "lmcache" if program == "lmcache" else re.sub(r"[^A-Za-z0-9_-]", "-", feature)
    return f"{name}-helper" if name in ("vllm", *paths.FRONT, paths.FIREWALL, paths.WATCHDOG) else name


def _ports(argv: tuple[str, ...]) -> tuple[int, ...]:
    words = [part for word in argv for part in word.split("=", 1)]
    values = [value for name, value in pairwise(words) if name.endswith("-port")]
    return tuple(int(value) for value in values if value.isdecimal() and len(value) <= 5)


def _cache_folders(launch: Launch) -> tuple[str, ...]:
    config = configs.read(launch, "--kv-transfer-config")
    tiers = configs.lookup(config, "kv_connector_extra_config.secondary_tiers")
    tiers = tiers if isinstance(tiers, list) else []
    folders = [tier.get("root_dir") for tier in tiers if isinstance(tier, dict)]
    return tuple(folder for folder in folders if isinstance(folder, str) and folder.startswith("/"))
