"""Rollouts that need no plan: a restart, and rollbacks to a revision that the hosts have saved."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from k3prov.common import paths
from k3prov.common.text import engine_title, listed
from k3prov.facts.answer import Answer
from k3prov.facts.cluster_record import Maintenance
from k3prov.facts.deployed import Deployed
from k3prov.facts.history import Revision, is_confirmed, read_history
from k3prov.facts.pins import KINDS, Pins, pins_file, pins_on
from k3prov.facts.renames import current_names, with_current_names
from k3prov.ops.deploy.batches import Batch
from k3prov.ops.deploy.change import RequestedChange, ServicesByHost
from k3prov.ops.deploy.current import CurrentState, out_of_service, routed_addresses
from k3prov.ops.deploy.diff import HostTarget, is_engine_service
from k3prov.ops.deploy.model import Rollout, build_rollout
from k3prov.ops.deploy.teardown import hosts_of, services_on
from k3prov.plan.gateway import keys, nginx


class RefusedError(Exception):
    """The hosts' state does not allow the restart or rollback. The message says why."""


@dataclass(frozen=True)
class SavedRevision:
    """A host's files, as saved after a good launch. The secrets themselves never leave the host."""

    files: dict[str, str] = field(default_factory=dict)
    secrets: dict[str, bool] = field(default_factory=dict)  # by path, whether it is unchanged since

    @property
    def target(self) -> HostTarget:
        units = {paths.service_of(path): text for path, text in self.files.items() if paths.UNITS in path}
        readers = {
            path: tuple(name for name, unit in units.items() if path in unit or name == "gateway")
            for path in self.secrets
            if not path.startswith(paths.NAMED_KEYS)
        }
        if keys.OWNERS_FILE in self.files.get(nginx.CONFIG_FILE, ""):
            readers |= dict.fromkeys(keys.NAMED_KEY_FILES, ("gateway",))
        return HostTarget(self.files, readers, tuple(path for path, same in self.secrets.items() if not same))


@dataclass(frozen=True)
class HostSnapshot:
    """What a host runs, and its saved revisions."""

    deployed: Deployed
    revisions: dict[str, SavedRevision] = field(default_factory=dict)  # by serial
    answers: dict[str, Answer] = field(default_factory=dict)  # the router's, if it has one

    @property
    def has_named_keys(self) -> bool:
        return any(paths.INTERNAL_KEY_FILE in revision.secrets for revision in self.revisions.values())


def restart(
    hosts: Mapping[str, HostSnapshot],
    engine: str | None,
    timeout: int,
    maintenance: Maintenance | None = None,
) -> Rollout:
    current = state_of(hosts, maintenance)
    chosen = [host for host in _in_service(current, engine) if current.hosts[host].units]
    if not chosen:
        raise RefusedError("Nothing is deployed. Run `k3prov apply`.")
    # Skip a host that was replaced while it was down, and still has its old units.
    members = [host for host in chosen if not _is_replaced(current, host)]
    targets = {host: _as_it_is(current.hosts[host]) for host in members}
    _require_all_ranks(current, targets)
    services = _services(current, targets, engine)
    ranks = {host: set(filter(is_engine_service, services[host])) for host in services}
    return _without_canary(build_rollout(current, RequestedChange(targets, services, timeout, ranks)))


