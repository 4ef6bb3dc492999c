"""The state of each service on each host."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from k3prov.common import paths
from k3prov.common.text import listed
from k3prov.facts.journal import latest_run
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.inventory.model import Inventory

_BY_OUTCOME = {"answered": "serving", "loading": "loading"}  # any other outcome is "not answering"
_BUSY = "busy: it works on other requests, and the test completion had to wait"


@dataclass(frozen=True)
class ServiceStatus:
    host: str
    service: str | None
    engine: str | None
    rank: int | None
    state: str
    detail: str = ""
    uptime_s: int | None = None

    @property
    def healthy(self) -> bool:
        return self.state in ("serving", "running", "drained")


def service_rows(
    inventory: Inventory, probed: Mapping[str, Observation | Unavailable]
) -> list[ServiceStatus]:
    observed = [result for result in probed.values() if isinstance(result, Observation)]
    any_busy = any(answer.busy for result in observed for answer in result.answers.values())
    return [row for host, result in probed.items() for row in _rows(inventory, host, result, any_busy)]


def with_drained_rows(rows: list[ServiceStatus], hosts: Collection[str]) -> list[ServiceStatus]:
    """`hosts` are out of service. A router or gateway on one is still meant to run."""

    def is_drained(row: ServiceStatus) -> bool:
        is_down = row.state in ("stopped", "failed", "unreachable", "not deployed")
        return row.host in hosts and is_down and row.service not in (*paths.FRONT, paths.FIREWALL)

    return [
        replace(row, state="drained", detail="unreachable" if row.state == "unreachable" else "")
        if is_drained(row)
        else row
        for row in rows
    ]


def _rows(
    inventory: Inventory, host: str, result: Observation | Unavailable, busy: bool
) -> list[ServiceStatus]:
    if isinstance(result, Unavailable):
        return [ServiceStatus(host, None, None, None, "unreachable", result.reason)]
    state, rows = result.deployed.state, []
    for name in dict.fromkeys((*result.deployed.units, *(state.services if state else ()))):
        engine = state.engine if state and name not in paths.FRONT else None
        ranked = state.engine_hosts if state and name == "vllm" else ()
        rank = ranked.index(host) if host in ranked else None
        rows.append(
            ServiceStatus(host, name, engine, rank, *_state(result, name, busy), _uptime(result, name))
        )
    idle = "spare" if host in inventory.groups.get("spare", ()) else "not deployed"
    return rows or [ServiceStatus(host, None, None, None, idle)]


def _uptime(result: Observation, name: str) -> int | None:
    unit = result.deployed.unit(name)
    if result.uptime_s is None or not unit.running or not unit.started_us:
        return None
    return max(round(result.uptime_s - unit.started_us / 10**6), 0)


def _state(result: Observation, name: str, any_busy: bool) -> tuple[str, str]:
    unit, answer, lines = result.deployed.unit(name), result.answers.get(name), result.logs.get(name, ())
    log = () if isinstance(lines, Unavailable) else latest_run(lines, unit)
    last = next((line.text for line in reversed(log) if line.text and not line.from_systemd), "")
    if name not in result.deployed.units:
        return "not deployed", ""
    if unit.active_state == "failed":
        return "failed", f"exit status {unit.exit_status}: {last}"
    if not unit.running:
        return "stopped", ""
    if answer is None:
        return "running", ""
    # A router or gateway has no queue of its own to show: its completion waits in an engine's.
    if answer.busy or (any_busy and name in paths.PROXIES and answer.outcome == "silent"):
        return "serving", _BUSY
    dropped = f"sends nothing to {listed(answer.unhealthy)}" if answer.unhealthy else ""
    details = {"answered": dropped, "loading": last}
    return _BY_OUTCOME.get(answer.outcome, "not answering"), details.get(answer.outcome, answer.text)
