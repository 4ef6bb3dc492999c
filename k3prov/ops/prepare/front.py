"""Repairs on a host with a router or gateway, which keep running when its engine is drained."""

from dataclasses import replace

from k3prov.common import paths
from k3prov.common.text import listed
from k3prov.facts import Facts
from k3prov.facts.deployed import Deployed
from k3prov.ops.prepare.model import HostRepairs
from k3prov.plan.cluster import Cluster

ALLOW_OUTAGE = "--allow-outage (k3prov_allow_outage)"
_STOP_CONTAINERS = ("reboot", "engine.restart")


def proxies_on(facts: Facts) -> tuple[str, ...]:
    units = facts.deployed.units if isinstance(facts.deployed, Deployed) else {}
    return tuple(name for name in paths.PROXIES if name in units and units[name].running)


def proxies_answer(facts: Facts) -> bool:
    """Of those that were sent the test prompt. A silent one has it waiting in an engine's queue."""
    answers = (facts.answers[name] for name in paths.PROXIES if name in facts.answers)
    return all(answer.serving or answer.outcome == "silent" for answer in answers)


def is_back(facts: Facts) -> bool:
    """Whether every proxy that is deployed on a host runs and answers."""
    deployed = facts.deployed.units.keys() & paths.PROXIES if isinstance(facts.deployed, Deployed) else None
    return deployed == set(proxies_on(facts)) and proxies_answer(facts)


def stops_proxies(facts: Facts, planned: HostRepairs) -> bool:
    return bool(proxies_on(facts)) and any(repair.id in _STOP_CONTAINERS for repair in planned.due)


def other_routers(cluster: Cluster, host: str) -> tuple[str, ...]:
    """The hosts that were seen to serve the endpoint too, and are not repaired at the same time."""
    together = {*cluster.peers(host), *(() if cluster.inventory.options.rolling else cluster.out_of_service)}
    needed = set(proxies_on(cluster.facts[host]))
    return tuple(
        name
        for name, facts in cluster.facts.items()
        if name not in together and needed <= set(proxies_on(facts)) and proxies_answer(facts)
    )


def with_care(cluster: Cluster, host: str, planned: HostRepairs, outage_allowed: bool) -> HostRepairs:
    """Says what a reboot does to the endpoint. If it may not happen, the driver must not change either."""
    facts = cluster.facts[host]
    if not stops_proxies(facts, planned):
        return planned
    proxies, others = listed(proxies_on(facts)), other_routers(cluster, host)
    if not (others or outage_allowed):
        reason = f"its repairs would stop its {proxies}, and no other host was seen to serve the endpoint"
        return replace(planned, left_alone=f"{reason}: pass {ALLOW_OUTAGE}")
    effect = f"New requests must go to {listed(others)}." if others else "The endpoint is down meanwhile."
    note = f"This stops the {proxies} there, and cuts the requests that pass through. {effect}"
    repairs = (
        replace(r, note=f"{r.note} {note}" if r.note else note) if r.id in _STOP_CONTAINERS else r
        for r in planned.repairs
    )
    return replace(planned, repairs=tuple(repairs))