def roll_back(
    hosts: Mapping[str, HostSnapshot],
    engine: str | None,
    timeout: int,
    maintenance: Maintenance | None = None,
) -> Rollout:
    """Undoes an unfinished change, or else returns to the revision before the newest."""
    current = state_of(hosts, maintenance)
    histories = {host: read_history(current.hosts[host]) for host in _in_service(current, engine)}
    saved_on = {host: history.revisions for host, history in histories.items() if history.revisions}
    running = [host for host in saved_on if host not in current.out_of_service]
    if unconfirmed := [host for host in running if not is_confirmed(current.hosts[host])]:
        revisions = _with_peers(hosts, {host: saved_on[host][-1] for host in unconfirmed})
        # The hosts on which that change had finished are rolled back too.
        unfinished = {histories[host].pending_serial for host in unconfirmed}
        revisions |= {
            host: saved[-2]
            for host, saved in saved_on.items()
            if saved[1:] and saved[-1].serial in unfinished
        }
    else:
        newest = max((saved[-1].serial for saved in saved_on.values()), default=0)
        on_newest = [host for host, saved in saved_on.items() if saved[-1].serial == newest]
        _require_newest_in_service(current, [] if engine else running)
        if short := [host for host in on_newest if len(saved_on[host]) < 2]:
            if len(short) == len(on_newest):
                raise RefusedError("The hosts save only one earlier launch, and are on that one already.")
            raise RefusedError(
                f"The launch before this one is not saved on {listed(short)}, as after a drain. Put the "
                "settings that you want in the inventory and apply, or drain that engine first."
            )
        revisions = {host: saved_on[host][-2] for host in on_newest}
    if all(revision.empty for revision in revisions.values()):
        raise RefusedError("The hosts have saved no earlier launch to roll back to.")
    if not engine:
        _require_same_access(hosts, revisions)
    _require_same_spares(hosts, revisions, maintenance or Maintenance())
    rollout = _rollback_to(hosts, current, revisions, engine, timeout, together=False)
    other_secrets = any(
        paths.SECRETS in _target(hosts, host, revision).stale_secrets for host, revision in revisions.items()
    )
    has_gateway = any(host.unit("gateway").running for host in current.hosts.values())
    if engine and other_secrets and has_gateway:
        raise RefusedError("That launch has other secrets, which the gateway may share. Leave out --engine.")
    return _without_canary(rollout)


def roll_back_batch(
    hosts: Mapping[str, HostSnapshot], batch: Batch, timeout: int, maintenance: Maintenance | None = None
) -> Rollout | None:
    """The rollback of a failed batch. None if its hosts had no good launch before it."""
    failed = batch.diffs
    if unreachable := [host for host in failed if host not in hosts]:
        raise RefusedError(f"{listed(unreachable)} cannot be reached.")
    revisions = _last_good(hosts, failed)
    good = {host: _target(hosts, host, revision) for host, revision in revisions.items()}
    differs = any(
        target.files != hosts[host].deployed.files or target.stale_secrets for host, target in good.items()
    )
    # With no file changed yet, an engine may still have left the routers, and lost its watchdog.
    if not (differs or batch.serving) or not any(target.files for target in good.values()):
        return None
    _require_same_spares(hosts, revisions, maintenance or Maintenance())
    return _rollback_to(hosts, state_of(hosts, maintenance), revisions, None, timeout, together=True)


def end_trial(hosts: Mapping[str, HostSnapshot], timeout: int) -> Rollout:
    """Ends `capacity`'s trial launches: returns to the last good launch, or to none if there was none."""
    revisions = _last_good(hosts, (host for host in hosts if not is_confirmed(hosts[host].deployed)))
    rollout = _rollback_to(
        hosts, state_of(hosts), _with_peers(hosts, revisions), None, timeout, together=True
    )
    return replace(rollout, pin_files={})


def last_good_pins(current: CurrentState) -> dict[str, str]:
    """The pin files, by path, that undo what was pinned since the last good launch."""
    ranks = [host for host, deployed in current.hosts.items() if "vllm" in deployed.units]
    return _pins(
        current, {host: read_history(current.hosts[host]).last_good or Revision(0) for host in ranks}
    )


def state_of(hosts: Mapping[str, HostSnapshot], maintenance: Maintenance | None = None) -> CurrentState:
    deployed = with_current_names({host: snapshot.deployed for host, snapshot in hosts.items()})
    return CurrentState(
        deployed,
        routed=routed_addresses({host: snapshot.answers for host, snapshot in hosts.items()}),
        out_of_service=out_of_service(deployed, maintenance or Maintenance()),
    )


