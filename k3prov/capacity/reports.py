"""How `capacity` ends: with a question, with the estimates alone, or with the curve."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from k3prov import paths
from k3prov.accept.curve import Curve, Point
from k3prov.accept.curve_report import capacity_report
from k3prov.accept.results import Provenance
from k3prov.capacity.trials import Trial
from k3prov.cluster import Cluster
from k3prov.report import GO_AHEAD, Report, falls_short
from k3prov.report.text import count, listed, paragraphs


def serving_hosts(cluster: Cluster) -> list[str]:
    return [
        host
        for host in cluster.facts
        if any(unit.running for name, unit in cluster.deployed(host).units.items() if name != paths.WATCHDOG)
    ]


def consent_report(hosts: Sequence[str], lengths: Sequence[int]) -> Report:
    at = listed((f"{length:,}" for length in lengths), most=8, between="; ")
    launches = f"It launches at {count(len(lengths), 'length')} ({at}), and then" if lengths else "It"
    message = paragraphs(
        f"Measuring would interrupt the services on {listed(hosts)}, now running. No host was changed.\n"
        f"{launches} puts the original deployment back.",
        GO_AHEAD,
    )
    return falls_short(message, needs_yes=True, interrupts=list(hosts))


def why_not_started(outcome: Mapping[str, Any]) -> str:
    """`outcome` is what the role vllm registers for a trial."""
    cause = next(iter((outcome.get("report") or {}).get("causes") or ()), None)
    return f"{cause['cause']} ({cause['line']})"[:600] if cause else str(outcome["msg"])


def not_back(restored: Mapping[str, Any]) -> str | None:
    """What went wrong with the way back. That passes over a host which it cannot reach."""
    if not restored["ok"]:
        return str(restored["msg"])
    missed = (restored.get("report") or {}).get("errors")
    return f"{listed(missed)} could not be reached." if missed else None


def estimates_report(cluster: Cluster, trials: Sequence[Trial], started: str) -> Report:
    why = "these hosts are recordings" if cluster.inventory.recorded else "this is a dry run"
    points = tuple(replace(trial.point, error=trial.refusal or f"not launched: {why}") for trial in trials)
    curve = Curve(started=started, points=points, notes=(f"Nothing was started: {why}.",))
    # It must not replace a curve that was measured, unless it is told where to go.
    options = replace(cluster.inventory.options, junit=None)
    return capacity_report(curve, options, any(not trial.refusal for trial in trials), {"restored": None})


def curve_report(
    cluster: Cluster, started: str, points: Sequence[Point], restored: Mapping[str, Any], out: Path
) -> Report:
    """A length that does not start is a finding like any other. One that starts must work."""
    runs = [point.smoke for point in points if point.smoke]
    problem = not_back(restored)
    back, failed = (
        not problem,
        f"The original deployment is NOT back. {problem} Run capacity again, or apply.",
    )
    working = [_works(point) for point in points if point.started]
    ok = bool(working) and all(working) and back
    curve = Curve(
        started=started,
        points=tuple(points),
        provenance=runs[0].provenance if runs else Provenance(),
        notes=("The hosts are as they were before the run." if back else failed,),
    )
    options = replace(cluster.inventory.options, out=str(out))
    return capacity_report(curve, options, ok, {"restored": back})


def _works(point: Point) -> bool:
    return bool(point.smoke and point.smoke.ok and point.loads) and not any(
        load.error for load in point.loads
    )
