"""Chooses the services between the clients and the engines, and their ports.

In full the path is the gateway (nginx), HAProxy, vllm-router, and the engines. The service `router` is
whichever of the two in the middle is the last. HAProxy before vllm-router is the service `balancer`.
"""

from dataclasses import replace

from k3prov.common import paths
from k3prov.common.addresses import LOOPBACK
from k3prov.inventory.model import Inventory
from k3prov.plan import ports, router
from k3prov.plan.balancer import BalancerPorts, balancer_service
from k3prov.plan.command import Command
from k3prov.plan.gateway import has_gateway
from k3prov.plan.gateway.service import Hosts, add_gateways, choose_port
from k3prov.plan.launch import Launch
from k3prov.plan.site import Site

Commands = dict[tuple[str, str], Command]  # by host and service


def add_front(
    hosts: Hosts, commands: Commands, inventory: Inventory, site: Site, servers: list[Launch], verbatim: bool
) -> tuple[str, str]:
    """Adds to `hosts` and `commands`. Returns the endpoint's host and URL."""
    settings, routers = inventory.settings, router.router_hosts(inventory, len(servers))
    entries = routers or (servers[0].placement.host.name,)
    taken = {port for name in entries for service in hosts[name].values() for port in service.ports}
    gateway_port = choose_port(settings, taken, bool(routers)) if has_gateway(inventory) else None
    if routers:
        _add_routers(hosts, commands, inventory, site, servers, verbatim, taken, gateway_port)
    if gateway_port:
        upstreams = {name: commands.get((name, "router" if routers else "vllm")) for name in entries}
        add_gateways(hosts, inventory, site, upstreams, gateway_port)
    first = entries[0]
    entry = next(hosts[first][name] for name in (*paths.PROXIES[::-1], "vllm") if name in hosts[first])
    address = settings.virtual_address or entry.bound or site.nodes[first].address
    url = ports.url(address, entry.http_port or servers[0].port, bool(settings.tls_certificate))
    return first, f"{url}/v1"


def _add_routers(
    hosts: Hosts,
    commands: Commands,
    inventory: Inventory,
    site: Site,
    servers: list[Launch],
    verbatim: bool,
    taken: set[int],
    gateway_port: int | None,
) -> None:
    settings, routers = inventory.settings, router.router_hosts(inventory, len(servers))
    disaggregated, user = servers[0].placement.disaggregated, router.user_flags(settings)
    has_vllm_router = disaggregated or bool(settings.router_args)
    taken = taken | ({gateway_port} if gateway_port else set())
    # Under verbatim the recipe's own router stays as it is.
    alone = (verbatim and disaggregated) or bool(router.flags_against_balancer(settings, bool(gateway_port)))
    is_behind = bool(gateway_port) or not alone
    may_redirect = not (verbatim or gateway_port or has_vllm_router)
    redirected = _redirected_routers(site, servers, routers, settings.port) if may_redirect else {}
    if any(server.redirects for server in servers):
        taken -= {settings.port}
    own = None if alone else _balancer_ports(inventory, taken, has_vllm_router, bool(gateway_port))
    for name in routers:
        address, upstream = site.nodes[name].address, None
        if has_vllm_router:
            others = taken | set(own or ())
            command = router.router_command(servers, address, settings, others, verbatim, is_behind)
            if own:
                router.follow_balancer(command, settings, own.local)
            commands[name, "router"] = command
            hosts[name]["router"] = service = router.router_service(command, settings)
            upstream = ports.host_port(ports.connect_address(command.value("--host")), service.ports[0])
        if own:
            bound = LOOPBACK if gateway_port else user.bound
            peers = [site.nodes[peer].address for peer in routers]
            listening = own._replace(http=redirected.get(name, own.http))
            service = balancer_service(settings, servers, listening, bound, address, peers, upstream)
            hosts[name][service.name] = replace(service, http_port=own.http)


def _redirected_routers(
    site: Site, servers: list[Launch], routers: tuple[str, ...], port: int
) -> dict[str, int]:
    """By host, where HAProxy listens if not on `port`. It stays there, since a restart would cut requests."""
    new = {server.placement.host.name: server.redirects.router for server in servers if server.redirects}
    deployed = {name: site.nodes[name].front.router_redirect for name in routers}
    return new | {name: pair[1] for name, pair in deployed.items() if pair and pair[0] == port}


def _balancer_ports(
    inventory: Inventory, taken: set[int], has_vllm_router: bool, behind_gateway: bool
) -> BalancerPorts:
    settings = inventory.settings
    taken = taken | set(router.fixed_ports(settings) if has_vllm_router else ())
    http = settings.port
    if behind_gateway:
        http = router.port_behind(http, taken)
    elif http in taken:
        http = ports.free_port(http, taken)
    local = ports.free_port(router.METRICS_PORT - 1, {*taken, http})
    return BalancerPorts(http, local, ports.free_port(router.METRICS_PORT + 1, {*taken, http, local}))
