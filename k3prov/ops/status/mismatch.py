"""Whether the hosts serve the endpoint and the engines that the inventory describes."""

from collections.abc import Iterator, Mapping

from k3prov.common.text import engine_title, grouped, listed
from k3prov.facts.cluster_record import other_owner
from k3prov.facts.observe import Observation
from k3prov.inventory.model import Inventory
from k3prov.plan.cluster import Cluster


def mismatches(inventory: Inventory, cluster: Cluster | None, hosts: Mapping[str, Observation]) -> list[str]:
    """Other flags or another image are only drift. `cluster` is None where no plan can be made."""
    owners = ((other_owner(inventory, result.deployed), host) for host, result in hosts.items())
    found = [f"the deployment {name} has {listed(owned)}" for name, owned in grouped(owners).items() if name]
    return found or (list(_against_plan(cluster, hosts)) if cluster else [])


def _against_plan(cluster: Cluster, hosts: Mapping[str, Observation]) -> Iterator[str]:
    plan = cluster.planned()[1]
    states = {
        host: state
        for host, result in hosts.items()
        if (state := result.deployed.state) and host not in cluster.out_of_service
    }
    # The address of a host that was not read is a guess.
    if plan.endpoint_host in cluster.facts:
        served = grouped((state.endpoint, host) for host, state in states.items() if cluster.services(host))
        for endpoint in served.keys() - {plan.endpoint}:
            yield f"{listed(served[endpoint])}: deployed for {endpoint}, and not for {plan.endpoint}"
    if len(models := {state.model for host, state in states.items() if cluster.services(host)}) > 1:
        yield f"the hosts name the model {listed(sorted(models), between=' and ')}"
    for engine in plan.engines:
        deployed = {states[host].engine_hosts for host in engine.hosts if host in states} - {(), engine.hosts}
        if deployed:
            runs, planned = (listed(hosts, between=" and ") for hosts in (min(deployed), engine.hosts))
            yield f"an engine runs on {runs}, and the inventory has one on {planned}"
        elif any(host in states and not states[host].engine for host in engine.hosts):
            yield f"{engine_title(engine.name)}: not deployed"
