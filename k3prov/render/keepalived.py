"""keepalived, which keeps k3prov_virtual_address on one router host whose proxies answer."""

import ipaddress
import zlib

from k3prov.common import paths
from k3prov.common.templates import render
from k3prov.plan.cluster import Cluster
from k3prov.plan.model import UNKNOWN_INTERFACE

CONFIG_FILE = f"{paths.service_folder(paths.KEEPALIVED)}/keepalived.conf"
DOWN_FILE = f"{paths.RUN_DIR}/front-down"  # the proxy watchdog writes 1 or 0


def runs_keepalived(cluster: Cluster, host: str) -> bool:
    return bool(cluster.inventory.settings.virtual_address) and "router" in cluster.services(host)


def keepalived_files(cluster: Cluster, host: str) -> dict[str, str]:
    """By path. The package's own unit and configuration are the site's, and stay as they are."""
    if not runs_keepalived(cluster, host):
        return {}
    nodes = cluster.planned()[0].nodes
    address = ipaddress.ip_address(cluster.inventory.settings.virtual_address or "")
    routers = [name for name in nodes if runs_keepalived(cluster, name)]
    config = render(
        "keepalived.conf",
        address=address,
        # Only the peers get its packets, so it must differ only from another keepalived's on these hosts.
        router_id=zlib.crc32(address.packed) % 255 + 1,
        interface=nodes[host].interface or UNKNOWN_INTERFACE,
        own_address=nodes[host].address,
        peers=[nodes[name].address for name in routers if name != host],
        down_file=DOWN_FILE,
    )
    unit = render("keepalived.service", config=CONFIG_FILE, run_dir=paths.RUN_DIR)
    return {CONFIG_FILE: config, paths.unit_file(paths.KEEPALIVED): unit}
