"""Computes the rollout of `down`."""

from collections.abc import Iterable, Mapping

from k3prov.common import paths
from k3prov.common.errors import InputError, unknown
from k3prov.facts import cluster_record
from k3prov.facts.deployed import Deployed
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.ops.deploy.batches import stopping_batch
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.diff import HostDiff, HostTarget, diff_host, owner
from k3prov.ops.deploy.model import Rollout


def removable_hosts(observations: Mapping[str, Observation | Unavailable]) -> dict[str, Deployed]:
    """The hosts that down can act on, or that have nothing deployed."""
    return {
        host: host_state.deployed
        for host, host_state in observations.items()
        if isinstance(host_state, Observation)
        and (host_state.root or not (host_state.deployed.units or host_state.deployed.files))
    }


def tear_down(
    deployed: Mapping[str, Deployed], engine: str | None, out_of_service: Iterable[str] = ()
) -> Rollout:
    """With `engine`, only that engine goes, after a drain. A router or gateway stays, with its secrets."""
    diffs = {}
    for host in hosts_of(deployed, engine):
        services = services_on(deployed[host])
        target = HostTarget()
        if engine and services & set(paths.PROXIES):
            services -= {*paths.FRONT, paths.FIREWALL}
            target = HostTarget(readers={paths.SECRETS: paths.PROXIES})
        diffs[host] = diff_host(deployed[host], target, services, ())
        if not (engine or diffs[host]) and cluster_record.NAME in deployed[host].state_files:
            diffs[host] = HostDiff(delete=(cluster_record.FILE,))
    current = CurrentState(dict(deployed), out_of_service=frozenset(out_of_service))
    batches = (stopping_batch(current, diffs),) if engine else ()
    return Rollout(diffs, current.interrupted_by(diffs), batches=batches)


def hosts_of(deployed: Mapping[str, Deployed], engine: str | None) -> list[str]:
    """The hosts of a deployed engine, or with None all of them."""
    engines = {host: host_state.state.engine for host, host_state in deployed.items() if host_state.state}
    names = sorted({name for name in engines.values() if name})
    if engine is not None and engine not in names:
        raise unknown("--engine", engine, names) if names else InputError("--engine: no engine is deployed.")
    return [host for host in deployed if engine in (None, engines.get(host))]


def services_on(deployed: Deployed, more: Iterable[str] = ()) -> set[str]:
    """Those with a unit, or with files that a change left when it was interrupted."""
    return {*deployed.units, *filter(None, map(owner, deployed.files)), *more}
