"""The reasons why `--rolling` must not begin, or must not go on."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from k3prov.checks import ROLES, preflight_findings, run_checks
from k3prov.checks.host import uniform
from k3prov.common.findings import Finding
from k3prov.common.text import grouped, listed
from k3prov.ops.prepare import front
from k3prov.ops.prepare.model import NEEDS_DRIVERS, NEEDS_REBOOT, HostRepairs, Turn
from k3prov.ops.prepare.rounds import RepairState
from k3prov.ops.prepare.turns import HostsTest, drained_by_operator
from k3prov.plan.cluster import Cluster


def before_start(
    cluster: Cluster,
    by_host: Mapping[str, HostRepairs],
    turns: Sequence[Turn],
    serves: HostsTest,
    drifts: HostsTest,
) -> list[str]:
    """`drifts` tells whether `resume` would launch an engine otherwise than it is deployed."""
    engines = [turn for turn in turns if turn.is_engine]
    reasons = [*_held(by_host), *(reason for turn in engines for reason in _unusable(cluster, by_host, turn))]
    # A host's launch cannot be computed while its driver is half replaced. `after_repairs` looks again.
    known = (turn for turn in engines if not (turn.was_drained and _has_work(by_host, turn)))
    if changed := [turn.title for turn in known if drifts(turn.hosts)]:
        reasons.append(
            f"The inventory has changes for {listed(changed)} that are not applied, and resuming would apply "
            "them. Run `k3prov apply` first (`resume` for a drained engine), or put the inventory back."
        )
    reasons += _failing_checks(cluster, by_host, [turn for turn in engines if serves(turn.hosts)])
    return reasons if cluster.inventory.options.allow_outage else [*reasons, *_outages(turns)]


def before_turn(cluster: Cluster, by_host: Mapping[str, HostRepairs], turn: Turn) -> list[str]:
    """The hosts may have changed in the hours since the list was agreed to."""
    if turn.is_engine and not drained_by_operator(cluster).isdisjoint(turn.hosts):
        return [f"{turn.title} was drained by someone else meanwhile."]
    return list(_unusable(cluster, by_host, turn))


def after_repairs(
    cluster: Cluster, by_host: Mapping[str, HostRepairs], state: RepairState, turn: Turn, drifts: HostsTest
) -> list[str]:
    if failed := [host for host in turn.hosts if host in state.failures]:
        return [f"The repairs failed on {listed(failed)}."]
    if reasons := before_turn(cluster, by_host, turn):
        return reasons
    left = (
        (repair.what, host)
        for host in turn.hosts
        for repair in by_host[host].repairs
        if repair.held in (None, NEEDS_REBOOT)
    )
    if reasons := [f"Still to do on {listed(hosts)}: {what}." for what, hosts in grouped(left).items()]:
        return reasons
    if turn.was_drained and drifts(turn.hosts):
        return [
            f"The inventory has changes for {turn.title} that are not applied. Put the inventory back, or "
            f"launch it with them: `k3prov resume --limit {','.join(turn.hosts)}`."
        ]
    return []


def after_turn(cluster: Cluster, turn: Turn) -> list[str]:
    return [
        f"The router or gateway on {host} does not answer after its restart. `k3prov status` shows more."
        for host in turn.routers
        if not (host in cluster.facts and front.is_back(cluster.facts[host]))
    ]


def _has_work(by_host: Mapping[str, HostRepairs], turn: Turn) -> bool:
    return any(host not in by_host or by_host[host].repairs for host in turn.hosts)


def _held(by_host: Mapping[str, HostRepairs]) -> Iterator[str]:
    repairs = [
        (r, host) for host, planned in by_host.items() if not planned.left_alone for r in planned.repairs
    ]
    if hosts := [host for r, host in repairs if r.id == "reboot" and r.held == NEEDS_REBOOT]:
        yield f"{listed(hosts)} must reboot. Pass --reboot (k3prov_reboot)."
    held = ((r.held, host) for r, host in repairs if r.id == "driver" and r.held not in (None, NEEDS_DRIVERS))
    for reason, hosts in grouped(held).items():
        yield f"{listed(hosts)} cannot get the driver: {reason}."


def _unusable(cluster: Cluster, by_host: Mapping[str, HostRepairs], turn: Turn) -> Iterator[str]:
    for host in turn.hosts:
        if host not in by_host:
            reason = cluster.unreachable.get(host, "it was not read").rstrip(".")
            way_around = f"`k3prov drain --limit {host} --reason TEXT`"
            yield f"{host} cannot be reached: {reason}. Bring it back, or first run {way_around}."
        elif by_host[host].left_alone and (by_host[host].repairs or turn.is_engine):
            yield f"{host} cannot be repaired, because {by_host[host].left_alone}."


def _failing_checks(cluster: Cluster, by_host: Mapping[str, HostRepairs], turns: Sequence[Turn]) -> list[str]:
    """`resume` runs the checks, so one that no repair mends would keep a serving engine out."""
    if not turns:
        return []
    hosts = {None, *(host for turn in turns for host in turn.hosts)}
    findings = preflight_findings(cluster, (f for role in ROLES for f in run_checks(cluster, role)), True)
    failing = (f for f in findings if f.blocks and f.host in hosts and not _is_mended(f, by_host))
    return [
        f"{check} fails on {listed(where)}, so the engine could not be resumed. Correct that first, or "
        "waive it in k3prov_waive. `k3prov check` shows more."
        for check, where in grouped((f.id, f.host or "the plan") for f in failing).items()
    ]


def _is_mended(finding: Finding, by_host: Mapping[str, HostRepairs]) -> bool:
    due = by_host[finding.host].due if finding.host and finding.host in by_host else ()
    if finding.id == uniform.id:
        return any(repair.id == "reboot" for planned in by_host.values() for repair in planned.due)
    fix = (finding.fix or "").lower()
    # What could not be read, as under a driver that awaits its reboot, may well pass afterwards.
    if any(repair.id == "reboot" for repair in due) and (finding.status == "unknown" or "reboot" in fix):
        return True
    return bool(due) and "k3prov prepare" in fix


def _outages(turns: Iterable[Turn]) -> Iterator[str]:
    for turn in turns:
        if turn.last_engine:
            yield (
                f"No other engine can take the requests of {turn.title}. Bring another into service, or "
                f"pass {front.ALLOW_OUTAGE}."
            )
        if turn.only_routers:
            yield (
                f"The repairs stop the router or gateway on {listed(turn.only_routers)}, and no other host "
                f"serves the endpoint. Add one to the group router, or pass {front.ALLOW_OUTAGE}."
            )
