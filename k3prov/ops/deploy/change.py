"""A requested change, and the order in which its services are changed."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from k3prov.common import paths
from k3prov.facts.history import is_confirmed, read_history
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.diff import HostDiff, HostTarget, action_needed, diff_host, is_engine_service
from k3prov.plan.gateway.keys import KEY_FILE, OWNERS_FILE
from k3prov.plan.gateway.nginx import CONFIG_FILE

ServicesByHost = dict[str, set[str]]


@dataclass(frozen=True)
class RequestedChange:
    targets: dict[str, HostTarget]
    services: ServicesByHost  # the services that may change
    timeout: int
    restart: ServicesByHost = field(default_factory=dict)
    needs_health_check: frozenset[str] = frozenset()  # hosts that must answer, even if nothing changes there

    def diffs(self, current: CurrentState, group: Mapping[str, Collection[str]]) -> dict[str, HostDiff]:
        return {
            host: diff_host(current.hosts[host], self.targets[host], services, self.restart.get(host, ()))
            for host, services in group.items()
        }

    def with_peers(self, hosts: Iterable[str]) -> list[str]:
        states = {host: self.targets[host].state for host in hosts}
        peers = {peer for state in states.values() if state for peer in state.engine_hosts}
        return [host for host in self.services if host in states or host in peers]

    def with_full_engine_restarts(self, current: CurrentState) -> "RequestedChange":
        """A single rank cannot rejoin, so all ranks of an engine restart together, with their watchdogs."""
        stale = [
            host
            for host, services in self.services.items()
            if any(
                name in self.restart.get(host, ())
                or action_needed(current.hosts[host], self.targets[host], name)
                # A trial's very long prompts can corrupt an engine until it restarts (vllm#51039).
                or read_history(current.hosts[host]).trial
                for name in self.targets[host].services
                if is_engine_service(name) and name in services
            )
        ]
        engines = {
            host: {
                name
                for name in self.targets[host].services
                if is_engine_service(name) or name == paths.WATCHDOG
            }
            for host in self.with_peers(stale)
        }
        restart = {host: self.restart.get(host, set()) | engines.get(host, set()) for host in self.services}
        return replace(self, restart=restart)

    def after(self, diffs: Mapping[str, HostDiff]) -> "RequestedChange":
        """What remains to be done once these diffs are applied."""
        targets, restart = dict(self.targets), dict(self.restart)
        for host, diff in diffs.items():
            readers = {
                path: tuple(name for name in names if not (path in diff.secrets and name in diff.services))
                for path, names in targets[host].readers.items()
            }
            targets[host] = replace(targets[host], readers=readers)
            restart[host] = restart.get(host, set()) - set(diff.start)
        return replace(self, targets=targets, restart=restart)


@dataclass(frozen=True)
class ServiceGroup:
    services: ServicesByHost
    has_engines: bool  # otherwise it holds routers, gateways, and what needs no restart


def group_services(current: CurrentState, change: RequestedChange, together: bool) -> list[ServiceGroup]:
    """First the engines that serve nobody, then the others one at a time, then routers and gateways."""
    diffs = change.diffs(current, change.services)
    affected = [host for host in change.services if diffs[host] or host in change.needs_health_check]
    if affected and (together or _must_restart_together(current, change, diffs)):
        return [ServiceGroup({host: change.services[host] for host in change.with_peers(affected)}, True)]

    def interrupts(group: ServicesByHost) -> bool:
        return bool(current.interrupted_by(change.diffs(current, group)))

    def runs_engine(host: str) -> bool:
        return "vllm" in change.targets[host].services

    def only_lacks_router(host: str) -> bool:
        """Its engine serves, and is no part of the launch of those that join it."""
        is_first = not any("router" in deployed.units for deployed in current.hosts.values())
        is_sound = current.is_answering(host) and is_confirmed(current.hosts[host])
        return is_first and is_sound and "router" in diffs[host].start

    proxies = {host: services & set(paths.FRONT) for host, services in change.services.items()}
    engine_hosts = [
        host
        for host in affected
        if any(map(is_engine_service, diffs[host].services))
        or (host in change.needs_health_check and runs_engine(host) and not only_lacks_router(host))
    ]
    # An engine that gives its port to a router or gateway is verified together with that one.
    deferred = {
        host: set() if _gives_up_port(current, change, host) else proxies[host] for host in engine_hosts
    }
    engines = [
        {host: change.services[host] - deferred.get(host, proxies[host]) for host in hosts}
        for hosts in _by_shared_engine(current, change, engine_hosts)
    ]
    not_serving = {
        host: services for group in engines if not interrupts(group) for host, services in group.items()
    }
    # An engine that may get no requests goes first, since no other may stop before it.
    # One that is only removed goes last, when the remaining ones have been verified.
    serving = sorted(
        filter(interrupts, engines),
        key=lambda group: (
            not any(map(runs_engine, group)),
            all(map(current.is_dependable, group)),
        ),
    )
    grouped = {host for group in engines for host in group}
    remaining = [
        h
        for h in affected
        if h not in grouped or (proxies[h] and (h in change.needs_health_check or _touches_proxy(diffs[h])))
    ]
    # With several routers, clients always have one that is up.
    one_by_one = [{host: change.services[host]} for host in remaining if interrupts({host: proxies[host]})]
    non_interrupting = {
        host: change.services[host] for host in remaining if not interrupts({host: proxies[host]})
    }
    # The firewall must admit a new router before that is waited for.
    non_interrupting |= {
        h: {paths.FIREWALL} for group in one_by_one for h in group if paths.FIREWALL in diffs[h].reload
    }
    # A running gateway turns to a new router once that answers, and from an old one before that stops.
    turning = {h: {"gateway"} for h in remaining if _gateway_turns(current, h, diffs[h])}
    non_interrupting = {h: names - turning.get(h, set()) for h, names in non_interrupting.items()}
    return [
        *(ServiceGroup(group, True) for group in (not_serving, *serving) if group),
        *(ServiceGroup(group, False) for group in (non_interrupting, turning, *one_by_one) if group),
    ]


def _gateway_turns(current: CurrentState, host: str, diff: HostDiff) -> bool:
    """Whether a reload changes the gateway's upstream from the engine to a router, or back."""
    is_new = "router" in diff.start and not current.is_up(host, "router")
    return "gateway" in diff.reload and (is_new or "router" in diff.remove)


