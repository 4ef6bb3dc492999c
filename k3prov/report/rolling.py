"""The reports of `prepare --rolling`: the order of the work, and how far it came."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from k3prov.common.text import listed, paragraphs
from k3prov.ops.prepare.model import HostRepairs, Roll, Turn
from k3prov.ops.prepare.rounds import RepairState
from k3prov.ops.prepare.turns import drained_by_operator, own_drains
from k3prov.plan.cluster import Cluster
from k3prov.report import CONSENT_HINT, Report, failure_report
from k3prov.report.prepare import repairs_listing


def start_report(
    cluster: Cluster, by_host: Mapping[str, HostRepairs], roll: Roll, obstacles: Sequence[str]
) -> Report:
    """Asks for consent, or with obstacles refuses."""
    text, hosts = repairs_listing(by_host, RepairState({}))
    fields = {"changed": False, "hosts": hosts, "rolling": _document(roll)}
    if obstacles:
        headline = "prepare --rolling cannot start. No host was changed."
        message = paragraphs(headline, text, _order(cluster, roll), *obstacles)
        return failure_report(message, **fields, obstacles=obstacles)
    headline = f"This would repair {listed(turn.title for turn in roll.turns)}. No host was changed yet."
    message = paragraphs(headline, text, _order(cluster, roll), CONSENT_HINT)
    return failure_report(message, **fields, needs_yes=True)


def stopped_report(
    cluster: Cluster, by_host: Mapping[str, HostRepairs], state: RepairState, roll: Roll
) -> Report:
    text, hosts = repairs_listing(by_host, state)
    turn = roll.turn
    drained = not own_drains(cluster).keys().isdisjoint(turn.hosts)
    message = paragraphs(
        f"prepare --rolling stopped at {turn.title}{', which is left drained' if drained else ''}.",
        text,
        _order(cluster, roll),
        roll.cause,
        "Correct this and run the same `prepare --rolling` again. It skips what is done"
        + (f", and resumes {turn.title}." if drained else "."),
    )
    changed = bool(state.tried or roll.done or (drained and not turn.was_drained))
    fields = {"hosts": hosts, "rolling": _document(roll), "left_drained": turn.hosts if drained else ()}
    return failure_report(message, changed=changed, **fields)


def with_order(cluster: Cluster, report: Report, roll: Roll) -> Report:
    """Adds the order to the report of plain `prepare`."""
    resumed = [turn.title for turn in roll.turns[: roll.done] if turn.is_engine]
    headline = report.headline
    if resumed:
        headline = f"Resumed {listed(resumed)}. {headline.removeprefix('Nothing was changed. ')}"
    text = paragraphs(report.text.removesuffix(report.headline).rstrip(), _order(cluster, roll), headline)
    document = {"changed": report.document["changed"] or bool(resumed), "rolling": _document(roll)}
    return replace(report, headline=headline, text=text, document=report.document | document)


def _state(roll: Roll, index: int) -> str:
    return "done" if index < roll.done else "failed" if index == roll.done and roll.cause else "due"


def _order(cluster: Cluster, roll: Roll) -> str:
    lines = ["In this order:"] if roll.turns else []
    for index, turn in enumerate(roll.turns):
        state = _state(roll, index)
        lines.append(f"  {state:<7}{_work(turn)}")
        lines += [f"{'':<11}{effect}" for effect in _effects(turn) if state == "due"]
    if drained := [host for host in roll.hosts if host in drained_by_operator(cluster)]:
        lines.append(f"Drained by an operator, and not resumed: {listed(drained)}.")
    return "\n".join(lines)


def _work(turn: Turn) -> str:
    if not turn.is_engine:
        return f"{turn.title}: repair, with no engine to drain"
    work = "an earlier run drained it; repair and resume" if turn.was_drained else "drain, repair and resume"
    return f"{turn.title} ({listed(turn.hosts)}): {work}"


def _effects(turn: Turn) -> Iterator[str]:
    if turn.last_engine:
        yield "No other engine can take its requests, so they fail until it is resumed."
    if turn.only_routers:
        yield f"The endpoint goes down with {listed(turn.only_routers)}."
    elif turn.routers:
        yield f"The requests that pass through {listed(turn.routers)} are cut."


def _document(roll: Roll) -> list[dict[str, Any]]:
    return [
        {
            "name": turn.title,
            "hosts": turn.hosts,
            "drains": turn.is_engine,
            "state": _state(roll, index),
            "outage": turn.last_engine or bool(turn.only_routers),
        }
        for index, turn in enumerate(roll.turns)
    ]
