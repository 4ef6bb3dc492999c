"""The report of `status`. It is based on the hosts' own state, so only drift needs a plan."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, astuple
from datetime import UTC, datetime
from typing import Any

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.common.text import listed, paragraphs, printable, table
from k3prov.facts.history import is_confirmed
from k3prov.facts.key_usage import KeyUsage
from k3prov.facts.observe import Observation
from k3prov.facts.recording import Unavailable
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy.lock import live_holder
from k3prov.ops.status.drift import Drift
from k3prov.ops.status.endpoint import total_usage
from k3prov.ops.status.engines import EngineStatus
from k3prov.ops.status.overall import WATCHDOGS, DeploymentStatus, status_of
from k3prov.ops.status.services import ServiceStatus
from k3prov.report import DONE, FAILED, Report
from k3prov.report.findings import RECORDED
from k3prov.report.maintenance import maintenance_lines

_ADVICE = {
    "unlisted": "it answers, but is off a router's list. `k3prov apply` puts it back.",
    "out of rotation": "it answers its own host, but a router finds it unhealthy. See `k3prov check`.",
    "draining": "it is drained, and still runs. Unless `k3prov drain` is running, run that again.",
}
_HIDDEN_IF_HEALTHY = (*WATCHDOGS, paths.FIREWALL, paths.KEEPALIVED)


def status_report(inventory: Inventory, observations: Mapping[str, Observation | Unavailable]) -> Report:
    status = status_of(inventory, observations)
    observed, rows, engines, faults = status.hosts, status.rows, status.engines, status.faults
    # Prefer the router's or gateway's record of the endpoint: a later apply may have changed the others.
    states = [(host, state) for host, result in observed.items() if (state := result.deployed.state)]
    states.sort(
        key=lambda pair: (pair[0] in status.spares, pair[1].services.keys().isdisjoint(paths.PROXIES))
    )
    primary = states[0][1] if states else None
    holder = live_holder(result.deployed for result in observed.values())
    usage = total_usage(inventory, observed)
    ok = bool(engines) and not faults
    empty = all(row.state in ("not deployed", "spare") for row in rows)
    damaged = {host: files for host, result in observed.items() if (files := result.deployed.damaged)}
    if ok and primary:
        headline = f"Serving {primary.model} at {primary.endpoint}"
    elif empty:
        headline = "Nothing is deployed."
    else:
        headline = f"Not all is serving ({listed(faults or (f'{host}: damaged state' for host in damaged))})."
    settled = {*damaged, *status.out_of_service}
    unfinished = [host for host, result in observed.items() if host not in settled and _is_unfinished(result)]
    notes = [*_recoveries(engines), *(() if empty else _drift_notes(status.drift)), *_notes(status)]
    notes += [f"Damaged on {h}: {listed(files)}. `k3prov apply` mends that." for h, files in damaged.items()]
    if holder:
        notes.append(f"{holder} holds the lock, and is changing these hosts.")
    elif unfinished:
        notes.append(f"The last change on {listed(unfinished)} did not finish. `k3prov apply` finishes it.")
    text = paragraphs(
        _service_table(rows),
        _engine_table(engines) if engines else None,
        _launch_table(engines) if engines else None,
        _usage_table(usage) if usage and usage.owners else None,
        "\n".join(notes),
        RECORDED if inventory.recorded else None,
        headline,
    )
    document = {
        "ok": ok,
        "name": status.record.name,
        "endpoint": primary.endpoint if primary else None,
        "model": primary.model if primary else None,
        "engines": {name: _engine_document(engine) for name, engine in engines.items()},
        "services": [asdict(row) for row in rows],
        "keys": asdict(usage) if usage else None,
        "virtual_address_on": status.address_on,
        "drift": asdict(status.drift),
        "mismatches": status.mismatches,
        "drained": {host: asdict(mark) for host, mark in status.record.maintenance.drained.items()},
        "replaced": status.record.maintenance.replaced,
        "damaged": damaged,
        "unfinished": unfinished,
        "lock": {"who": holder.who, "pid": holder.pid, "until": holder.until} if holder else None,
    }
    return Report(DONE if ok else FAILED, headline, text, document)


def _notes(status: DeploymentStatus) -> Iterator[str]:
    yield from maintenance_lines(status.record.maintenance)
    for name, engine in status.engines.items():
        if engine.state in _ADVICE:
            yield f"{name}: {_ADVICE[engine.state]}"
    if unwatched := dict.fromkeys(row.host for row in status.unhealthy if row.service in WATCHDOGS):
        yield f"No watchdog runs on {listed(unwatched)}, so a failure there is not recovered from."
    if status.address_on:
        split = " VRRP (IP protocol 112) must pass between the routers." if status.address_on[1:] else ""
        yield f"The virtual address is on {listed(status.address_on, between=' and ')}.{split}"


def _is_unfinished(observation: Observation) -> bool:
    try:
        return not is_confirmed(observation.deployed)
    except InputError:  # a history file from a newer k3prov must not hide the rest
        return False


def _engine_document(engine: EngineStatus) -> dict[str, Any]:
    restarts = engine.recovery.restarts if engine.recovery else None
    fields = asdict(engine) | {"restarts": restarts, "prefix_cache_hit_rate": engine.hit_rate}
    del fields["launch"]
    fields |= asdict(engine.launch) | {"error_rate": engine.error_rate, "ttft_s": engine.first_token_s}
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


def _launch_table(engines: Mapping[str, EngineStatus]) -> str:
    """What each engine runs and how it fares, to compare a canary with the others."""
    cells = []
    for name, engine in engines.items():
        launch, seconds = engine.launch, engine.first_token_s
        image = (launch.image or "").partition("@")[0] + (
            f"@{launch.image_digest[:19]}" if launch.image_digest else ""
        )
        errors = None if engine.error_rate is None else f"{engine.error_rate:.1%}"
        figures = (
            engine.load.requests if engine.load else None,
            errors,
            None if seconds is None else f"{seconds:.2f} s",
        )
        cells.append(
            (name, launch.revision, image or None, (launch.weights_revision or "")[:12] or None, *figures)
        )
    return table([("ENGINE", "REVISION", "IMAGE", "WEIGHTS", "REQUESTS", "ERRORS", "FIRST TOKEN"), *cells])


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
    for host, files in drift.drop_ins.items():
        yield f"Not as planned: a systemd drop-in on {host}, which k3prov leaves in place: {listed(files)}."
    if drift.unknown:
        yield f"Drift is unknown: {drift.unknown}."
