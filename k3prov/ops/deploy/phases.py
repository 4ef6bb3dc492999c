"""The order of a launch: the engines first, and the routers and gateways once those answer."""

from collections.abc import Collection, Mapping, Sequence

from k3prov.common import paths
from k3prov.facts.state import DeploymentRecord
from k3prov.ops.deploy.diff import in_start_order
from k3prov.ops.deploy.monitor import Phase
from k3prov.plan.cluster import Cluster
from k3prov.render.files import host_state


def phases_of(
    states: Mapping[str, DeploymentRecord], watched: Mapping[str, Collection[str]], timeout: int
) -> tuple[Phase, ...]:
    by_name = {name: Phase(name, {}, {}, timeout) for name in ("engines", "routers")}
    for host, names in watched.items():
        for name in in_start_order(names):
            phase = by_name[phase_name(name)]
            phase.services[host] = (*phase.services.get(host, ()), name)
            if states[host].services[name].http_port:
                phase.servers[host] = name
    return tuple(phase for phase in by_name.values() if phase.servers)


def phase_name(service: str) -> str:
    return "routers" if service in paths.FRONT else "engines"


def phases(cluster: Cluster, hosts: Sequence[str]) -> list[Phase]:
    """The phases of launching every planned service of these hosts."""
    left_out = set(paths.PROXIES if cluster.inventory.options.only_engine else ())
    watched = {host: cluster.services(host).keys() - left_out for host in hosts}
    states = {host: host_state(cluster, host) for host in hosts}
    return list(phases_of(states, watched, cluster.inventory.settings.ready_timeout))
