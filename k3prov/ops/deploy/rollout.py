"""Computes the rollout from what is deployed to the plan."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.facts.answer import Answer
from k3prov.facts.deployed import Deployed
from k3prov.facts.history import HISTORY_FILE, is_confirmed
from k3prov.facts.recording import ReadError, Unavailable
from k3prov.ops.deploy import apply_scope, routers
from k3prov.ops.deploy.apply_scope import in_scope as in_scope
from k3prov.ops.deploy.change import RequestedChange
from k3prov.ops.deploy.current import CurrentState, routed_addresses
from k3prov.ops.deploy.diff import HostTarget, action_needed, in_start_order, is_engine_service
from k3prov.ops.deploy.maintenance import batch_to_stop
from k3prov.ops.deploy.model import Rollout, build_rollout
from k3prov.ops.deploy.ownership import cut_off_hosts
from k3prov.ops.deploy.record import with_record
from k3prov.ops.deploy.revisions import missed_revisions, next_revision
from k3prov.ops.deploy.teardown import services_on
from k3prov.plan.cluster import Cluster, changes_front, hosts_in_scope
from k3prov.render.files import host_files
from k3prov.render.renames import with_stored_names
from k3prov.render.secret_files import secrets_needed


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
    nodes = cluster.site.nodes if cluster.site else {}
    return CurrentState(
        hosts,
        listening,
        answering,
        routed=routed_addresses({host: facts.answers for host, facts in cluster.facts.items()}),
        out_of_service=cluster.out_of_service,
        replaced=cluster.request.stored.displaced,
        addresses={node.address: host for host, node in nodes.items()},
    )


def _serves(answer: Answer | None, default: bool = False) -> bool:
    return default if answer is None else answer.serving


def target_of(cluster: Cluster, host: str) -> HostTarget:
    facts, readers = cluster.facts[host], dict[str, tuple[str, ...]]()
    for name, service in cluster.services(host).items():
        for path in secrets_needed(cluster.inventory.hosts[host], service):
            readers[path] = (*readers.get(path, ()), name)
    stale = {*facts.stale_secrets} - {paths.SECRETS} | (set() if facts.secrets_current else {paths.SECRETS})
    files = with_stored_names(cluster, host, host_files(cluster, host))
    peers = cluster.peers(host) if host in cluster.engines else None
    return HostTarget(files, readers, tuple(sorted(stale & readers.keys())), peers)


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
    optional = {*spares, *cluster.out_of_service}
    hosts = [host for host in hosts_in_scope(cluster) if host in current.hosts or host not in optional]
    targets = {host: _target_or_current(cluster, host) for host in dict.fromkeys((*hosts, *current.hosts))}
    if trial:
        return replace(_rollout_of(cluster, current, targets, hosts, trial=True), trial=True)
    rollout = _rollout_of(cluster, current, targets, hosts)
    if count := cluster.inventory.options.canary:
        rollout = _canary(cluster, current, targets, rollout, count)
    if cluster.inventory.options.use_spares and not cluster.inventory.options.yes:
        rollout = _without_restarts(cluster, current, targets, rollout)
    apply_scope.require_way_around(cluster, current, rollout)
    if rollout.held or not changes_front(cluster):
        apply_scope.require_self_contained(current, targets, rollout.diffs, cluster.inventory.options)
        outdated = tuple(host for host in current.hosts if _proxy_is_outdated(cluster, host))
        rollout = replace(rollout, outdated_routers=() if rollout.held else outdated)
    if rollout.batches:
        resumed = {peer for host in cluster.request.stored.drained for peer in cluster.peers(host)}
        revision = next_revision(current, targets, resumed)
        missed = missed_revisions(current, rollout.diffs, resumed, revision)
        rollout = replace(rollout, revision=revision, missed_revisions=missed)
    rollout = replace(rollout, cut_off=cut_off_hosts(cluster.inventory, current, rollout.diffs))
    addresses = {host: node.address for host, node in cluster.detected_site().nodes.items()}
    rollout = _with_drains_finished(cluster, current, rollout, hosts)
    return with_record(
        rollout,
        cluster.inventory,
        current,
        cluster.inventory.settings.name,
        cluster.request.stored,
        cluster.maintenance,
        addresses,
    )


def _target_or_current(cluster: Cluster, host: str) -> HostTarget:
    """A drained host may lack what its launch is rendered from, such as its container runtime."""
    try:
        return target_of(cluster, host)
    except (InputError, ReadError):
        if host not in cluster.out_of_service:
            raise
        return HostTarget(cluster.deployed(host).files)


def _rollout_of(
    cluster: Cluster,
    current: CurrentState,
    targets: dict[str, HostTarget],
    hosts: Sequence[str],
    front: bool = True,
    trial: bool = False,
    held: Collection[str] = (),
) -> Rollout:
    """The engines on the `held` hosts stay as they are."""
    present = {host: services_on(cluster.deployed(host), targets[host].services) for host in hosts}
    idle = {host for host in hosts if host in held or apply_scope.is_stopped(cluster, host)}
    services = {h: apply_scope.services_in_scope(cluster, present[h], front, h not in idle) for h in hosts}
    services = {host: names for host, names in services.items() if names or host not in idle}
    change = RequestedChange(
        targets,
        services,
        cluster.inventory.settings.ready_timeout,
        restart={host: set(filter(is_engine_service, services[host])) for host in services if trial},
        needs_health_check=frozenset(
            host for host in services if _needs_health_check(cluster, targets, host, services[host])
        ),
    )
    return replace(build_rollout(current, change, together=trial), orphans=_orphans(cluster, current, hosts))


def _canary(
    cluster: Cluster, current: CurrentState, targets: dict[str, HostTarget], whole: Rollout, count: int
) -> Rollout:
    """An engine that is only down, with the launch that it should have, is started and not counted."""
    engines = {host: cluster.engines[host].name for host in whole.diffs if host in cluster.engines}
    changing = {name for host, name in engines.items() if any(map(is_engine_service, drift(cluster, host)))}
    if not (held := apply_scope.held_by_canary(whole, changing, count)):
        return apply_scope.with_smoke(whole, changing)
    hosts = [host for host, name in engines.items() if name not in held]
    return replace(
        apply_scope.with_smoke(_rollout_of(cluster, current, targets, hosts, front=False), changing),
        held=held,
    )


def _without_restarts(
    cluster: Cluster, current: CurrentState, targets: dict[str, HostTarget], whole: Rollout
) -> Rollout:
    """From a timer, a spare must not wait for consent to another change, such as one with a canary."""
    serving = [
        host
        for host, diff in whole.diffs.items()
        if "vllm" in diff.stop and current.interrupted_by({host: diff})
    ]
    strays = [h for h in current.replaced & whole.diffs.keys() if current.interrupted_by({h: whole.diffs[h]})]
    if not (serving or strays):
        return whole
    held = {peer for host in serving for peer in (*cluster.peers(host), *current.peers(host))}
    hosts = [host for host in whole.diffs if host not in strays or cluster.services(host)]
    engines = dict.fromkeys(
        cluster.engines[host].name for host in hosts if host in held and host in cluster.engines
    )
    return replace(_rollout_of(cluster, current, targets, hosts, held=held), held=tuple(engines))


def _with_drains_finished(
    cluster: Cluster, current: CurrentState, rollout: Rollout, hosts: Iterable[str]
) -> Rollout:
    """A drain that was interrupted, or a drained host that was down and is back, leaves an engine running."""
    drained = {peer for host in cluster.maintenance.drained for peer in cluster.peers(host)}
    running = [host for host in hosts if host in drained and apply_scope.is_stopped(cluster, host)]
    batch = batch_to_stop(current.after(rollout.diffs), running)
    if not batch.diffs or batch.guard.last_engines:
        return rollout
    return replace(rollout, batches=(*rollout.batches, batch))


def _orphans(cluster: Cluster, current: CurrentState, hosts: Iterable[str]) -> tuple[str, ...]:
    """Hosts with a rank that were not read. If all its peers left too, only the routers know a host."""
    states = [state for host in hosts if (state := current.hosts[host].state)]
    names = {node.address: name for name, node in cluster.planned()[0].nodes.items()}
    names |= {on_host.state.address: host for host, on_host in current.hosts.items() if on_host.state}
    listed_by_routers = (
        address for host in hosts for address in routers.addresses(current.hosts[host].files)
    )
    ranks = {peer for state in states for peer in state.engine_hosts}
    listed = {names.get(address, address) for address in listed_by_routers}
    return tuple(sorted((ranks | listed) - current.hosts.keys() - cluster.out_of_service))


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
        or (bool(services) and HISTORY_FILE in cluster.deployed(host).damaged)
        or not all(_serves(answers.get(name)) for name in servers)
        or ("vllm" in services and any(missing_from_router))
    )


def _proxy_is_outdated(cluster: Cluster, host: str) -> bool:
    proxies = [name for name in paths.PROXIES if name in cluster.services(host)]
    return any(
        name in drift(cluster, host) or not cluster.deployed(host).unit(name).running for name in proxies
    )
