"""The files that a plan puts on a host: each service's unit and configuration, and the state."""

from k3prov.common import paths
from k3prov.facts.state import DeploymentRecord, ServiceState
from k3prov.plan.cluster import Cluster
from k3prov.render.container import runtime_of
from k3prov.render.firewall import firewall_files
from k3prov.render.keepalived import keepalived_files
from k3prov.render.page_cache import eviction_files
from k3prov.render.port_names import naming_files
from k3prov.render.proxy_watchdog import proxy_watchdog_files
from k3prov.render.redirect import redirect_files
from k3prov.render.units import service_unit
from k3prov.render.watchdog import watchdog_files


def host_files(cluster: Cluster, host: str) -> dict[str, str]:
    """By path. The file of secrets is not among them."""
    services = cluster.services(host)
    files = watchdog_files(cluster, host) | firewall_files(cluster, host)
    files |= proxy_watchdog_files(cluster, host) | keepalived_files(cluster, host)
    files |= eviction_files(cluster, host) | naming_files(cluster, host) | redirect_files(cluster, host)
    for name, service in services.items():
        files[paths.unit_file(name)] = service_unit(cluster, host, service)
        files |= {f"{paths.service_folder(name)}/{file}": text for file, text in service.files.items()}
    if services:
        files[paths.DEPLOYMENT_FILE] = host_state(cluster, host).dumps()
    return files


def host_state(cluster: Cluster, host: str) -> DeploymentRecord:
    site, plan = cluster.planned()
    engine = cluster.engines.get(host)
    return DeploymentRecord(
        model=plan.served_model,
        endpoint=plan.endpoint,
        address=site.nodes[host].address,
        runtime=runtime_of(cluster, host).name,
        engine=engine.name if engine else None,
        engine_hosts=engine.hosts if engine else (),
        services={
            name: ServiceState(service.image, service.ports, service.http_port)
            for name, service in cluster.services(host).items()
        },
    )
