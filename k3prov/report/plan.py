"""The report of `plan`."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from k3prov.checks import reachability, run_checks
from k3prov.checks.efa import libraries
from k3prov.checks.nvlink import domain
from k3prov.common.findings import Finding
from k3prov.common.text import listed, paragraphs
from k3prov.facts.unit_file import by_flag
from k3prov.plan.cluster import Cluster
from k3prov.plan.model import UNKNOWN_INTERFACE, Change, Service
from k3prov.render.container import container_argv
from k3prov.render.secret_files import takes_secrets
from k3prov.render.units import describe
from k3prov.report import DONE, FAILED, Report
from k3prov.report.compare import compare_report
from k3prov.report.endpoint import access_text, endpoint_limits, routing_text
from k3prov.report.findings import RECORDED, check_report, findings_text
from k3prov.report.shell import shell_text
from k3prov.report.summary import summary


def plan_report(cluster: Cluster) -> Report:
    unreachable = [finding for finding in reachability(cluster) if finding.blocks]
    if unreachable and cluster.site is None:
        return check_report(cluster, unreachable)
    if cluster.inventory.options.compare:
        return compare_report(cluster)
    plan = cluster.planned()[1]
    findings = [*unreachable, *plan_findings(cluster)]
    blocked = any(finding.blocks for finding in findings)
    headline = "This plan must not be launched." if blocked else f"{plan.strategy} on {plan.hardware}"
    if cluster.inventory.options.shell:
        text = shell_text(cluster, findings_text(findings))
    else:
        text = paragraphs(
            summary(plan),
            findings_text(findings),
            *_launches(cluster),
            access_text(cluster),
            routing_text(cluster),
            endpoint_limits(cluster),
            _changes(plan.changes),
            _offline_note(cluster),
            _reminder(findings),
        )
    return Report(FAILED if blocked else DONE, headline, text, _document(cluster, findings))


def plan_findings(cluster: Cluster) -> list[Finding]:
    """The plan's own, and those of the hosts that another plan would avoid."""
    # Which trays make an engine is the plan's choice, so one that straddles domains is the plan's fault.
    straddles = [f for f in run_checks(cluster, "nvidia") if (f.id, f.status) == (domain.id, "fail")]
    no_efa = [f for f in run_checks(cluster, "rdma") if f.id == libraries.id and f.status != "pass"]
    return [*straddles, *no_efa, *cluster.planned()[1].findings]


def _reminder(findings: Sequence[Finding]) -> str | None:
    """The top of a long plan has scrolled away by its end."""
    if blocking := dict.fromkeys(finding.id for finding in findings if finding.blocks):
        return f"This plan must not be launched: see {listed(blocking)} at the top."
    warnings = dict.fromkeys(finding.id for finding in findings if finding.status == "warn")
    return f"See the top for warnings: {listed(warnings)}." if warnings else None


def _lines(service: Service) -> list[str]:
    variables = [f"{name}={shlex.quote(value)}" for name, value in service.env.items()]
    return [*variables, *map(shlex.join, by_flag(service.argv))]


def _launches(cluster: Cluster) -> Iterator[str]:
    """The first launch of each kind in full, and the others by how they differ from it."""
    firsts: dict[tuple[str, str, str], tuple[str, list[str]]] = {}
    for host, services in cluster.planned()[1].hosts.items():
        if not services:
            yield f"{host}: spare, runs nothing"
        for service in services.values():
            pool = cluster.engines[host].pool if service.engine else ""
            lines = _lines(service)
            first, base = firsts.setdefault((service.name, service.image, pool), (host, lines))
            title = f"{host}: {describe(cluster, host, service)}"
            if first == host:
                secrets = cluster.inventory.hosts[host]
                hidden = secrets.secrets if takes_secrets(secrets, service) else ()
                body = [*(f"{name} is set, and hidden" for name in hidden), *lines]
                yield "\n    ".join([f"{title}, in {service.image}", *body])
                continue
            keys = set(map(_key, lines))
            differences = [line for line in lines if line not in base]
            differences += [f"without {_key(line)}" for line in base if _key(line) not in keys]
            yield "\n    ".join([f"{title}, as {first}{', but' if differences else ''}", *differences])


def _key(line: str) -> str:
    return line.split()[0].partition("=")[0]


def _changes(changes: Sequence[Change]) -> str | None:
    def shown(value: str | bool | None) -> str:
        return "unset" if value is None else "set" if value is True else str(value)

    reasons: dict[tuple[str, str], list[Change]] = {}
    for change in changes:
        reasons.setdefault((change.key, change.why), []).append(change)
    lines = ["Departures from the recipe:"]
    for (key, why), same in reasons.items():
        old = listed(dict.fromkeys(shown(change.old) for change in same), most=2)
        new = listed(dict.fromkeys(shown(change.new) for change in same), most=2)
        lines += [f"    {key}: {old} -> {new}", f"        {why}"]
    return "\n".join(lines) if changes else None


def _offline_note(cluster: Cluster) -> str | None:
    if not cluster.inventory.options.offline:
        return RECORDED if cluster.inventory.recorded else None
    nodes = cluster.planned()[0].nodes.values()
    unknown = any(not node.interface for node in nodes)
    interface = f", and {UNKNOWN_INTERFACE} stands for its interface" if unknown else ""
    return f"Offline: what a host would add, such as its RDMA ports, is left out{interface}."


def _document(cluster: Cluster, findings: Sequence[Finding]) -> dict[str, Any]:
    plan = cluster.planned()[1]
    hosts = {
        host: {
            "services": {
                name: {
                    "image": service.image,
                    "argv": service.argv,
                    "env": service.env,
                    "container_argv": container_argv(cluster, host, service),
                    "files": service.files,
                }
                for name, service in services.items()
            }
        }
        for host, services in plan.hosts.items()
    }
    return {
        "recipe": plan.recipe,
        "model": plan.served_model,
        "hardware": plan.hardware,
        "strategy": plan.strategy,
        "reason": plan.reason,
        "interconnect": plan.interconnect,
        "fabric": plan.fabric,
        "cloud": plan.cloud,
        "endpoint": plan.endpoint,
        "frontend_limits": plan.frontend_limits,
        "endpoint_limits": endpoint_limits(cluster),
        "engines": [asdict(engine) for engine in plan.engines],
        "hosts": hosts,
        "changes": [
            {"key": c.key, "hosts": c.hosts, "from": c.old, "to": c.new, "why": c.why, "service": c.service}
            for c in plan.changes
        ],
        "fit": asdict(plan.fit),
        "totals": asdict(plan.totals),
        "pools": {pool: asdict(totals) for pool, totals in plan.pools.items()},
        "spares": cluster.inventory.groups.get("spare", ()),
        "findings": [asdict(finding) for finding in findings],
    }
