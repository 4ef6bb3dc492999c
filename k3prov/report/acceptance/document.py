"""Results as the JSON that is printed and stored. The text, the page and JUnit are all made from it."""

import math
from collections import Counter
from dataclasses import asdict
from typing import Any

from k3prov import __version__
from k3prov.client.reply import RETRY_CAUSES
from k3prov.ops.capacity.curve import Curve, Point
from k3prov.ops.capacity.latency_target import PERCENTILE, LatencyTarget
from k3prov.ops.smoke.results import GroupResult, SmokeRun, TargetResult

Document = dict[str, Any]


def smoke_document(run: SmokeRun) -> Document:
    """`groups` has the endpoint's figures. A group fails there if it failed on any engine."""
    document = _target(run.endpoint)
    for engine in run.engines:
        for name, group in engine.groups.items():
            if group.status == "fail" and name in document["groups"]:
                combined = document["groups"][name]
                combined["status"] = "fail"
                combined["errors"] += [f"{engine.name}: {line}" for line in _problems(group)]
    return document | {
        "ok": run.ok,
        "warnings": [
            f"{result.name}: {warning}"
            for result in (run.endpoint, *run.engines)
            for group in result.groups.values()
            for warning in group.warnings
        ],
        "started": run.started,
        "k3prov_version": __version__,
        "engines": {engine.name: _target(engine) for engine in run.engines},
        "record": _jsonable(asdict(run.provenance)),
    }


def capacity_document(curve: Curve, ok: bool, target: LatencyTarget | None = None) -> Document:
    points = sorted(curve.points, key=lambda point: point.max_model_len)
    return {
        "ok": ok,
        "started": curve.started,
        "k3prov_version": __version__,
        "workload": curve.workload,
        "target": asdict(target) | {"percentile": PERCENTILE} if target else None,
        "points": [_point(point, target) for point in points],
        "record": _jsonable(asdict(curve.provenance)),
        "warnings": list(curve.warnings),
        "notes": list(curve.notes),
    }


def failures(result: TargetResult) -> list[str]:
    return [f"{name}, {line}" for name, group in result.groups.items() for line in _problems(group)]


def targets(document: Document) -> list[tuple[str, Document]]:
    """The endpoint and the engines of a smoke document, by name."""
    return [("endpoint", document), *document.get("engines", {}).items()]


def _problems(group: GroupResult) -> list[str]:
    return [f"{case.name}: {case.problem}" for case in group.cases if case.cause]


def _point(point: Point, target: LatencyTarget | None) -> Document:
    loads = [asdict(load) | {"meets_target": target.met_by(load) if target else None} for load in point.loads]
    return {
        **_jsonable(asdict(point) | {"loads": loads}),
        "smoke": smoke_document(point.smoke) if point.smoke else None,
        "highest_concurrency": target.highest(point.loads) if target else None,
    }


def _target(result: TargetResult) -> Document:
    return {
        "ok": result.ok,
        "url": result.url,
        "model": result.model,
        "max_model_len": result.max_model_len,
        "groups": {name: _group(group) for name, group in result.groups.items()},
    }


def _group(group: GroupResult) -> Document:
    retries = sum((Counter(case.retries) for case in group.cases), Counter[str]())
    observed = group.observed
    figures = {
        "status": group.status,
        "reason": group.skipped,
        "ttft_s": group.timed.ttft_s,
        "tokens_per_s": group.timed.tokens_per_s,
        "vram_mib": max(observed.vram_mib.values(), default=None) if group.cases else None,
        "kv_cache_usage": group.kv_cache_usage,
        "parser_retries": retries.total() if group.cases else None,
        "errors": [*_problems(group), *(f"{entry.host}: {entry.line}" for entry in observed.error_lines)],
        "retries_by_cause": {cause: retries[cause] for cause in RETRY_CAUSES},
        "prompt_tokens": group.timed.prompt_tokens,
        "completion_tokens": group.timed.completion_tokens,
        "vram_mib_by_host": observed.vram_mib,
        "error_lines": [asdict(entry) for entry in observed.error_lines],
        "warnings": group.warnings,
        "notes": (*group.notes, *observed.notes),
        "cases": [{"name": c.name, "status": "fail" if c.cause else "pass"} | asdict(c) for c in group.cases],
    }
    return dict(_jsonable(figures))


def _jsonable(value: Any) -> Any:
    """Converts to JSON types, and rounds floats to five significant digits."""
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, float):
        return float(f"{value:.5g}") if math.isfinite(value) else None
    return value
