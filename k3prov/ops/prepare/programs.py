"""Repairs for the ordinary programs that staging, the checks, the firewall and the virtual address need."""

from collections.abc import Iterator

from k3prov.checks.programs import missing_programs
from k3prov.checks.virtual_address import lacks_keepalived
from k3prov.common.text import listed
from k3prov.ops.prepare.context import PrepareContext
from k3prov.ops.prepare.model import Repair
from k3prov.render.firewall import closed_ports

_PACKAGES = {
    "findmnt": "util-linux",
    "find": "findutils",
    "ps": "procps",
    "nft": "nftables",
    "keepalived": "keepalived",
}


def repairs(host: PrepareContext) -> Iterator[Repair]:
    missing = missing_programs(host) + ["nft"] * _lacks_nft(host) + ["keepalived"] * lacks_keepalived(host)
    names = _PACKAGES if host.system.apt else _PACKAGES | {"ps": "procps-ng"}
    if missing:
        packages = tuple(names[program] for program in missing)
        yield Repair("programs", "software", f"install {listed(missing, most=5)}", packages=packages)


def _lacks_nft(host: PrepareContext) -> bool:
    """A spare must be able to take any host's place. The package's own service is left off."""
    cluster, missing = host.cluster, host.facts.missing_programs
    is_spare = host.name in cluster.inventory.groups.get("spare", ())
    hosts = cluster.inventory.gpu_hosts if is_spare else (host.name,)
    return isinstance(missing, tuple) and "nft" in missing and any(closed_ports(cluster, h) for h in hosts)
