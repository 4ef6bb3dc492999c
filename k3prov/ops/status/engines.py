"""The state of each engine. The engines are those that the hosts' state files list."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.facts.answer import Load
from k3prov.facts.cluster_record import ClusterRecord, DrainMark
from k3prov.facts.deployed import Deployed
from k3prov.facts.history import is_confirmed, read_history
from k3prov.facts.launch_times import LaunchTimes, launch_times
from k3prov.facts.observe import Observation
from k3prov.facts.recovery import Recovery, recovery_of
from k3prov.facts.state import DeploymentRecord
from k3prov.facts.unit_file import command_of
from k3prov.ops.deploy.routers import address_of
from k3prov.ops.status.drift import Drift
from k3prov.ops.status.services import ServiceStatus

_WORST_FIRST = ("unreachable", "failed", "stopped", "not deployed", "not answering", "loading", "serving")
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_WEIGHTS = re.compile(r"/snapshots/([0-9a-f]{40})|--revision[ =](\S+)")


@dataclass(frozen=True)
class EngineLaunch:
    revision: int | None = None  # as `history` and `rollback` count them
    image: str | None = None  # as configured
    image_digest: str | None = None
    weights_revision: str | None = None


@dataclass(frozen=True)
class EngineStatus:
    """A value of None is unknown."""

    state: str
    hosts: tuple[str, ...]
    uptime_s: int | None  # of its youngest rank
    load: Load | None
    drift: tuple[str, ...] | None  # its hosts that differ from the plan
    recovery: Recovery | None
    launch: EngineLaunch = field(default_factory=EngineLaunch)
    drained: DrainMark | None = None
    launch_times: LaunchTimes | None = None

    @property
    def error_rate(self) -> float | None:
        return self.load.errors / self.load.requests if self.load and self.load.requests else None

    @property
    def first_token_s(self) -> float | None:
        """The mean since the launch."""
        return (
            self.load.first_token_s / self.load.first_tokens if self.load and self.load.first_tokens else None
        )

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


def with_drained(
    engines: Mapping[str, EngineStatus], record: ClusterRecord, hosts: Mapping[str, Observation]
) -> dict[str, EngineStatus]:
    """A drained engine that still runs is `draining`. The record knows those whose hosts are all down."""
    marks, result = record.maintenance.drained, dict(engines)
    unread = {
        name: EngineStatus("unreachable", members, None, None, None, None)
        for name, members in record.engines.items()
        if name not in engines and hosts.keys().isdisjoint(members)
    }
    for name, engine in (unread | result).items():
        if mark := next((marks[host] for host in engine.hosts if host in marks), None):
            runs = any(hosts[host].deployed.unit("vllm").running for host in engine.hosts if host in hosts)
            result[name] = replace(
                engine, state="draining" if runs else "drained", drained=mark, recovery=None
            )
    return result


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
    if state == "serving":
        state = _routing_fault(members, observations) or state
    uptimes = [row.uptime_s for row in ranks.values() if row.uptime_s is not None]
    differing = tuple(host for host in hosts if drift.hosts.get(host) or host in drift.drop_ins)
    known = differing or all(drift.hosts.get(host) is not None for host in hosts)
    answers = [member.answers.get("vllm") for member in members]
    logs = [member.launch_log for member in members]
    return EngineStatus(
        state=state,
        hosts=hosts,
        uptime_s=min(uptimes) if uptimes and len(uptimes) == len(hosts) else None,
        load=_total([answer.load for answer in answers if answer and answer.load]),
        drift=differing if known else None,
        recovery=recovery,
        launch=_launch(members[0].deployed) if members else EngineLaunch(),
        launch_times=launch_times(logs) if len(logs) == len(hosts) else None,
    )


def _routing_fault(members: list[Observation], observations: Mapping[str, Observation]) -> str | None:
    """An engine that answers serves nobody unless the routers send it requests."""
    servers = {state.address for m in members if (state := m.deployed.state) and "vllm" in m.answers}
    routers = [answer for o in observations.values() if (answer := o.answers.get("router"))]
    if any(
        answer.workers is not None and servers - set(map(address_of, answer.workers)) for answer in routers
    ):
        return "unlisted"
    return "out of rotation" if any(servers & set(map(address_of, a.unhealthy)) for a in routers) else None


def _launch(deployed: Deployed) -> EngineLaunch:
    service = deployed.state.services.get("vllm") if deployed.state else None
    command, revision = " ".join(command_of(deployed.files.get(paths.unit_file("vllm"), ""))), None
    with suppress(InputError):  # a history file from a newer k3prov must not hide the rest
        history = read_history(deployed)
        last_good = history.last_good.serial if history.last_good else None
        revision = last_good if is_confirmed(deployed) else None
    digest, weights = _DIGEST.search(command), _WEIGHTS.search(command)
    return EngineLaunch(
        revision,
        service.image if service else None,
        digest[0] if digest else None,
        weights[1] or weights[2] if weights else None,
    )


def _total(loads: list[Load]) -> Load | None:
    """Under some data-parallel layouts each host of an engine has a server."""
    if not loads:
        return None
    caches = [load.kv_cache_usage for load in loads if load.kv_cache_usage is not None]
    counters = (one.name for one in fields(Load) if one.name != "kv_cache_usage")
    totals = {name: sum(getattr(load, name) for load in loads) for name in counters}
    return Load(kv_cache_usage=max(caches, default=None), **totals)
