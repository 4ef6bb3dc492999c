"""The report of `drain`, and what other reports say of engines that are out of service."""

from collections.abc import Mapping
from datetime import UTC, datetime

from k3prov.common import paths
from k3prov.common.text import engine_title, grouped, listed, paragraphs
from k3prov.facts.cluster_record import DrainMark, Maintenance
from k3prov.facts.deployed import Deployed
from k3prov.inventory.model import Inventory
from k3prov.ops.deploy.drain import DrainResult
from k3prov.ops.deploy.model import Rollout
from k3prov.report import CONSENT_HINT, DONE, Report, failure_report
from k3prov.report.change import dropped_requests_text
from k3prov.report.findings import RECORDED


def stop_consent_report(rollout: Rollout) -> Report:
    """For `drain` and `down`."""
    guarded = any(batch.guard.checks for batch in rollout.batches) and not rollout.stopped
    effect = (
        "The other engines go on serving." if guarded else "No engine would be left to take their requests."
    )
    message = (
        f"This would stop {listed(rollout.interrupts, most=8)}, now running. {effect} No host was changed."
    )
    return failure_report(paragraphs(message, CONSENT_HINT), needs_yes=True, interrupts=rollout.interrupts)


def drain_report(
    inventory: Inventory,
    rollout: Rollout,
    hosts: Mapping[str, Deployed],
    unread: Mapping[str, str],
    drained: Mapping[str, DrainResult],
    done: bool,
) -> Report:
    marks = rollout.record.maintenance.drained if rollout.record else {}
    chosen = inventory.matched_hosts or tuple(rollout.diffs)
    what = listed(map(engine_title, rollout.stopped)) or listed(chosen)
    if not rollout.changes:
        headline = f"Already drained: {what}."
    elif done:
        headline = f"Drained {what}. `k3prov resume` ends that."
    else:
        last = f" No engine would be left to take the requests of {listed(rollout.interrupts)}."
        headline = f"This would drain {what}.{last if rollout.interrupts else ''} Nothing was changed."
    fronts = [h for h in chosen if h in hosts and not hosts[h].units.keys().isdisjoint(paths.PROXIES)]
    notes = [
        f"{host} cannot be reached: {why}. If its engine runs when it is back, `k3prov apply` stops that."
        for host, why in unread.items()
        if host in marks
    ]
    if fronts:
        notes.append(f"The router or gateway on {listed(fronts)} keeps running. A reboot cuts its requests.")
    text = paragraphs(
        dropped_requests_text(drained), "\n".join(notes), RECORDED if inventory.recorded else None, headline
    )
    document = {
        "ok": True,
        "changed": rollout.changes and not inventory.recorded,
        "engines": rollout.stopped,
        "drained": {host: vars(mark) for host, mark in marks.items()},
        "interrupts": rollout.interrupts,
        "errors": dict(unread),
    }
    return Report(DONE, headline, text, document)


def maintenance_lines(maintenance: Maintenance) -> list[str]:
    marked = grouped((mark, host) for host, mark in maintenance.drained.items())
    return [
        *(f"{spare} is in the place of {host}." for host, spare in maintenance.replaced.items()),
        *(f"{listed(hosts)}: {_mark_text(mark)}" for mark, hosts in marked.items()),
    ]


def _mark_text(mark: DrainMark) -> str:
    since = datetime.fromtimestamp(mark.since, UTC)
    return (
        f"drained by {mark.who} on {since:%Y-%m-%d at %H:%M} UTC{f': {mark.reason}' if mark.reason else '.'}"
    )
