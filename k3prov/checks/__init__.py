"""Runs the preflight checks, which are grouped by the role that owns them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from k3prov.checks import (
    deployment,
    efa,
    firewall,
    gpu,
    host,
    image_devices,
    memory,
    network,
    nvidia,
    nvlink,
    peers,
    port_names,
    programs,
    rdma,
    rocm,
    runtime,
    virtual_address,
    weights,
)
from k3prov.checks.base import THIS_HOST, Check, HostContext, Verdict
from k3prov.common.errors import InputError, nearest
from k3prov.common.findings import Finding
from k3prov.facts.recording import ReadError
from k3prov.inventory.model import Inventory
from k3prov.plan.checks.base import FINDING_IDS
from k3prov.plan.cluster import Cluster, hosts_in_scope
from k3prov.plan.validation import validate, validate_choices
from k3prov.render.port_names import naming_files

ROLES: dict[str, tuple[Check, ...]] = {
    "host": (
        *host.CHECKS,
        *deployment.CHECKS,
        *memory.CHECKS,
        *programs.CHECKS,
        *network.CHECKS,
        *virtual_address.CHECKS,
        *firewall.CHECKS,
        *peers.CHECKS,
        *weights.CHECKS,
    ),
    "nvidia": (*nvidia.CHECKS, *gpu.checks("nvidia"), *nvlink.CHECKS, *nvlink.SWITCH_CHECKS),
    "rocm": (*rocm.CHECKS, *gpu.checks("amd")),
    "rdma": (*rdma.CHECKS, *efa.CHECKS, *port_names.CHECKS),
    "container_runtime": (*runtime.CHECKS, *image_devices.CHECKS),
}


# The findings of `check --deep`, and what each needs.
DEEP_CHECKS: dict[str, str] = {
    "deep.ready": "live hosts that pass their checks, with no engine running and idle GPUs",
    "deep.ports": "a TCP connection to each port of the plan that the host will dial",
    "deep.rdma": "`ib_write_bw` near the port's rate, on every rail",
    "deep.allreduce_host": "a correct all-reduce at full speed inside the host, in the serving image",
    "deep.allreduce_engine": "a correct all-reduce at full speed between hosts, over the plan's interconnect",
}


def run_checks(cluster: Cluster, role: str) -> list[Finding]:
    return [
        _finding(check, context).waived(context.settings.waive)
        for context in (HostContext(name, cluster) for name in cluster.facts)
        for check in ROLES[role]
        if check.applies(context)
    ]


def _finding(check: Check, context: HostContext) -> Finding:
    try:
        verdict = check.run(context)
    except ReadError as error:
        verdict = Verdict("unknown", error.unavailable.reason, fix=check.read_fix, required=check.required)
    need, fix = verdict.need or check.need, verdict.fix.replace(THIS_HOST, f"--limit {context.name}")
    return Finding(context.name, check.id, verdict.status, verdict.found, need, fix, verdict.required)


def reachability(cluster: Cluster) -> Iterator[Finding]:
    """Cannot be waived: nothing can be done with a host that does not answer."""
    for name in cluster.inventory.hosts:
        if name in cluster.facts:
            source = "a recording" if cluster.inventory.hosts[name].settings.recording else "an answer"
            yield Finding(name, "host.reachable", "pass", source, "an answer over SSH")
        elif name in cluster.unreachable:
            yield host.unreachable(cluster.inventory.hosts[name], cluster.unreachable[name])


def preflight_findings(cluster: Cluster, findings: Iterable[Finding], before_apply: bool) -> list[Finding]:
    """The findings that decide whether to proceed: the roles', unreachable hosts', and the plan's."""
    results = [*reachability(cluster), *findings, *(cluster.plan.findings if cluster.plan else ())]
    if before_apply:
        hosts = {None, *(hosts_in_scope(cluster) if cluster.plan else cluster.inventory.hosts)}
        results = [_for_apply(cluster, finding) for finding in results if finding.host in hosts]
        results = [finding for finding in results if not is_left_to_apply(cluster, finding)]
    order = {name: index for index, name in enumerate(cluster.inventory.hosts)}
    return sorted(results, key=lambda finding: order.get(finding.host or "", len(order)))


def _for_apply(cluster: Cluster, finding: Finding) -> Finding:
    if finding.host and finding.id != deployment.owner.id and _is_passed_over(cluster, finding):
        return replace(finding, status="warn") if finding.status in ("fail", "unknown") else finding
    if cluster.inventory.recorded and finding.host and finding.id in (image_devices.GPUS, image_devices.RDMA):
        return image_devices.replayed(HostContext(finding.host, cluster), finding.id)
    needs_root = finding.id == host.root.id and finding.status == "warn" and not cluster.inventory.recorded
    return replace(finding, status="fail") if needs_root else finding


def _is_passed_over(cluster: Cluster, finding: Finding) -> bool:
    """A broken host is often drained or moved to `spare`, and must not keep the others from serving."""
    name = finding.host or ""
    if name not in cluster.out_of_service:
        return name in cluster.inventory.groups.get("spare", ()) and not cluster.services(name)
    routers = [h for h in cluster.inventory.hosts if "router" in cluster.services(h)]
    has_only_router = name in routers and not any(h in cluster.facts for h in routers)
    return not has_only_router and finding.id != host.root.id


def is_left_to_apply(cluster: Cluster, finding: Finding) -> bool:
    """It checks the image afresh before a launch, and keeps the ports' names itself."""
    if finding.status == "pass" or cluster.inventory.recorded:
        return False
    if finding.id == port_names.names.id:
        return bool(naming_files(cluster, finding.host or ""))
    return finding.id in (image_devices.GPUS, image_devices.RDMA)


def validate_input(inventory: Inventory) -> None:
    """Reject invalid settings before any host is read."""
    # --compare is how a user finds the right strategy and replicas, so it accepts wrong ones.
    (validate_choices if inventory.options.compare else validate)(inventory)
    validate_waivers(inventory)


def validate_waivers(inventory: Inventory) -> None:
    ids = {check.id for checks in ROLES.values() for check in checks}
    ids |= {*FINDING_IDS, *DEEP_CHECKS, "host.reachable"}
    for name, entry in inventory.hosts.items():
        for waived in entry.settings.waive:
            if waived not in ids:
                closest = nearest(waived, sorted(ids), cutoff=0)
                problem = f"{waived!r} is not a check. Did you mean {closest}?"
                raise InputError(f"k3prov_waive (on {name}): {problem}")
