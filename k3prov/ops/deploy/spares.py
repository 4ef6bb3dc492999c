"""`apply --use-spares`: chooses spares for the hosts that are dead or drained."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from k3prov import checks
from k3prov.common.errors import InputError
from k3prov.common.findings import Finding
from k3prov.common.text import engine_title, grouped, listed
from k3prov.facts.cluster_record import DrainMark
from k3prov.ops.deploy.rollout import current_state
from k3prov.plan.cluster import Cluster, MaintenanceRequest
from k3prov.plan.model import Engine

# Faults of the host itself. Other checks also fail on the healthy peers of a dead host.
_BROKEN = ("gpu.count", "gpu.health", "gpu.model", "driver.version", "nvlink.fabric", "rdma.ports")

Replan = Callable[[MaintenanceRequest], Cluster]


def use_spares(cluster: Cluster, replan: Replan, mark: DrainMark) -> MaintenanceRequest:
    """An engine gets spares for all its lost hosts, or for none."""
    faults = _blocking(cluster)
    lost = {engine: _lost_hosts(cluster, engine, faults) for engine in cluster.planned()[1].engines}
    for engine, reasons in lost.items():
        if not reasons:
            continue
        request, refusals = _replace(cluster, replan, engine, reasons, mark)
        if request is None:
            why = "; ".join(refusals) or "there are not enough"
            note = f"No spare takes the place of {listed(reasons)} in {engine_title(engine.name)}: {why}."
            dead = (host for host in reasons if host not in cluster.maintenance.drained)
            old = cluster.request
            request = replace(old, unreplaced=(*old.unreplaced, *dead), notes=(*old.notes, note))
        cluster = replan(request)
    return cluster.request


def _blocking(cluster: Cluster) -> dict[str | None, list[Finding]]:
    findings = [finding for role in checks.ROLES for finding in checks.run_checks(cluster, role)]
    findings = checks.preflight_findings(cluster, findings, before_apply=False)
    return grouped((f.host, f) for f in findings if f.blocks and not checks.is_left_to_apply(cluster, f))


def _lost_hosts(cluster: Cluster, engine: Engine, faults: dict[str | None, list[Finding]]) -> dict[str, str]:
    """By host, why. One that only SSH cannot reach is not lost while its engine answers."""
    lost = {host: "drained" for host in engine.hosts if host in cluster.maintenance.drained}
    if _answers(cluster, engine):
        return lost
    for host in engine.hosts:
        ids = [finding.id for finding in faults.get(host, ()) if finding.id in _BROKEN]
        if host in cluster.unreachable or ids:
            lost.setdefault(host, f"{ids[0]} failed" if ids else "unreachable")
    return lost


def _answers(cluster: Cluster, engine: Engine) -> bool:
    head = engine.hosts[0]
    if head in cluster.facts:
        answer = cluster.facts[head].answers.get("vllm")
        return answer is not None and answer.serving
    return current_state(cluster).is_routed(cluster.detected_site().nodes[head].address, unknown=False)


def _replace(
    cluster: Cluster, replan: Replan, engine: Engine, reasons: dict[str, str], mark: DrainMark
) -> tuple[MaintenanceRequest | None, list[str]]:
    """The request with the first spares that pass every check in that place, and why the others do not."""
    refusals: dict[str, str] = {}
    for candidates in _candidates(cluster, engine, reasons, refusals):
        while len(spares := [spare for spare in candidates if spare not in refusals]) >= len(reasons):
            chosen = dict(zip(reasons, spares, strict=False))
            request = _request(cluster, chosen, reasons, mark)
            hosts = [chosen.get(host, host) for host in engine.hosts]
            if not (problems := _problems(replan, request, hosts)):
                return request, []
            # A fault that shows on another host still comes from a spare that does not suit it.
            at_fault = [spare for spare in chosen.values() if spare in problems] or [spares[0]]
            refusals |= {spare: problems.get(spare, next(iter(problems.values()))) for spare in at_fault}
    return None, [f"{spare} {why}" for spare, why in refusals.items()]


def _candidates(
    cluster: Cluster, engine: Engine, lost: dict[str, str], refusals: dict[str, str]
) -> Iterator[Sequence[str]]:
    """The spares of each NVLink domain that the engine may be in."""
    nodes, in_one_domain = cluster.detected_site().nodes, cluster.uses_nvlink(engine.hosts[0])
    domains = {nodes[host].nvlink_domain for host in engine.hosts if host not in lost}
    usable = []
    for spare in cluster.inventory.groups.get("spare", ()):
        if spare in cluster.unreachable or spare in cluster.maintenance.drained:
            refusals[spare] = "is drained" if spare in cluster.maintenance.drained else "is unreachable"
        elif in_one_domain and domains and nodes[spare].nvlink_domain not in domains:
            refusals[spare] = "is in another NVLink domain"
        else:
            usable.append(spare)
    yield from grouped((in_one_domain and nodes[spare].nvlink_domain, spare) for spare in usable).values()


def _request(
    cluster: Cluster, chosen: dict[str, str], reasons: dict[str, str], mark: DrainMark
) -> MaintenanceRequest:
    old = cluster.maintenance
    slots = {occupant: slot for slot, occupant in old.replaced.items()}
    replaced = old.replaced | {slots.get(host, host): spare for host, spare in chosen.items()}
    # A dead host that comes back must not be taken for a healthy spare.
    marks = {h: replace(mark, reason=f"{reasons[h]}, and replaced by {chosen[h]}") for h in chosen}
    # Clients keep their address, unless the router is lost with its host.
    routers = [host for host in chosen if host in cluster.facts and "router" in cluster.services(host)]
    router = old.router or (routers[0] if routers and "router" not in cluster.inventory.groups else None)
    maintenance = replace(
        old,
        drained=marks | old.drained,
        replaced={slot: spare for slot, spare in replaced.items() if slot != spare},
        router=router,
    )
    return replace(cluster.request, maintenance=maintenance)


def _problems(replan: Replan, request: MaintenanceRequest, hosts: list[str]) -> dict[str, str]:
    """By host, why the engine cannot launch on these."""
    try:
        trial = replan(request)
    except InputError as error:
        return {hosts[0]: f"does not fit the plan: {str(error).rstrip('.')}"}
    if set(trial.peers(hosts[0])) != set(hosts) or hosts[0] not in trial.engines:
        return {hosts[0]: "would make the plan regroup the engines"}
    faults = _blocking(trial)
    return {host: f"fails {faults[host][0].id} on {host}" for host in hosts if host in faults}
