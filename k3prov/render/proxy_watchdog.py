"""The proxy watchdog's files, on each host with a router or gateway."""

import json
from dataclasses import asdict

from k3prov.agent.bundle import program
from k3prov.agent.proxy_watchdog.config import ProxyConfig
from k3prov.common import paths
from k3prov.common.addresses import LOOPBACK
from k3prov.common.templates import render
from k3prov.plan import ports
from k3prov.plan.cluster import Cluster
from k3prov.plan.gateway import GATEWAY, has_api_key
from k3prov.plan.model import Service
from k3prov.render.container import runtime_of
from k3prov.render.keepalived import DOWN_FILE

FOLDER = paths.service_folder(paths.PROXY_WATCHDOG)
_PROGRAM, _CONFIG = f"{FOLDER}/proxy_watchdog.py", f"{FOLDER}/config.json"


def proxy_watchdog_files(cluster: Cluster, host: str) -> dict[str, str]:
    """By path. It has no list of engines, so a new one does not restart it."""
    settings, services = cluster.inventory.settings, cluster.services(host)
    proxies = {name: _local_url(cluster, host, services[name]) for name in paths.PROXIES if name in services}
    if not proxies:
        return {}
    config = ProxyConfig(
        proxies=proxies,
        runtime=runtime_of(cluster, host).name,
        restarts=settings.watchdog,
        model=cluster.planned()[1].served_model,
        secrets=paths.SECRETS,
        stall=settings.rotation_stall if settings.watchdog else 0,
        usage=paths.KEY_USAGE if has_api_key(cluster.inventory) else None,
        down_file=DOWN_FILE if settings.virtual_address else None,
    )
    return {
        paths.unit_file(paths.PROXY_WATCHDOG): render(
            "proxy-watchdog.service", program=_PROGRAM, config=_CONFIG
        ),
        _PROGRAM: program("proxy_watchdog.main"),
        _CONFIG: json.dumps(asdict(config), indent=2) + "\n",
    }


def _local_url(cluster: Cluster, host: str, proxy: Service) -> str:
    if proxy.is_haproxy:
        return ports.url(LOOPBACK, proxy.ports[1])  # on the other port it would count among the clients
    on_ipv6 = ":" in cluster.planned()[0].nodes[host].address
    tls = proxy.name == GATEWAY and bool(cluster.inventory.settings.tls_certificate)
    return ports.url(proxy.bound or ("::1" if on_ipv6 else LOOPBACK), proxy.ports[0], tls)
