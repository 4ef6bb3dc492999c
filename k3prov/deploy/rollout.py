"""What must be done to each host to get from what stands there to the plan, or to nothing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from k3prov import paths
from k3prov.cluster import Cluster
from k3prov.deploy.container import takes_secrets
from k3prov.deploy.files import host_files
from k3prov.deploy.observe import Observation
from k3prov.deploy.units import in_effect
from k3prov.errors import InputError, unknown
from k3prov.facts.deployed import Deployed
from k3prov.probe.recording import Unread
from k3prov.report.text import engine_title, listed


@dataclass(frozen=True)
class Steps:
    """In this order. A unit stops before its file changes, so what runs always matches what is on disk."""

    stop: tuple[str, ...] = ()  # services, as are `remove` and `start`
    remove: tuple[str, ...] = ()
    delete: tuple[str, ...] = ()  # paths
    write: dict[str, str] = field(default_factory=dict)
    write_secrets: bool = False
    start: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any((self.stop, self.remove, self.delete, self.write, self.write_secrets, self.start))


@dataclass(frozen=True)
class Rollout:
    steps: dict[str, Steps]  # for every host in scope
    interrupts: tuple[str, ...] = ()  # what is running now and would be stopped
    strays: tuple[str, ...] = ()  # hosts of a deployed engine that the inventory no longer has
    routers_behind: tuple[str, ...] = ()  # hosts whose router differs from the plan, and is out of scope

    @property
    def changes(self) -> bool:
        return any(self.steps.values())


def scope(cluster: Cluster) -> tuple[str, ...]:
    """The hosts that apply may change."""
    name = cluster.inventory.options.only_engine
    if name is None:
        return tuple(cluster.inventory.hosts)
    engines = {engine.name: engine.hosts for engine in cluster.planned()[1].engines}
    if name not in engines:
        raise unknown("--engine", name, engines)
    return engines[name]


def in_scope(cluster: Cluster, names: Iterable[str]) -> tuple[str, ...]:
    """Of these services, those that apply may change, in order. A router belongs to no one engine."""
    return _in_order(name for name in names if name != "router" or not cluster.inventory.options.only_engine)


def roll_out(cluster: Cluster) -> Rollout:
    hosts = scope(cluster)
    files = {host: host_files(cluster, host) for host in hosts}
    stale = {
        (host, name)
        for host in hosts
        for name in in_scope(cluster, cluster.services(host))
        if _stale(cluster, files[host], host, name)
    }
    # One rank cannot rejoin, so an engine restarts whole.
    engines = {peer for host, name in stale if name != "router" for peer in cluster.peers(host)}
    stale |= {(host, name) for host in engines for name in cluster.services(host) if name != "router"}
    steps = {host: _steps(cluster, host, files[host], stale) for host in hosts}
    states = filter(None, (cluster.deployed(host).state for host in hosts))
    strays = {peer for state in states for peer in state.engine_hosts} - set(cluster.inventory.hosts)
    behind: tuple[str, ...] = ()
    if cluster.inventory.options.only_engine:
        _require_self_contained(cluster, steps)
        behind = tuple(
            host
            for host, facts in cluster.facts.items()
            if "router" in cluster.services(host)
            and isinstance(facts.deployed, Deployed)
            and _stale(cluster, host_files(cluster, host), host, "router")
        )
    return Rollout(steps, _interrupts(cluster, steps), tuple(sorted(strays)), behind)


def _require_self_contained(cluster: Cluster, steps: Mapping[str, Steps]) -> None:
    """One engine can change alone only if nothing else that runs depends on the change."""
    for host, own in steps.items():
        deployed, router = cluster.deployed(host), cluster.services(host).get("router")
        former = deployed.state.engine_hosts if deployed.state else ()
        if left := [
            p for p in former if p not in steps and p in cluster.facts and _is_up(cluster, p, "vllm")
        ]:
            raise InputError(
                f"--engine: {host} now runs in one engine with {listed(left)}, which would be left with half "
                "of it. Apply without --engine."
            )
        shares_secrets = router and takes_secrets(cluster.inventory.hosts[host], router)
        if own.write_secrets and shares_secrets and deployed.unit("router").running:
            raise InputError(
                f"--engine: the router on {host} shares the secrets that change. Apply without it."
            )


def clearable(seen: Mapping[str, Observation | Unread]) -> dict[str, Deployed]:
    """The hosts that down can act on, or that need nothing of it."""
    return {
        host: found.deployed
        for host, found in seen.items()
        if isinstance(found, Observation)
        and (found.root or not (found.deployed.units or found.deployed.files))
    }


def tear_down(deployed: Mapping[str, Deployed], engine: str | None) -> Rollout:
    """With `engine`, only that engine's services go, and a router beside them stays."""
    if engine is None:
        return Rollout({host: _removal(found, tuple(found.units)) for host, found in deployed.items()})
    engines = {host: found.state.engine for host, found in deployed.items() if found.state}
    names = sorted({name for name in engines.values() if name})
    if engine not in names:
        raise unknown("--engine", engine, names) if names else InputError("--engine: no engine is deployed.")
    return Rollout(
        {
            host: _removal(deployed[host], tuple(name for name in deployed[host].units if name != "router"))
            for host, name in engines.items()
            if name == engine
        }
    )


