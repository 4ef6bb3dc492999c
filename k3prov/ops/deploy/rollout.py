"""Computes the rollout from what is deployed to the plan."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.common.text import listed
from k3prov.facts.answer import Answer
from k3prov.facts.deployed import Deployed
from k3prov.facts.history import Revision, digest, is_confirmed, read_history
from k3prov.facts.recording import Unavailable
from k3prov.facts.unit_file import normalized_files
from k3prov.ops.deploy import routers
from k3prov.ops.deploy.change import RequestedChange, proxies_with_new_key
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.diff import HostDiff, HostTarget, action_needed, in_start_order, is_engine_service
from k3prov.ops.deploy.model import Rollout, build_rollout
from k3prov.ops.deploy.teardown import services_on
from k3prov.plan.cluster import Cluster, hosts_in_scope
from k3prov.render.files import host_files
from k3prov.render.secret_files import secrets_needed


def in_scope(cluster: Cluster, names: Iterable[str]) -> tuple[str, ...]:
    """Of these services, those that apply may change, in order. A router belongs to no one engine."""
    return in_start_order(
        n for n in names if n not in paths.FRONT or not cluster.inventory.options.only_engine
    )


def current_state(cluster: Cluster) -> CurrentState:
    hosts = {host: f.deployed for host, f in cluster.facts.items() if isinstance(f.deployed, Deployed)}
    listening = {
        host: tuple(listener.port for listener in facts.listeners)
        for host, facts in cluster.facts.items()
        if not isinstance(facts.listeners, Unavailable)
    }
    answering = tuple(
        host for host, facts in cluster.facts.items() if _serves(facts.answers.get("vllm"), default=True)
    )
    return CurrentState(hosts, listening, answering)


def _serves(answer: Answer | None, default: bool = False) -> bool:
    return default if answer is None else answer.outcome == "answered" or answer.busy


def target_of(cluster: Cluster, host: str) -> HostTarget:
    facts, readers = cluster.facts[host], dict[str, tuple[str, ...]]()
    for name, service in cluster.services(host).items():
        for path in secrets_needed(cluster.inventory.hosts[host], service):
            readers[path] = (*readers.get(path, ()), name)
    stale = {*facts.stale_secrets} - {paths.SECRETS} | (set() if facts.secrets_current else {paths.SECRETS})
    return HostTarget(host_files(cluster, host), readers, tuple(sorted(stale & readers.keys())))


def drift(cluster: Cluster, host: str) -> tuple[str, ...]:
    """The services of a host that differ from the plan, whether or not they run."""
    deployed, target = cluster.deployed(host), target_of(cluster, host)
    running = {name: replace(unit, active_state="active") for name, unit in deployed.units.items()}
    list_changed = routers.workers(deployed.files) != routers.workers(target.files)
    return tuple(
        name
        for name in in_start_order((*deployed.units, *target.services))
        if action_needed(replace(deployed, units=running), target, name)
        or (name == "router" and list_changed)
    )


def plan_rollout(cluster: Cluster, *, trial: bool = False) -> Rollout:
    """A trial, which is `capacity`'s, restarts all engines at once and is not saved as a revision."""
    current, spares = current_state(cluster), cluster.inventory.groups.get("spare", ())
    hosts = [host for host in hosts_in_scope(cluster) if host in current.hosts or host not in spares]
    targets = {host: target_of(cluster, host) for host in dict.fromkeys((*hosts, *current.hosts))}
    services = {
        h: set(in_scope(cluster, services_on(cluster.deployed(h), targets[h].services))) for h in hosts
    }
    change = RequestedChange(
        targets,
        services,
        cluster.inventory.settings.ready_timeout,
        restart={host: set(filter(is_engine_service, services[host])) for host in hosts if trial},
        needs_health_check=frozenset(
            host for host in hosts if _needs_health_check(cluster, targets, host, services[host])
        ),
    )
    rollout = build_rollout(current, change, together=trial)
    outdated: tuple[str, ...] = ()
    if cluster.inventory.options.only_engine:
        _require_self_contained(current, targets, rollout.diffs)
        outdated = tuple(host for host in current.hosts if _proxy_is_outdated(cluster, host))
    revision = None if trial or not rollout.batches else _next_revision(current, targets)
    return replace(
        rollout,
        orphans=_orphans(cluster, current, hosts),
        outdated_routers=outdated,
        revision=revision,
        trial=trial,
    )


