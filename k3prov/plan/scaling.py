"""Fits the front around the engines that stay when others are added or removed, so that none restarts.

A fresh plan chooses an engine's --port and --host by whether a router stands before it. These rules keep
what a deployed engine has instead. docs/internals/front.md has the reasons.
"""

from dataclasses import replace

from k3prov.common.addresses import LOOPBACK, is_loopback
from k3prov.common.findings import Finding
from k3prov.inventory.model import Inventory
from k3prov.plan import router
from k3prov.plan.changes import redirect_key
from k3prov.plan.checks.base import warn
from k3prov.plan.command import Command
from k3prov.plan.gateway import GATEWAY, has_gateway
from k3prov.plan.launch import DEFAULT_PORT, Launch, Redirects
from k3prov.plan.running import deployed_flags
from k3prov.plan.services import Engines, servers_of, taken_ports
from k3prov.recipes.flags import flag

_NO_RESTART = "so that it does not restart"
_NO_ARGS = "Remove k3prov_router_args"


def with_kept_router(inventory: Inventory, engines: Engines) -> Inventory:
    """With a group `router`, if the only engine was launched behind one."""
    first, *others = servers_of(engines)
    if others or "router" in inventory.groups or inventory.settings.verbatim or not _was_routed(first):
        return inventory
    first.explain("--port", f"The router stays in front of the only engine, {_NO_RESTART}.")
    return replace(inventory, groups=inventory.groups | {"router": (first.placement.host.name,)})


def keep_listeners(inventory: Inventory, engines: Engines) -> list[Finding]:
    """Follows the site rules. Returns a finding for each serving engine that must restart for a router."""
    servers = servers_of(engines)
    routers, findings = router.router_hosts(inventory, len(servers)), []
    for server in servers if routers else ():
        if (deployed := _staying(server)) is None:
            continue
        if is_loopback(deployed.bound) and not server.bound:
            findings.append(_keep_loopback(inventory, server, routers))
        elif _port(deployed) == inventory.settings.port != server.port and "--port" not in server.user_keys:
            findings.append(_keep_port(inventory, servers, server, deployed, routers))
    return list(filter(None, findings))


def _port(deployed: Command) -> int:
    return deployed.number("--port", DEFAULT_PORT)


def _staying(server: Launch) -> Command | None:
    """Its deployed flags, unless a new size of the engine or a new k3prov_port changes them anyway."""
    placement, node = server.placement, server.placement.node
    deployed = deployed_flags(node.unit)
    if deployed is None or deployed.is_on("--headless") or placement.disaggregated:
        return None
    same_size = len(node.engine_hosts) in (0, placement.size)
    same_port = node.front.endpoint_port in (None, server.settings.port)
    return deployed if same_size and same_port and (deployed.value("--port") or "0").isdecimal() else None


def _was_routed(server: Launch) -> bool:
    deployed, front = _staying(server), server.placement.node.front
    if deployed is None:
        return False
    # The router was on another host, which is leaving.
    is_behind = front.endpoint_port not in (None, _port(deployed)) and not is_loopback(deployed.bound)
    return "router" in front.proxies or (is_behind and GATEWAY not in front.proxies)


def _keep_loopback(inventory: Inventory, server: Launch, routers: tuple[str, ...]) -> Finding | None:
    host = server.placement.host.name
    if not has_gateway(inventory) or "--host" in server.user_keys:
        return None
    if routers != (host,):
        fix = f"Make {host} the only router"
        return _restart(server, "listens only on loopback, which another host's router cannot reach", fix)
    if inventory.settings.router_args:
        return _restart(server, "listens only on loopback, which vllm-router is not given", _NO_ARGS)
    server.reasons.pop("--host", None)
    why = f"The engine stays on loopback, where its host's router reaches it, {_NO_RESTART}."
    server.set("--host", LOOPBACK, why=why)
    server.is_kept_on_loopback = True
    return None


def _keep_port(
    inventory: Inventory, servers: list[Launch], server: Launch, deployed: Command, routers: tuple[str, ...]
) -> Finding | None:
    """For an engine on k3prov_port, which the site rules have moved."""
    node, port, planned = server.placement.node, inventory.settings.port, server.port
    target = router.port_behind(port, {*taken_ports(servers), port})
    shares_host = server.placement.host.name in routers
    if shares_host and has_gateway(inventory):
        return None
    if shares_host and inventory.settings.router_args:
        return _restart(server, f"has port {port}, which vllm-router takes", _NO_ARGS)
    if shares_host and not node.front.engine_is_redirected:
        if not node.serving:
            return None
        if server.bound:
            return _restart(server, f"has port {port} on one address", "Put another host in the group router")
        if obstacle := node.front.redirect_obstacle(port, target):
            found = f"has port {port}, which cannot be redirected to the router, since its host {obstacle}"
            return _restart(server, found, "Change that, or put another host in the group router")
    server.reasons.pop("--port", None)
    why = f"The engine keeps the port that it was launched on, {_NO_RESTART}."
    server.rewrite(["--port"], flag("--port", port) if deployed.find("--port") else None, why)
    is_plain = not (has_gateway(inventory) or inventory.settings.router_args)
    if shares_host or (node.front.engine_is_redirected and is_plain):
        server.redirects = Redirects(planned, target)
        server.explain(redirect_key(planned), f"{why} nftables leads k3prov_port to the router.")
    return None


def _restart(server: Launch, reason: str, remedy: str) -> Finding | None:
    if not server.placement.node.serving:
        return None
    found = f"an engine that must restart for the router: it {reason}"
    need, fix = "no restart of an engine that stays", f"{remedy}, or let it restart."
    return replace(warn("plan.router", found, need, fix), host=server.placement.host.name)
