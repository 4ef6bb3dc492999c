"""nginx, in front of each router or of the one engine, and the ports behind it that must be closed."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from k3prov.common import paths
from k3prov.common.addresses import LOOPBACK, ip_of, is_loopback
from k3prov.common.errors import InputError
from k3prov.inventory.model import Inventory
from k3prov.inventory.settings import Settings
from k3prov.plan import ports, router
from k3prov.plan.balancer import metrics_path
from k3prov.plan.command import Command
from k3prov.plan.gateway import GATEWAY, has_api_key, has_shared_key, keys, nginx
from k3prov.plan.model import Service
from k3prov.plan.site import Site

Hosts = dict[str, dict[str, Service]]

ENGINE_METRICS = "/metrics/"  # and the host's name
ROUTER_METRICS = metrics_path("router")
# Without -e, nginx opens the log that was compiled in before it reads its configuration.
_NGINX = ("nginx", "-e", "stderr", "-c", nginx.CONFIG_FILE)
_GRACE_SECONDS = 60  # so that the router's timeout, or the client's, comes first


def choose_port(settings: Settings, taken: Collection[int], routed: bool) -> int:
    """k3prov_port, unless a service with a fixed port uses it."""
    taken = {*taken, *router.fixed_ports(settings)} if routed else taken
    return ports.free_port(settings.port, taken) if settings.port in taken else settings.port


def add_gateways(
    hosts: Hosts, inventory: Inventory, site: Site, upstreams: Mapping[str, Command | None], port: int
) -> None:
    """`upstreams` has, by host, the command of vllm-router or of the one engine. HAProxy alone has none."""
    for services in hosts.values():
        for name, service in services.items():
            if service.http_port and not is_loopback(service.bound):
                services[name] = replace(service, closed=(service.http_port,))
    for host, command in upstreams.items():
        hosts[host][GATEWAY] = _gateway(hosts, inventory, site, host, command or Command((), (), {}), port)


def _gateway(
    hosts: Hosts, inventory: Inventory, site: Site, host: str, command: Command, port: int
) -> Service:
    settings, node = inventory.settings, site.nodes[host]
    proxies = [hosts[host][name] for name in paths.PROXIES if name in hosts[host]]
    backend = proxies[-1] if proxies else hosts[host]["vllm"]
    # A --host that the user set for the endpoint applies to the gateway too.
    bound = command.bound if "--host" in command.user_keys else None
    addresses = [bound] if bound else ["0.0.0.0", *(["::"] if node.ipv6 or ":" in node.address else [])]
    listens_on = backend.bound if backend.is_haproxy else command.value("--host")
    upstream = ports.host_port(ports.connect_address(listens_on), backend.http_port or port)
    metrics = _engine_metrics(hosts, site) if proxies else {ENGINE_METRICS + host: upstream}
    for proxy in proxies:
        address = LOOPBACK if proxy.is_haproxy else ports.connect_address(command.value("--prometheus-host"))
        metrics[metrics_path(proxy.name)] = ports.host_port(address, proxy.ports[1])
    gateway = nginx.Gateway(
        listen=tuple(ports.host_port(address, port) for address in addresses),
        upstream=upstream,
        metrics=metrics,
        has_key=has_api_key(inventory),
        tls=bool(settings.tls_certificate),
        routes=settings.gateway_routes,
        max_body_mib=settings.gateway_max_body_mib,
        request_seconds=router.request_seconds(settings) + _GRACE_SECONDS,
        has_shared_key=has_shared_key(inventory),
        own_addresses=_own_addresses(hosts, inventory, site, bound),
    )
    config = nginx.config(gateway, settings.gateway_template)
    if inventory.hosts[host].key_owners and keys.OWNERS_FILE not in config:
        raise InputError(
            "k3prov_gateway_template does not include `owners_file`, so the gateway would not know "
            "k3prov_api_keys. Start again from a copy of the role vllm's nginx.conf.j2."
        )
    return Service(
        name=GATEWAY,
        image=settings.gateway_image or nginx.IMAGE,
        argv=_NGINX,
        env={},
        ports=(port,),
        http_port=port,
        gpus=False,
        files={nginx.CONFIG: config},
        reload=(*_NGINX, "-s", "reload"),
        bound=bound,
    )


def _own_addresses(hosts: Hosts, inventory: Inventory, site: Site, bound: str | None) -> tuple[str, ...]:
    """Those from which `status`, `smoke` and `capacity` may connect: the hosts that serve HTTP."""
    serving = (host for host, services in hosts.items() if any(s.http_port for s in services.values()))
    addresses = (
        LOOPBACK,
        "::1",
        bound,
        inventory.settings.virtual_address,
        *(site.nodes[h].address for h in serving),
    )
    return tuple(dict.fromkeys(str(ip) for ip in map(ip_of, addresses) if ip))


def _engine_metrics(hosts: Hosts, site: Site) -> dict[str, str]:
    """A host known only by name is left out: nginx will not start with one that does not resolve."""
    return {
        ENGINE_METRICS + host: ports.host_port(address, engine.http_port)
        for host, services in hosts.items()
        if (engine := services.get("vllm"))
        and engine.http_port
        and ip_of(address := engine.bound or site.nodes[host].address)
    }