def _stale(cluster: Cluster, files: Mapping[str, str], host: str, name: str) -> bool:
    deployed, path = cluster.deployed(host), paths.unit_file(name)
    old_secrets = not cluster.facts[host].secrets_current
    return (
        in_effect(deployed.files.get(path, "")) != in_effect(files[path])
        or not deployed.unit(name).running
        or (old_secrets and takes_secrets(cluster.inventory.hosts[host], cluster.services(host)[name]))
    )


def _steps(cluster: Cluster, host: str, files: Mapping[str, str], stale: set[tuple[str, str]]) -> Steps:
    deployed, services = cluster.deployed(host), cluster.services(host)
    if not services:
        return _removal(deployed, tuple(deployed.units))
    needs_secrets = any(takes_secrets(cluster.inventory.hosts[host], s) for s in services.values())
    drops_secrets = not needs_secrets and any(paths.SECRETS in text for text in deployed.files.values())
    wanted = in_scope(cluster, services)
    surplus = in_scope(cluster, (name for name in deployed.units if name not in services))
    own_files = (*map(paths.unit_file, wanted), paths.STATE)
    return Steps(
        stop=_last_first(name for name in deployed.units if name in surplus or (host, name) in stale),
        remove=surplus,
        delete=(*map(paths.unit_file, surplus), *([paths.SECRETS] if drops_secrets else [])),
        write={path: files[path] for path in own_files if deployed.files.get(path) != files[path]},
        write_secrets=needs_secrets and not cluster.facts[host].secrets_current,
        start=tuple(name for name in wanted if (host, name) in stale or not deployed.unit(name).enabled),
    )


def _removal(deployed: Deployed, services: tuple[str, ...]) -> Steps:
    everything = len(services) == len(deployed.units) and (services or deployed.files)
    config = [paths.SECRETS, paths.STATE] if everything else []
    return Steps(
        stop=_last_first(services), remove=services, delete=(*map(paths.unit_file, services), *config)
    )


def _in_order(services: Iterable[str]) -> tuple[str, ...]:
    """In the order that they start: an engine's helpers, the engine, and the router."""
    return tuple(sorted(services, key=lambda name: (name == "router", name == "vllm")))


def _last_first(services: Iterable[str]) -> tuple[str, ...]:
    return _in_order(services)[::-1]


def _interrupts(cluster: Cluster, steps: Mapping[str, Steps]) -> tuple[str, ...]:
    found = {}
    for host, own in steps.items():
        state = cluster.deployed(host).state
        for name in own.stop:
            if state and state.engine and name != "router":
                if all(_is_up(cluster, peer, name) for peer in {host, *state.engine_hosts}):
                    found[engine_title(state.engine)] = True
            elif _is_up(cluster, host, name):
                found[f"{name} on {host}"] = True
    return tuple(found)


def _is_up(cluster: Cluster, host: str, name: str) -> bool:
    """A service that has exited, or does not listen yet, serves nobody. One that cannot be seen may."""
    facts = cluster.facts.get(host)
    if facts is None or isinstance(facts.deployed, Unread):
        return True
    state = facts.deployed.state
    port = state.services[name].http_port if state and name in state.services else None
    listens = not port or isinstance(facts.listeners, Unread) or any(s.port == port for s in facts.listeners)
    return facts.deployed.unit(name).running and listens