def _in_service(current: CurrentState, engine: str | None) -> list[str]:
    """A drained engine stays stopped. A router or gateway on its host does not belong to it."""
    hosts, stopped = hosts_of(current.hosts, engine), current.out_of_service
    if (ranks := [h for h in hosts if "vllm" in current.hosts[h].units]) and stopped.issuperset(ranks):
        raise RefusedError(f"Drained: {listed(ranks)}. `k3prov resume` starts a drained engine.")
    with_front = [h for h in hosts if not current.hosts[h].units.keys().isdisjoint(paths.FRONT)]
    return [host for host in hosts if host not in stopped or host in with_front]


def _require_newest_in_service(current: CurrentState, running: Collection[str]) -> None:
    """Otherwise the engines that never got the newest change would undo the one before it."""

    def serial(host: str) -> int:
        history = read_history(current.hosts[host])
        return max(history.pending_serial or 0, history.last_good.serial if history.last_good else 0)

    newest = max(map(serial, running), default=None)
    drained = (h for h in current.hosts if h in current.out_of_service and "vllm" in current.hosts[h].units)
    if newest is not None and (ahead := [host for host in drained if serial(host) > newest]):
        raise RefusedError(
            f"Only the drained {listed(ahead)} has the newest change. Put the inventory back, and resume."
        )


def _as_it_is(deployed: Deployed) -> HostTarget:
    whole = {paths.DEPLOYMENT_FILE: deployed.saved_state} if deployed.saved_state else {}
    return HostTarget(
        deployed.files | whole, engine_hosts=deployed.state.engine_hosts if deployed.state else None
    )


def _targets(hosts: Mapping[str, HostSnapshot], revisions: Mapping[str, Revision]) -> dict[str, HostTarget]:
    """In the order of `hosts`, and with the names that those have now."""
    targets = {host: _target(hosts, host, revisions[host]) for host in hosts if host in revisions}
    launches = {
        host: (snapshot.deployed.stored_state, snapshot.deployed.files) for host, snapshot in hosts.items()
    }
    names = current_names(launches | {host: (target.state, target.files) for host, target in targets.items()})
    return {host: replace(target, engine_hosts=names.get(host)) for host, target in targets.items()}


def _require_same_spares(
    hosts: Mapping[str, HostSnapshot], revisions: Mapping[str, Revision], maintenance: Maintenance
) -> None:
    targets = _targets(hosts, revisions)
    for old, spare in maintenance.replaced.items():
        loses_spare = spare in targets and "vllm" not in targets[spare].services
        if loses_spare or (
            old in maintenance.displaced and old in targets and "vllm" in targets[old].services
        ):
            raise RefusedError(
                f"That launch is from before {spare} took the place of {old}. To go back, resume {old}, "
                f"drain {spare}, and apply with --use-spares."
            )


def _target(hosts: Mapping[str, HostSnapshot], host: str, revision: Revision) -> HostTarget:
    if str(revision.serial) not in hosts[host].revisions:
        raise RefusedError(
            f"The launch that {host} saved in {paths.STATE_DIR}/launches is missing or damaged."
        )
    return hosts[host].revisions[str(revision.serial)].target


def _require_same_access(hosts: Mapping[str, HostSnapshot], revisions: Mapping[str, Revision]) -> None:
    """With named keys, a rollback must not change who gets in. Nor may any leave a gateway with no key."""
    targets = {host: _target(hosts, host, revision) for host, revision in revisions.items()}
    files = {host: targets[host].files if host in targets else hosts[host].deployed.files for host in hosts}
    gateways = {host: texts[nginx.CONFIG_FILE] for host, texts in files.items() if nginx.CONFIG_FILE in texts}
    in_use = any(snapshot.has_named_keys for snapshot in hosts.values())
    problems = ["has no gateway, so anyone would get in"] if in_use and not gateways else []
    for host in (host for host in gateways if host in targets):
        takes_named, target = keys.OWNERS_FILE in gateways[host], targets[host]
        only_named = takes_named and keys.KEY_FILE not in target.readers
        if (in_use or only_named) and not (takes_named and hosts[host].has_named_keys):
            problems.append(f"has a gateway on {host} that would lack k3prov_api_keys")
        elif in_use and keys.KEY_FILE in target.stale_secrets:
            problems.append("has another k3prov_api_key, which may since have been revoked")
    if problems:
        raise RefusedError(
            f"That launch {problems[0]}. Put the settings that you want in the inventory, and apply."
        )


