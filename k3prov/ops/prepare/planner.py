"""Computes each host's repairs from its facts and the plan."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import get_args

from k3prov.checks import ROLES, preflight_findings, run_checks
from k3prov.checks.host import BECOME
from k3prov.common.errors import InputError
from k3prov.common.findings import Finding
from k3prov.common.text import count, grouped, listed
from k3prov.facts.recording import Unavailable
from k3prov.facts.software import at_least
from k3prov.ops.prepare import amd, engine, fabric, front, network, nvidia, programs
from k3prov.ops.prepare.context import PrepareContext
from k3prov.ops.prepare.imex_nodes import NodeList, node_lists
from k3prov.ops.prepare.in_use import in_use_reason
from k3prov.ops.prepare.model import AFTER_DRIVER, NEEDS_REBOOT, DriverVersions, HostRepairs, Phase, Repair
from k3prov.ops.prepare.setup import HostSetup
from k3prov.ops.prepare.systems import SUPPORTED, describe, distribution_of
from k3prov.plan.cluster import Cluster


def chosen_versions(nvidia_driver: str | None, amdgpu_release: str | None) -> DriverVersions:
    version = nvidia.version_of(nvidia_driver or "")
    if nvidia_driver and not (version == nvidia_driver and at_least(nvidia_driver, nvidia.OLDEST)):
        raise InputError(
            f"prepare_nvidia_driver must be a version from {nvidia.OLDEST} on, such as {nvidia.DEFAULT}."
        )
    if amdgpu_release and not re.fullmatch(r"[0-9]+(\.[0-9]+){1,3}", amdgpu_release):
        raise InputError(f'prepare_amdgpu_release must be a release in quotes, such as "{amd.DEFAULT}".')
    return DriverVersions(nvidia_driver or None, amdgpu_release or None)


def blocking_errors(cluster: Cluster) -> list[str]:
    """The reasons why prepare must not change any host."""
    systems = {name: facts.system for name, facts in cluster.facts.items()}
    unsupported = grouped((describe(s), name) for name, s in systems.items() if distribution_of(s) is None)
    reasons = [
        f"{listed(hosts)}: prepare does not support {system}. It supports {SUPPORTED}. "
        "Use `k3prov check` to see what to install by hand, and leave such hosts out with --limit."
        for system, hosts in unsupported.items()
    ]
    not_root = [name for name, facts in cluster.facts.items() if facts.system.user_id != "0"]
    if not_root and not cluster.inventory.recorded:
        reasons.append(f"{listed(not_root)}: prepare needs root. {BECOME}")
    return reasons


def all_findings(cluster: Cluster, roles: Collection[str] = ROLES) -> list[Finding]:
    return preflight_findings(cluster, (f for role in roles for f in run_checks(cluster, role)), False)


def plan_repairs(
    cluster: Cluster,
    setups: Mapping[str, HostSetup | Unavailable],
    versions: DriverVersions,
    roles: Collection[str] = ROLES,
    as_if_drained: Collection[str] = (),
    outage_allowed: Collection[str] | None = None,
) -> dict[str, HostRepairs]:
    """For each host that answered and runs a supported system.

    `outage_allowed` has the hosts on which the only router may stop. Without it, --allow-outage decides.
    """
    if outage_allowed is None:
        outage_allowed = cluster.facts if cluster.inventory.options.allow_outage else ()
    if not cluster.facts:
        return {}
    cluster.planned()
    blocking = [finding for finding in all_findings(cluster) if finding.blocks]
    nodes = node_lists(cluster)
    by_host = {}
    for name, facts in cluster.facts.items():
        setup = setups[name]
        if isinstance(setup, Unavailable):
            by_host[name] = HostRepairs((), left_alone=f"it could not be read completely ({setup.reason})")
        elif system := distribution_of(facts.system):
            failed = frozenset(finding.id for finding in blocking if finding.host == name)
            host = PrepareContext(name, cluster, system, setup, versions, failed)
            host = _without_own_containers(host) if host.in_maintenance else host
            repairs = _repairs(host, nodes.get(name), roles)
            planned = HostRepairs(repairs, in_use_reason(host, name in as_if_drained))
            by_host[name] = front.with_care(cluster, name, planned, name in outage_allowed)
    return by_host


def _without_own_containers(host: PrepareContext) -> PrepareContext:
    """A drain stops the engine's, and front.py looks after the router's."""
    deployed, running = host.facts.deployed, host.setup.containers
    if isinstance(deployed, Unavailable) or not (running and deployed.state):
        return host
    own = sum(deployed.unit(name).running for name in deployed.state.services)
    others = max(running - own, 0) if deployed.state.runtime == "docker" else running
    return replace(host, setup=replace(host.setup, containers=others))


def _repairs(host: PrepareContext, nodes: NodeList | None, roles: Collection[str]) -> tuple[Repair, ...]:
    driver = nvidia.driver_of(host) if host.brand == "nvidia" else None
    repairs = [r for r in network.repairs(host) if ("host" if r.id == "iproute" else "rdma") in roles]
    repairs += programs.repairs(host) if "host" in roles else ()
    repairs += engine.repairs(host, driver) if "container_runtime" in roles else ()
    with_gpu = ("rocm" if host.brand == "amd" else "nvidia") in roles
    if with_gpu and driver:
        repairs += [*nvidia.repairs(host, driver), *fabric.repairs(host, driver, nodes)]
    elif with_gpu and host.brand == "amd":
        repairs += amd.repairs(host)
    pending = [fabric.REREAD] if fabric.IMEX in host.setup.outdated and host.runs(fabric.IMEX) else []
    if (driver and driver.reboot) or (host.brand == "amd" and amd.awaits_reboot(host)):
        pending.insert(0, "load the driver")
    repairs += _reboot(host, pending if with_gpu else [], repairs)
    return tuple(sorted(repairs, key=lambda repair: get_args(Phase).index(repair.phase)))


def _reboot(host: PrepareContext, pending: Sequence[str], repairs: Sequence[Repair]) -> Iterator[Repair]:
    reasons = dict.fromkeys([*pending, *(repair.reboot_for for repair in repairs if repair.reboot_for)])
    if not reasons:
        return
    held = None if host.cluster.inventory.options.reboot else NEEDS_REBOOT
    if any(repair.id in ("driver", "headers") and repair.held for repair in repairs):
        held = AFTER_DRIVER
    containers = host.setup.containers
    note = f"This stops the {count(containers, 'container')} that Docker runs." if containers else None
    yield Repair("reboot", "reboot", f"reboot, to {' and to '.join(reasons)}", held, note)
