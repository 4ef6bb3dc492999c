"""vllm-router, which pairs prefill with decode engines, and takes k3prov_router_args in any layout."""

from collections.abc import Collection

from k3prov.common.addresses import LOOPBACK
from k3prov.inventory.model import Inventory
from k3prov.inventory.settings import Settings
from k3prov.plan import ports
from k3prov.plan.command import Command
from k3prov.plan.images import ROUTER_IMAGE
from k3prov.plan.launch import DEFAULT_PORT, Launch, may_use_rust
from k3prov.plan.model import Service
from k3prov.recipes.flags import Flag, flag, parse_flags

METRICS_PORT = 29000
REQUEST_SECONDS = 3600
RANKS_FLAG = "--intra-node-data-parallel-size"
PD_FLAG = "--vllm-pd-disaggregation"
HEALTH_PATH = "/engine-health"
_POLICY_FLAGS = {"--policy", "--prefill-policy", "--decode-policy"}
# The starts of the flags that still do their job when some requests go around the router.
_ROUTING_FLAGS = (
    *(*_POLICY_FLAGS, "--cache-", "--balance-", "--eviction-", "--max-tree-size", "--kv-", "--pd-kv-"),
    *("--router-temperature", "--log-", "--prometheus-", "--request-timeout-", "--worker-startup-"),
    *("--retry-", "--cb-", "--disable-", "--health-", "--host", RANKS_FLAG),
)


def router_hosts(inventory: Inventory, servers: int) -> tuple[str, ...]:
    if "router" in inventory.groups:
        return inventory.groups["router"]
    return inventory.gpu_hosts[:1] if servers > 1 else ()


def port_behind(port: int, taken: Collection[int]) -> int:
    """For a server behind the one on `port`. The port after 443 would be a privileged one."""
    return ports.free_port(max(port, DEFAULT_PORT), {*taken, METRICS_PORT})


def user_flags(settings: Settings) -> Command:
    command = Command((), (), {})
    command.override(parse_flags(settings.router_args))
    return command


def fixed_ports(settings: Settings) -> tuple[int, int]:
    """The ports that no other service may take: the user's --port or 0, and that of the metrics."""
    flags = user_flags(settings)
    return flags.number("--port", 0), flags.number("--prometheus-port", METRICS_PORT)


def request_seconds(settings: Settings) -> int:
    return max(REQUEST_SECONDS, user_flags(settings).number("--request-timeout-secs", 0))


def has_user_policy(settings: Settings) -> bool:
    return bool(_POLICY_FLAGS & user_flags(settings).user_keys)


def reads_prompts(settings: Settings) -> bool:
    return any(user_flags(settings).value(name) in ("cache_aware", "kv_aware") for name in _POLICY_FLAGS)


def flags_against_balancer(settings: Settings, behind_gateway: bool) -> list[str]:
    """The user's flags that may admit, limit or place requests, so that all must pass through the router."""
    allowed = (*_ROUTING_FLAGS, *(["--port"] if behind_gateway else []))
    return sorted(name for name in user_flags(settings).user_keys if not name.startswith(allowed))


def router_command(
    servers: list[Launch],
    address: str,
    settings: Settings,
    taken: Collection[int],
    verbatim: bool,
    behind_gateway: bool = False,
) -> Command:
    """`taken` holds the ports of the routers' hosts. `behind_gateway` is behind HAProxy too."""
    port = settings.port
    if port in taken:
        port = port_behind(port, taken) if behind_gateway else ports.free_port(port, {*taken, METRICS_PORT})
    disaggregated = servers[0].placement.disaggregated
    flags = [
        flag("--policy", servers[0].placement.strategy.router_policy),
        *(_pools(servers) if disaggregated else [flag("--worker-urls", *map(_url, servers))]),
        flag("--host", "::" if ":" in address else "0.0.0.0"),
        flag("--port", port),
    ]
    command = Command(("vllm-router",), flags, {})
    command.override(parse_flags(settings.router_args))
    for key in ("--port", "--worker-urls", "--prefill", "--decode"):
        command.explain(key, "The router takes the endpoint's port, and the engines behind it move off it.")
    # Only under P/D does the recipe define a router that verbatim must match.
    if not (verbatim and disaggregated):
        _set_timeouts(command, settings)
        if why := wrong_ranks(command, servers):
            command.set(RANKS_FLAG, 1, why=f"The router would name a rank that {why}. With 1, it names none.")
        if behind_gateway:
            command.set("--host", LOOPBACK, why="Only the proxy on its own host may reach the router.")
    return command


def follow_balancer(command: Command, settings: Settings, balancer_port: int) -> None:
    """For a router behind HAProxy, whose local port is `balancer_port`."""
    if not has_user_policy(settings):
        why = "The balancer names each conversation in x-session-id, which keeps it with its cache."
        command.set("--policy", "consistent_hash", why=why)
    # The router appends this to an engine's URL, whose address thereby becomes the request's user name.
    why = "The balancer knows which engines are drained or frozen, so the router asks it for their health."
    command.set("--health-check-endpoint", f"@{LOOPBACK}:{balancer_port}{HEALTH_PATH}", why=why)
    if "--health-check-endpoint" not in command.user_keys:
        command.reasons.pop("--health-check-interval-secs", None)
        for name in ("check-interval-secs", "failure-threshold", "success-threshold"):
            command.set(f"--health-{name}", 1, why=why)


def router_service(command: Command, settings: Settings) -> Service:
    port = command.number("--port", settings.port)
    return Service(
        name="router",
        image=settings.router_image or ROUTER_IMAGE,
        argv=command.argv,
        env=dict(command.env),
        ports=(port, command.number("--prometheus-port", METRICS_PORT)),
        http_port=port,
        gpus=False,
        bound=command.bound,
    )


def wrong_ranks(command: Command, servers: list[Launch]) -> str | None:
    """Why an engine would refuse the router's requests. With N above 1, it asks each for ranks 0 to N - 1."""
    value = command.value(RANKS_FLAG) or ""
    named = int(value) if value.isdecimal() else 1
    for server in servers if named > 1 else ():
        host, ranks, first = server.placement.host.name, server.parallel.dp, 0
        if server.balances_locally:
            ranks = server.number("--data-parallel-size-local", 1)
            first = server.number("--data-parallel-start-rank", 0)
        if ranks < named:
            return f"{host} does not have"
        if first and may_use_rust(server):
            return f"the Rust frontend on {host} refuses, as it counts its own from {first}"
    return None


def _url(server: Launch) -> str:
    return ports.url(server.address, server.port)


def _pools(servers: list[Launch]) -> list[Flag]:
    local_ranks = max(server.number("--data-parallel-size-local", 1) for server in servers)
    return [
        flag(PD_FLAG),
        *(flag(f"--{server.placement.pool}", _url(server)) for server in servers),
        flag(RANKS_FLAG, servers[0].placement.tuning.router_dp or local_ranks),
    ]


def _set_timeouts(command: Command, settings: Settings) -> None:
    why = "The router must wait for the engines as long as a launch may take."
    command.set("--worker-startup-timeout-secs", settings.ready_timeout, why=why)
    why = "The router would end a long answer after 1,800 s."
    command.set("--request-timeout-secs", REQUEST_SECONDS, why=why)
    why = "The router would notice a ready engine up to 30 s late."
    command.set("--worker-startup-check-interval", 2, why=why)
    why = "The router would take three minutes to notice a dead engine, and two to take it back."
    command.set("--health-check-interval-secs", 10, why=why)
    why = "The router's circuit breaker would keep a recovered engine out for a minute."
    command.set("--cb-timeout-duration-secs", 5, why=why)