def _last_good(hosts: Mapping[str, HostSnapshot], names: Iterable[str]) -> dict[str, Revision]:
    return {host: revision for host in names if (revision := read_history(hosts[host].deployed).last_good)}


def _with_peers(hosts: Mapping[str, HostSnapshot], revisions: Mapping[str, Revision]) -> dict[str, Revision]:
    """A change that was interrupted may have marked only some hosts of an engine."""
    states = filter(None, (target.state for target in _targets(hosts, revisions).values()))
    peers = {peer for state in states for peer in state.engine_hosts if peer in hosts}
    return _last_good(hosts, peers) | dict(revisions)


def _rollback_to(
    hosts: Mapping[str, HostSnapshot],
    current: CurrentState,
    revisions: Mapping[str, Revision],
    engine: str | None,
    timeout: int,
    together: bool,
) -> Rollout:
    targets = _targets(hosts, revisions)
    for state in filter(None, [target.state for target in targets.values()]):
        targets |= {
            p: _as_it_is(current.hosts[p]) for p in state.engine_hosts if p in hosts and p not in targets
        }
    _require_all_ranks(current, targets)
    change = RequestedChange(
        targets, _services(current, targets, engine), timeout, needs_health_check=frozenset(revisions)
    )
    rollback_to = {host: revision.serial for host, revision in revisions.items()}
    rollout = build_rollout(current, change, together=together)
    return replace(rollout, rollback_to=rollback_to, pin_files=_pins(current, revisions))


def _services(current: CurrentState, targets: Mapping[str, HostTarget], engine: str | None) -> ServicesByHost:
    left_out = set(paths.FRONT if engine else ())
    services = {h: services_on(current.hosts[h], target.services) - left_out for h, target in targets.items()}
    return {
        h: names & set(paths.FRONT) if h in current.out_of_service else names for h, names in services.items()
    }


def _is_replaced(current: CurrentState, host: str) -> bool:
    state = current.hosts[host].state
    return bool(
        state and len(current.peers(host)) == 1 < len(state.engine_hosts) and "router" not in state.services
    )


def _require_all_ranks(current: CurrentState, targets: Mapping[str, HostTarget]) -> None:
    states = (target.state for host, target in targets.items() if host not in current.out_of_service)
    for state in filter(None, states):
        for peer in state.engine_hosts:
            peer_state = targets[peer].state if peer in targets else None
            if not (peer_state and peer_state.engine_hosts == state.engine_hosts):
                reason = (
                    "is not part of it any more"
                    if peer in current.hosts
                    else "is unreachable, or not in the inventory"
                )
                raise RefusedError(
                    f"That launch of {engine_title(state.engine or '')} needs {peer}, which {reason}."
                )


def _without_canary(rollout: Rollout) -> Rollout:
    """A launch that has served before need not pass smoke again."""
    return replace(rollout, batches=tuple(replace(batch, canary=None) for batch in rollout.batches))


def _pins(current: CurrentState, revisions: Mapping[str, Revision]) -> dict[str, str]:
    """The pins are rolled back too, or the next apply would make the same upgrade unasked."""
    files = {}
    for kind in KINDS:
        newest = max((pins_on(host, kind) for host in current.hosts.values()), key=lambda pins: pins.serial)
        values: dict[str, str] = {}
        for revision in sorted(revisions.values(), key=lambda revision: revision.serial):
            values |= revision.pins.get(kind, {})
        # A launch from before there were pins has none. The next stage pins what then runs.
        deployed = [revision for revision in revisions.values() if not revision.empty]
        unpinned = deployed and not any(revision.plan for revision in deployed) and newest.values
        if (pins := Pins(newest.serial + 1) if unpinned else newest.updated(values)) != newest:
            files[pins_file(kind)] = pins.dumps()
    return files
