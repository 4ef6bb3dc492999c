"""Where a Prometheus outside the cluster finds each service's metrics."""

from urllib.parse import quote

from k3prov.common import paths
from k3prov.common.addresses import LOOPBACK, is_loopback
from k3prov.plan import ports, router
from k3prov.plan.balancer import metrics_path
from k3prov.plan.cluster import Cluster
from k3prov.plan.gateway import GATEWAY, local_address
from k3prov.plan.gateway.service import ENGINE_METRICS


def metrics_url(cluster: Cluster, host: str, service: str = "vllm") -> str | None:
    """`service` is vllm or a proxy. None where it has none, or serves them only to its own host."""
    site, plan = cluster.planned()
    services, address = plan.hosts[host], site.nodes[host].address
    planned = services.get(service)
    if planned is None or planned.http_port is None:
        return None
    if service == GATEWAY and metrics_path(GATEWAY) not in "".join(planned.files.values()):
        return None  # a template of the site's own
    if service not in paths.PROXIES:
        if GATEWAY in plan.hosts[plan.endpoint_host]:
            return plan.endpoint.removesuffix("/v1") + ENGINE_METRICS + quote(host)
        address, port, path, tls = local_address(planned, address), planned.http_port, "/metrics", False
    elif entry := services.get(GATEWAY) or (planned if planned.is_haproxy else None):
        tls = plan.endpoint.startswith("https:")
        address, port, path = local_address(entry, address), entry.http_port or 0, metrics_path(service)
    else:
        bound = router.user_flags(cluster.inventory.settings).value("--prometheus-host") or LOOPBACK
        address = address if bound in ("0.0.0.0", "::") else bound
        port, path, tls = planned.ports[1], "/metrics", False
    return None if is_loopback(address) else ports.url(address, port, tls) + path