def key_diffs(current: CurrentState, change: RequestedChange) -> dict[str, HostDiff]:
    """What loads the new named keys into the gateways that run now, and changes nothing else."""
    diffs = {}
    for host, services in change.services.items():
        deployed, secrets = current.hosts[host], change.targets[host].new_secrets("gateway")
        named = tuple(path for path in secrets if path.startswith(paths.NAMED_KEYS))
        reads_them = deployed.unit("gateway").running and OWNERS_FILE in deployed.files.get(CONFIG_FILE, "")
        # Until a new k3prov_api_key is in place, the old named keys may be the only way in.
        if "gateway" in services and named and reads_them and KEY_FILE not in secrets:
            diffs[host] = HostDiff(secrets=named, reload=("gateway",))
    return diffs


def _touches_proxy(diff: HostDiff) -> bool:
    return bool(diff.services & set(paths.FRONT)) or any(
        path in diff.write for path in (paths.DEPLOYMENT_FILE, *map(paths.unit_file, paths.FRONT))
    )


def _gives_up_port(current: CurrentState, change: RequestedChange, host: str) -> bool:
    old, new = current.hosts[host].state, change.targets[host].state
    if not (old and new and "vllm" in old.services):
        return False
    taken = {port for name in paths.PROXIES if name in new.services for port in new.services[name].ports}
    # While the redirect is in place, a test prompt for the engine's own port would go to the router.
    takes_back = paths.REDIRECT in current.hosts[host].units.keys() - change.targets[host].services
    return takes_back or bool(taken & set(old.services["vllm"].ports))


def proxies_with_new_key(current: CurrentState, targets: Mapping[str, HostTarget]) -> list[str]:
    """The routers and gateways of a running endpoint that are to get a new k3prov_api_key."""
    return [
        f"the {name} on {host}"
        for host, target in targets.items()
        for name in paths.PROXIES
        # The gateway has that key in a file of its own.
        if (KEY_FILE if name == "gateway" else paths.SECRETS) in target.new_secrets(name)
        and any(current.hosts[host].unit(running).running for running in paths.PROXIES)
    ]


def _must_restart_together(
    current: CurrentState, change: RequestedChange, diffs: Mapping[str, HostDiff]
) -> bool:
    """With a new key or a new name for the model, old and new engines cannot share an endpoint."""
    proxies = {
        host: change.targets[host] for host, names in change.services.items() if names & set(paths.PROXIES)
    }
    if not proxies or not any("vllm" in diff.stop for diff in diffs.values()):
        return False
    states = ((current.hosts[host].state, target.state) for host, target in proxies.items())
    renamed = any(old and new and old.model != new.model for old, new in states)
    return renamed or (
        any(diff.write_secrets for diff in diffs.values()) and bool(proxies_with_new_key(current, proxies))
    )


def _by_shared_engine(
    current: CurrentState, change: RequestedChange, hosts: Collection[str]
) -> list[list[str]]:
    """Hosts that share an engine, before or after, change together."""
    groups: list[set[str]] = []
    for host in hosts:
        group = {*change.with_peers([host]), *(peer for peer in current.peers(host) if peer in hosts)}
        joined = [other for other in groups if other & group]
        groups = [other for other in groups if other not in joined] + [group.union(*joined)]
    position = {host: index for index, host in enumerate(change.services)}
    return sorted(
        (sorted(group, key=position.__getitem__) for group in groups), key=lambda group: position[group[0]]
    )
