"""The report of `status`. It is based on the hosts' own state, so only drift needs a plan."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple
from datetime import UTC, datetime
from typing import Any

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.common.text import engine_title, listed, paragraphs, printable, table
from k3prov.facts.history import is_confirmed
from k3prov.facts.key_usage import KeyUsage
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy.lock import live_holder
from k3prov.ops.status.drift import Drift, drift_of
from k3prov.ops.status.endpoint import address_holders, total_usage
from k3prov.ops.status.engines import EngineStatus, engines_of
from k3prov.ops.status.services import ServiceStatus, service_rows
from k3prov.plan.spares import with_planned_spares
from k3prov.report import DONE, FAILED, Report
from k3prov.report.findings import RECORDED

_WATCHDOGS = (paths.WATCHDOG, paths.PROXY_WATCHDOG)
_HIDDEN_IF_HEALTHY = (*_WATCHDOGS, paths.FIREWALL, paths.KEEPALIVED)


def status_report(inventory: Inventory, observations: Mapping[str, Observation | Unavailable]) -> Report:
    observed = {host: result for host, result in observations.items() if isinstance(result, Observation)}
    planned = with_planned_spares(inventory, observations)
    spares = planned.groups.get("spare", ())
    rows, drift = service_rows(planned, observations), drift_of(inventory, observations)
    engines = engines_of(observed, rows, drift, spares)
    # Prefer the router's or gateway's record of the endpoint: a later apply may have changed the others.
    states = [(host, state) for host, result in observed.items() if (state := result.deployed.state)]
    states.sort(key=lambda pair: (pair[0] in spares, pair[1].services.keys().isdisjoint(paths.PROXIES)))
    primary = states[0][1] if states else None
    holder = live_holder(result.deployed for result in observed.values())
    faults = [f"{engine_title(name)}: {e.state}" for name, e in engines.items() if e.state != "serving"]
    unhealthy = [row for row in rows if not row.healthy and row.host not in spares]
    faults = faults or [f"{row.host}: {row.state}" for row in unhealthy if row.service not in _WATCHDOGS]
    usage, address_on = total_usage(inventory, observed), address_holders(observed)
    if address_on is not None and len(address_on) != 1:
        faults.append(
            f"the virtual address is on {listed(address_on, between=' and ') or 'no host that was read'}"
        )
    ok = bool(engines) and not faults
    empty = all(row.state in ("not deployed", "spare") for row in rows)
    if ok and primary:
        headline = f"Serving {primary.model} at {primary.endpoint}"
    else:
        headline = "Nothing is deployed." if empty else f"Not all is serving ({listed(faults)})."
    unfinished = [host for host, result in observed.items() if _is_unfinished(result)]
    notes = [*_recoveries(engines), *(() if empty else _drift_notes(drift))]
    if unwatched := dict.fromkeys(row.host for row in unhealthy if row.service in _WATCHDOGS):
        notes.append(f"No watchdog runs on {listed(unwatched)}, so a failure there is not recovered from.")
    if address_on:
        split = " VRRP (IP protocol 112) must pass between the routers." if address_on[1:] else ""
        notes.append(f"The virtual address is on {listed(address_on, between=' and ')}.{split}")
    if holder:
        notes.append(f"{holder} holds the lock, and is changing these hosts.")
    elif unfinished:
        notes.append(f"The last change on {listed(unfinished)} did not finish. `k3prov apply` finishes it.")
    text = paragraphs(
        _service_table(rows),
        _engine_table(engines) if engines else None,
        _usage_table(usage) if usage and usage.owners else None,
        "\n".join(notes),
        RECORDED if inventory.recorded else None,
        headline,
    )
    document = {
        "ok": ok,
        "endpoint": primary.endpoint if primary else None,
        "model": primary.model if primary else None,
        "engines": {name: _engine_document(engine) for name, engine in engines.items()},
        "services": [asdict(row) for row in rows],
        "keys": asdict(usage) if usage else None,
        "virtual_address_on": address_on,
        "drift": asdict(drift),
        "unfinished": unfinished,
        "lock": {"who": holder.who, "pid": holder.pid, "until": holder.until} if holder else None,
    }
    return Report(DONE if ok else FAILED, headline, text, document)


def _is_unfinished(observation: Observation) -> bool:
    try:
        return not is_confirmed(observation.deployed)
    except InputError:  # a history file from a newer k3prov must not hide the rest
        return False


def _engine_document(engine: EngineStatus) -> dict[str, Any]:
    restarts = engine.recovery.restarts if engine.recovery else None
    fields = asdict(engine) | {"restarts": restarts, "prefix_cache_hit_rate": engine.hit_rate}
    return {name: value for name, value in fields.items() if value is not None}


def _service_table(rows: list[ServiceStatus]) -> str:
    shown = [row for row in rows if not (row.healthy and row.service in _HIDDEN_IF_HEALTHY)] or rows
    cells = [(row.host, row.service, row.engine, row.rank, row.state, row.detail[:160]) for row in shown]
    return table([("HOST", "SERVICE", "ENGINE", "RANK", "STATE", ""), *cells])


def _engine_table(engines: Mapping[str, EngineStatus]) -> str:
    cells = []
    for name, engine in engines.items():
        load, restarts = engine.load, engine.recovery.restarts if engine.recovery else None
        cache = f"{load.kv_cache_usage:.0%}" if load and load.kv_cache_usage is not None else None
        figures = (load.running, load.waiting, cache) if load else (None, None, None)
        drift = "unknown" if engine.drift is None else listed(engine.drift) or "none"
        hits = None if engine.hit_rate is None else f"{engine.hit_rate:.0%}"
        cells.append((name, engine.state, _age(engine.uptime_s), restarts, *figures, hits, drift))
    heading = ("ENGINE", "STATE", "UPTIME", "RESTARTS", "RUNNING", "WAITING", "CACHE", "HIT RATE", "DRIFT")
    return table([heading, *cells])


def _usage_table(usage: KeyUsage) -> str:
    since = datetime.fromtimestamp(usage.since, UTC)
    cells = [(printable(name), *astuple(counts)) for name, counts in usage.owners.items()]
    return table([("KEY", f"REQUESTS SINCE {since:%Y-%m-%d %H:%M} UTC", "LIMITED", "ERRORS"), *cells])


def _age(seconds: int | None) -> str | None:
    if seconds is None:
        return None
    minutes, hours, days = seconds // 60, seconds // 3600, seconds // 86400
    if hours:
        return f"{days} d {hours % 24} h" if days else f"{hours} h {minutes % 60} min"
    return f"{minutes} min" if minutes else f"{seconds} s"


def _recoveries(engines: Mapping[str, EngineStatus]) -> Iterator[str]:
    for name, engine in engines.items():
        if (recovery := engine.recovery) is None:
            continue
        if recovery.gave_up:
            advice = "See `k3prov diagnose`, then `k3prov restart`."
            yield f"{name}: the watchdog gave up: {recovery.reason}. {advice}"
        elif recovery.reason:
            yield f"{name}: its last failure: {recovery.reason}"
        if recovery.waiting:
            yield f"{name}: {recovery.waiting}"


def _drift_notes(drift: Drift) -> Iterator[str]:
    changed = [f"{listed(names, between=' and ')} on {host}" for host, names in drift.hosts.items() if names]
    if changed:
        yield f"Not as planned: {listed(changed)}. `k3prov apply --check --diff` shows how."
    if drift.unknown:
        yield f"Drift is unknown: {drift.unknown}."