def _orphans(cluster: Cluster, current: CurrentState, hosts: Iterable[str]) -> tuple[str, ...]:
    """Hosts with a rank that were not read. If all its peers left too, only the routers know a host."""
    states = [state for host in hosts if (state := current.hosts[host].state)]
    names = {node.address: name for name, node in cluster.planned()[0].nodes.items()}
    names |= {on_host.state.address: host for host, on_host in current.hosts.items() if on_host.state}
    listed_by_routers = (
        address for host in hosts for address in routers.addresses(current.hosts[host].files)
    )
    ranks = {peer for state in states for peer in state.engine_hosts}
    return tuple(
        sorted((ranks | {names.get(address, address) for address in listed_by_routers}) - set(current.hosts))
    )


def _needs_health_check(
    cluster: Cluster, targets: Mapping[str, HostTarget], host: str, services: set[str]
) -> bool:
    """The host's last change is unfinished, a server on it did not answer, or a router does not list it."""
    answers, state = cluster.facts[host].answers, targets[host].state
    servers = [
        name for name, service in cluster.services(host).items() if service.http_port and name in services
    ]
    missing_from_router = (
        url not in answer.workers
        for router, facts in cluster.facts.items()
        if (answer := facts.answers.get("router")) and answer.workers is not None and router in targets
        for url in routers.workers(targets[router].files)
        if state and routers.address_of(url) == state.address
    )
    return (
        not is_confirmed(cluster.deployed(host))
        or not all(_serves(answers.get(name)) for name in servers)
        or any(missing_from_router)
    )


def _next_revision(current: CurrentState, targets: Mapping[str, HostTarget]) -> Revision:
    """A change that takes several applies, by --engine or after an interruption, is still one change.

    Files that differ only in comments, layout or named keys are no new revision, so the earlier one stays.
    """
    files = {host: normalized_files(target.files) for host, target in targets.items()}
    plan = digest({f"{host}:{path}": text for host in files for path, text in files[host].items()})
    last_good = {
        host: revision
        for host, deployed in current.hosts.items()
        if (revision := read_history(deployed).last_good)
    }
    newest = max(last_good.values(), key=lambda revision: revision.serial, default=Revision(0))
    new_secrets = any(
        not path.startswith(paths.NAMED_KEYS)
        for host in last_good
        if last_good[host].serial == newest.serial
        for path in targets[host].stale_secrets
    )
    return Revision(newest.serial + (newest.plan != plan or new_secrets), plan)


def _proxy_is_outdated(cluster: Cluster, host: str) -> bool:
    proxies = [name for name in paths.PROXIES if name in cluster.services(host)]
    return any(
        name in drift(cluster, host) or not cluster.deployed(host).unit(name).running for name in proxies
    )


def _require_self_contained(
    current: CurrentState, targets: Mapping[str, HostTarget], diffs: Mapping[str, HostDiff]
) -> None:
    """One engine can change alone only if nothing else that runs depends on the change."""
    for host, diff in diffs.items():
        if left := [
            p
            for p in current.peers(host)
            if p not in diffs and p in current.hosts and current.is_up(p, "vllm")
        ]:
            raise InputError(
                f"--engine: {host} now runs in one engine with {listed(left)}, which would be left with half "
                "of it. Apply without --engine."
            )
        if diff.write_secrets and (proxies := proxies_with_new_key(current, targets)):
            raise InputError(f"--engine: {proxies[0]} shares the secrets that change. Apply without it.")
