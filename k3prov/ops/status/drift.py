"""Which services differ from the plan, where that can be determined."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from k3prov.checks import validate_input
from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.facts import Facts
from k3prov.facts.observe import Observation
from k3prov.facts.recording import ReadError, Unavailable
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy.rollout import drift
from k3prov.plan.cluster import Cluster, build_cluster


@dataclass(frozen=True)
class Drift:
    hosts: dict[str, tuple[str, ...] | None]  # the services that differ; None where that is not known
    unknown: str | None = None  # why, for the first such host
    # By host that has any. They are the site's, so no command removes one or restarts a service for it.
    drop_ins: dict[str, tuple[str, ...]] = field(default_factory=dict)


Observations = Mapping[str, Observation | Unavailable]


def planned_cluster(inventory: Inventory, observations: Observations) -> Cluster | Unavailable:
    probed: dict[str, Facts | Unavailable] = {
        host: result
        if isinstance(result, Unavailable)
        else result.facts or Unavailable("its facts were not read")
        for host, result in observations.items()
    }
    if all(isinstance(result, Unavailable) for result in observations.values()):
        return Unavailable("no host could be read")
    try:
        validate_input(inventory)
        cluster = build_cluster(inventory, probed)
        cluster.planned()
    except InputError as error:
        return Unavailable(str(error).rstrip("."))
    return cluster


def drift_of(inventory: Inventory, observations: Observations) -> Drift:
    return drift_from(planned_cluster(inventory, observations), observations)


def drift_from(cluster: Cluster | Unavailable, observations: Observations) -> Drift:
    drop_ins = {
        host: result.deployed.drop_ins
        for host, result in observations.items()
        if isinstance(result, Observation) and result.deployed.drop_ins
    }
    if isinstance(cluster, Unavailable):
        return Drift(dict.fromkeys(observations), cluster.reason, drop_ins)
    by_host: dict[str, tuple[str, ...] | None] = dict.fromkeys(observations)
    reasons = []
    for host in observations:
        try:
            by_host[host] = _drift(cluster, observations[host], host)
        except (InputError, ReadError) as error:
            reasons.append(f"{host}: {error}".rstrip("."))
    return Drift(by_host, reasons[0] if reasons else None, drop_ins)


def _drift(cluster: Cluster, observation: Observation | Unavailable, host: str) -> tuple[str, ...]:
    if isinstance(observation, Unavailable) or host not in cluster.facts:
        raise ReadError("it could not be read")
    differing = drift(cluster, host)
    if differing and not observation.root:
        raise ReadError("only root can read all that the plan depends on; pass -b")
    # The plan can only guess the address of a host that was not read, and other hosts' launches contain it.
    related = cluster.inventory.gpu_hosts if set(differing) & set(paths.FRONT) else cluster.peers(host)
    if differing and (unread := next((name for name in related if name not in cluster.facts), None)):
        raise ReadError(f"its plan depends on {unread}, which could not be read")
    return differing
