"""The state of the whole deployment, and what is wrong with it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from k3prov.common import paths
from k3prov.common.text import engine_title, listed
from k3prov.facts.cluster_record import ClusterRecord, newest_record
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy.current import out_of_service
from k3prov.ops.status.drift import Drift, drift_from, planned_cluster
from k3prov.ops.status.endpoint import address_holders
from k3prov.ops.status.engines import EngineStatus, engines_of, with_drained
from k3prov.ops.status.mismatch import mismatches
from k3prov.ops.status.services import ServiceStatus, service_rows, with_drained_rows
from k3prov.plan.cluster import Cluster
from k3prov.plan.maintenance import in_force
from k3prov.plan.spares import with_planned_spares

WATCHDOGS = (paths.WATCHDOG, paths.PROXY_WATCHDOG)


@dataclass(frozen=True)
class DeploymentStatus:
    hosts: dict[str, Observation]  # those that were read
    spares: tuple[str, ...]
    out_of_service: frozenset[str]
    record: ClusterRecord
    rows: list[ServiceStatus]
    engines: dict[str, EngineStatus]
    drift: Drift
    mismatches: list[str]
    address_on: list[str] | None  # the hosts that have the virtual address

    @property
    def unhealthy(self) -> list[ServiceStatus]:
        return [row for row in self.rows if not row.healthy and row.host not in self.spares]

    @property
    def faults(self) -> list[str]:
        """A drained engine is none, as long as another serves."""
        in_service = {name: engine for name, engine in self.engines.items() if not engine.drained}
        faults = [
            f"{engine_title(name)}: {e.state}" for name, e in in_service.items() if e.state != "serving"
        ]
        if self.engines and not in_service:
            faults = ["every engine is drained"]
        rows = (
            row for row in self.unhealthy if row.service in paths.FRONT or row.host not in self.out_of_service
        )
        faults = faults or [f"{row.host}: {row.state}" for row in rows if row.service not in WATCHDOGS]
        return list(dict.fromkeys((*faults, *self._endpoint_faults(), *self.mismatches)))

    def _endpoint_faults(self) -> Iterator[str]:
        if self.address_on is not None and len(self.address_on) != 1:
            where = listed(self.address_on, between=" and ") or "no host that was read"
            yield f"the virtual address is on {where}"
        if (routers := self.record.routers) and self.hosts.keys().isdisjoint(routers):
            yield from (f"{host}: unreachable" for host in routers if host in self.out_of_service)


def status_of(
    inventory: Inventory, observations: Mapping[str, Observation | Unavailable]
) -> DeploymentStatus:
    hosts = {host: result for host, result in observations.items() if isinstance(result, Observation)}
    deployed = {host: result.deployed for host, result in hosts.items()}
    record = newest_record(inventory, deployed)
    record = replace(record, maintenance=in_force(inventory, record.maintenance))
    planned, cluster = with_planned_spares(inventory, observations), planned_cluster(inventory, observations)
    spares, stopped = planned.groups.get("spare", ()), out_of_service(deployed, record.maintenance)
    rows, drift = service_rows(planned, observations), drift_from(cluster, observations)
    engines = with_drained(engines_of(hosts, rows, drift, spares), record, hosts)
    stopped = stopped.union(*(engine.hosts for engine in engines.values() if engine.drained))
    differences = mismatches(inventory, cluster if isinstance(cluster, Cluster) else None, hosts)
    rows = with_drained_rows(rows, stopped)
    return DeploymentStatus(
        hosts, spares, stopped, record, rows, engines, drift, differences, address_holders(hosts)
    )
