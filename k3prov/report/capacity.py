"""The reports of `capacity`: the request for consent, the estimates of a dry run, and the measured curve."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from k3prov.common import paths
from k3prov.common.text import count, listed, paragraphs, table
from k3prov.inventory.settings import Options
from k3prov.inventory.values import SMOKE_GROUPS
from k3prov.ops.capacity.curve import Curve, Point
from k3prov.ops.capacity.latency_target import LatencyTarget
from k3prov.ops.capacity.load import request_sizes
from k3prov.ops.capacity.trials import LengthTrial
from k3prov.ops.smoke import prompt_size
from k3prov.ops.smoke.results import Provenance
from k3prov.plan.cluster import Cluster
from k3prov.report import CONSENT_HINT, DONE, FAILED, Report, failure_report
from k3prov.report.acceptance import figures, latency
from k3prov.report.acceptance.document import Document, capacity_document
from k3prov.report.acceptance.junit import capacity_junit
from k3prov.report.acceptance.smoke import problems, save


def serving_hosts(cluster: Cluster) -> list[str]:
    return [
        host
        for host in cluster.facts
        if any(unit.running for name, unit in cluster.deployed(host).units.items() if name != paths.WATCHDOG)
    ]


def prompt_warnings(options: Options, lengths: Iterable[int]) -> tuple[str, ...]:
    """For the lengths at which `long_text` or the load sends over 128K tokens."""
    options = replace(options, share=options.share or prompt_size.DEFAULT_SHARE)
    longest = {length: request_sizes(options, length)[0] for length in lengths}
    if "long_text" in (options.group or SMOKE_GROUPS):
        longest = {size: max(longest[size], prompt_size.prompt_tokens(options, size)) for size in longest}
    over = [length for length, tokens in longest.items() if tokens > prompt_size.DEFAULT_LIMIT]
    if not over:
        return ()
    return (
        f"At {', '.join(map(figures.length, over))}, prompts have up to {max(longest.values()):,} tokens, "
        f"which is over 128K. {prompt_size.RISK} Every engine is restarted after each length; "
        "if the run is interrupted, `k3prov apply` does that.",
    )


def consent_report(hosts: Sequence[str], lengths: Sequence[int], warnings: Sequence[str] = ()) -> Report:
    at = listed((f"{length:,}" for length in lengths), most=8, between="; ")
    launches = f"It launches at {count(len(lengths), 'length')} ({at}), and then" if lengths else "It"
    message = paragraphs(
        f"Measuring would interrupt the services on {listed(hosts)}, now running. No host was changed.\n"
        f"{launches} restores the original deployment.",
        *warnings,
        CONSENT_HINT,
    )
    return failure_report(message, needs_yes=True, interrupts=list(hosts), warnings=list(warnings))


def why_not_started(outcome: Mapping[str, Any]) -> str:
    """`outcome` is what the role vllm registers for a trial."""
    cause = next(iter((outcome.get("report") or {}).get("causes") or ()), None)
    return f"{cause['cause']} ({cause['line']})"[:600] if cause else str(outcome["msg"])


def restore_error(restored: Mapping[str, Any]) -> str | None:
    """Why restoring the original deployment failed, if it did. A restore skips unreachable hosts."""
    if not restored["ok"]:
        return str(restored["msg"])
    unreachable = (restored.get("report") or {}).get("errors")
    return f"{listed(unreachable)} could not be reached." if unreachable else None


def estimates_report(cluster: Cluster, trials: Sequence[LengthTrial], started: str) -> Report:
    reason = "these hosts are recordings" if cluster.inventory.recorded else "this is a dry run"
    points = tuple(replace(trial.point, error=trial.refusal or f"not launched: {reason}") for trial in trials)
    warnings = prompt_warnings(cluster.inventory.options, (t.length for t in trials if not t.refusal))
    note = f"Nothing was started: {reason}."
    workload = cluster.inventory.options.workload
    curve = Curve(started=started, points=points, notes=(note,), warnings=warnings, workload=workload)
    # A dry run must not overwrite a measured curve, so it writes files only with an explicit --out.
    options = replace(cluster.inventory.options, junit=None)
    return capacity_report(curve, options, any(not trial.refusal for trial in trials), {"restored": None})


def curve_report(
    cluster: Cluster, started: str, points: Sequence[Point], restored: Mapping[str, Any], out: Path
) -> Report:
    """A length that does not start is a result, not a failure. One that starts must pass its tests."""
    runs = [point.smoke for point in points if point.smoke]
    problem = restore_error(restored)
    failed = f"The original deployment was NOT restored. {problem} Run capacity again, or apply."
    working = [_works(point) for point in points if point.started]
    options = replace(cluster.inventory.options, out=str(out))
    target = LatencyTarget(options.ttft, options.tpot)
    met = not target or any(target.highest(point.loads) for point in points)
    ok = bool(working) and all(working) and met and not problem
    warnings = prompt_warnings(options, (point.max_model_len for point in points if point.started))
    curve = Curve(
        started=started,
        points=tuple(points),
        provenance=runs[0].provenance if runs else Provenance(),
        notes=(failed if problem else "The hosts are as they were before the run.",),
        warnings=(*warnings, *_hit_rate_warnings(points)),
        workload=options.workload,
    )
    return capacity_report(curve, options, ok, {"restored": not problem})


def _hit_rate_warnings(points: Sequence[Point]) -> Iterator[str]:
    for point in points:
        if any(load.turns and load.completed and load.cache_hit_rate is None for load in point.loads):
            yield (
                f"At {figures.length(point.max_model_len)}, a hit rate is unknown: prefix caching is off, "
                "or an engine restarted or did not give its counters."
            )


def _works(point: Point) -> bool:
    errors = [load.error for load in point.loads]
    return bool(point.smoke and point.smoke.ok and errors) and not any(errors)


def capacity_report(curve: Curve, options: Options, ok: bool, extra: Document | None = None) -> Report:
    document = capacity_document(curve, ok, LatencyTarget(options.ttft, options.tpot)) | (extra or {})
    points = document["points"]
    started = [point["max_model_len"] for point in points if point["started"]]
    headline = f"{len(started)} of {count(len(points), 'length')} started"
    headline += f", up to {figures.length(max(started))}." if started else "."
    if failed := [point["max_model_len"] for point in points if point["smoke"] and not point["smoke"]["ok"]]:
        headline += f" Smoke failed at {', '.join(map(figures.length, failed))}."
    if verdict := latency.run_verdict(document):
        headline += f" {verdict}"
    text = paragraphs(
        table([figures.POINT_TITLES, *map(figures.point_cells, points)]),
        *("\n".join(_point_lines(document, point)) for point in points),
        "\n".join(f"warn  {warning}" for warning in document["warnings"]),
        "\n".join(document["notes"]),
        save("capacity", document, headline, capacity_junit, options),
        headline,
    )
    return Report(DONE if document["ok"] else FAILED, headline, text, document)


def _point_lines(document: Document, point: Document) -> Iterator[str]:
    groups = point["smoke"]["groups"] if point["smoke"] else {}
    verdicts = ", ".join(f"{name} {group['status']}" for name, group in groups.items())
    summary = verdicts or ("started" if point["started"] else "did not start")
    yield f"At {figures.length(point['max_model_len'])}: {summary}"
    if point["error"]:
        yield point["error"]
    if point["smoke"]:
        yield from problems(point["smoke"])
    if loads := point["loads"]:
        columns = figures.load_columns(document)
        yield from filter(None, [figures.conversation(loads[0])])
        yield table([figures.titles(columns), *(figures.cells(columns, load) for load in loads)])
        yield from filter(None, [latency.point_verdict(document, point)])
        for load in loads:
            if load["error"]:
                yield f"FAIL  concurrency {load['concurrency']}: {load['error']}"
