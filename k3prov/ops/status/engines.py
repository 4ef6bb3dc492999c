"""The state of each engine. The engines are those that the hosts' state files list."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from k3prov.facts.answer import Load
from k3prov.facts.observe import Observation
from k3prov.facts.recovery import Recovery, recovery_of
from k3prov.facts.state import DeploymentRecord
from k3prov.ops.status.drift import Drift
from k3prov.ops.status.services import ServiceStatus

_WORST_FIRST = ("unreachable", "failed", "stopped", "not deployed", "not answering", "loading", "serving")


@dataclass(frozen=True)
class EngineStatus:
    """A value of None is unknown."""

    state: str
    hosts: tuple[str, ...]
    uptime_s: int | None  # of its youngest rank
    load: Load | None
    drift: tuple[str, ...] | None  # its hosts that differ from the plan
    recovery: Recovery | None

    @property
    def hit_rate(self) -> float | None:
        """The share of prompt tokens that came from the prefix cache. None where that is off."""
        load = self.load
        return (
            load.prefix_cache_hits / load.prefix_cache_queries if load and load.prefix_cache_queries else None
        )


def engines_of(
    observations: Mapping[str, Observation], rows: list[ServiceStatus], drift: Drift, spares: Collection[str]
) -> dict[str, EngineStatus]:
    deployed = {host: state for host, result in observations.items() if (state := result.deployed.state)}
    ranks = {row.host: row for row in rows if row.service in ("vllm", None)}
    in_use = {state.engine for host, state in deployed.items() if host not in spares}
    engines: dict[str, EngineStatus] = {}
    for host, state in deployed.items():
        # A host that was replaced while it was unreachable still lists its engine.
        if state.engine is None or (host in spares and state.engine in in_use):
            continue
        earlier = engines.get(state.engine)
        if earlier is None or (earlier.state == "serving" and earlier.hosts != state.engine_hosts):
            engines[state.engine] = _engine(state, observations, deployed, ranks, drift)
    return engines


def _engine(
    engine: DeploymentRecord,
    observations: Mapping[str, Observation],
    deployed: Mapping[str, DeploymentRecord],
    rows: Mapping[str, ServiceStatus],
    drift: Drift,
) -> EngineStatus:
    hosts = engine.engine_hosts
    # A host that has since joined other hosts is no longer a rank of this engine.
    current = [host for host in hosts if deployed.get(host, engine).engine_hosts == hosts]
    ranks = {host: rows[host] for host in current if host in rows}
    states = {ranks[host].state if host in ranks else "not deployed" for host in hosts}
    state = next((state for state in _WORST_FIRST if state in states), "loading")
    members = [observations[host] for host in ranks if host in observations]
    recovery = next(filter(None, (recovery_of(result.deployed) for result in members)), None)
    if recovery and recovery.restarting and state not in ("serving", "unreachable"):
        state = "restarting"
    uptimes = [row.uptime_s for row in ranks.values() if row.uptime_s is not None]
    differing = tuple(host for host in hosts if drift.hosts.get(host))
    known = differing or all(drift.hosts.get(host) is not None for host in hosts)
    answers = [member.answers.get("vllm") for member in members]
    return EngineStatus(
        state=state,
        hosts=hosts,
        uptime_s=min(uptimes) if uptimes and len(uptimes) == len(hosts) else None,
        load=_total([answer.load for answer in answers if answer and answer.load]),
        drift=differing if known else None,
        recovery=recovery,
    )


def _total(loads: list[Load]) -> Load | None:
    """Under some data-parallel layouts each host of an engine has a server."""
    if not loads:
        return None
    caches = [load.kv_cache_usage for load in loads if load.kv_cache_usage is not None]
    running, waiting = sum(load.running for load in loads), sum(load.waiting for load in loads)
    hits = sum(load.prefix_cache_hits for load in loads)
    queries = sum(load.prefix_cache_queries for load in loads)
    return Load(running, waiting, max(caches, default=None), hits, queries)
