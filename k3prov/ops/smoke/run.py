"""Runs the test groups against an endpoint, and against each engine behind it."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

from k3prov.client.reply import ReplyError
from k3prov.inventory.settings import Options
from k3prov.inventory.values import SMOKE_GROUPS
from k3prov.ops.smoke import prompt_size
from k3prov.ops.smoke.connection import Connection
from k3prov.ops.smoke.groups import (
    long_text,
    prefix_cache,
    response_format,
    text,
    tool_calls,
    tool_choice,
    vision,
)
from k3prov.ops.smoke.kv_cache import KvCacheMonitor
from k3prov.ops.smoke.results import Case, GroupResult, Provenance, SmokeRun, TargetResult, combine
from k3prov.ops.smoke.runner import CaseRunner, GroupTimeout, SkipGroup, sanitize
from k3prov.ops.smoke.targets import Observer, ResolvedTarget

ProgressCallback = Callable[[str], None]

TESTS = {
    "text": text.run,
    "vision": vision.run,
    "long_text": long_text.run,
    "tool_calls": tool_calls.run,
    "tool_choice": tool_choice.run,
    "response_format": response_format.run,
    "prefix_cache": prefix_cache.run,
}
_SHORT_TIMEOUT_S = 60.0  # for requests that a healthy server answers at once


def run_smoke(
    endpoint: ResolvedTarget,
    options: Options,
    *,
    engines: Sequence[ResolvedTarget] = (),
    observer: Observer | None = None,
    provenance: Provenance | None = None,
    progress: ProgressCallback | None = None,
    warn: ProgressCallback | None = None,
) -> SmokeRun:
    """Prompts over 128K tokens are reported to `warn`, or else to `progress`, before any test runs."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    if report := warn or progress:
        for warning in filter(None, (warning_for(target, options) for target in (endpoint, *engines))):
            report(warning)
    results = [run_target(target, options, observer, progress) for target in (endpoint, *engines)]
    return combine(started, results, provenance or Provenance())


def warning_for(target: ResolvedTarget, options: Options) -> str | None:
    """The warning to show before the groups run. It only requests the server's context length."""
    if (
        options.share is None
        or "long_text" not in (options.group or SMOKE_GROUPS)
        or "long_text" in target.skip
    ):
        return None
    with closing(Connection(target, options.timeout)) as connection:
        length = _discover(connection)[1]
    warning = length and prompt_size.size_warning(prompt_size.prompt_tokens(options, length))
    return f"{target.name}: {warning}" if warning else None


def run_target(
    target: ResolvedTarget,
    options: Options,
    observer: Observer | None = None,
    progress: ProgressCallback | None = None,
    *,
    hung: bool = False,
) -> TargetResult:
    """A server's failures are results, never exceptions. `hung` means that its last request timed out."""
    observer = observer or Observer()
    groups: dict[str, GroupResult] = {}
    with closing(Connection(target, options.timeout)) as connection:
        model, length, failure = _discover(connection)
        version = None if failure else _version(connection)
        for name in options.group or SMOKE_GROUPS:
            if name in target.skip:
                groups[name] = GroupResult(skipped=target.skip[name])
                continue
            if progress:
                progress(f"{target.name}: {name}")
            observer.begin(target, name)
            try:
                runner = CaseRunner(connection, options, model or "", length)
                result = GroupResult(cases=(failure,)) if failure else _run_group(name, runner, hung)
            finally:
                observed = observer.end(target, name)
            groups[name] = replace(result, observed=observed)
            hung = any(case.cause == "timeout" for case in result.cases)
    return TargetResult(
        name=target.name,
        url=target.shown_url or target.url,
        model=model and sanitize(model, target.api_key),
        max_model_len=length,
        vllm_version=version,
        groups=groups,
    )


def _run_group(name: str, runner: CaseRunner, after_hang: bool) -> GroupResult:
    kv_cache = KvCacheMonitor(runner.connection)
    try:
        with suppress(GroupTimeout):
            if after_hang:
                _require_alive(runner)
            TESTS[name](runner)
    except SkipGroup as reason:
        return GroupResult(skipped=runner.sanitize(str(reason), 500))
    finally:
        peak = kv_cache.stop()
    cases, warnings, notes = tuple(runner.cases), tuple(runner.warnings), tuple(runner.notes)
    return GroupResult(cases=cases, kv_cache_usage=peak, warnings=warnings, notes=notes)


def _require_alive(runner: CaseRunner) -> None:
    """A short request after a timeout, so that a hung engine does not cost a full timeout for each group."""
    with runner.case("one token, after the hang", "any token", streamed=False):
        deadline = min(runner.options.timeout, _SHORT_TIMEOUT_S)
        runner.send([{"role": "user", "content": "Hello"}], max_tokens=1, deadline=deadline)
    runner.cases.clear()


def _discover(connection: Connection) -> tuple[str | None, int | None, Case | None]:
    """The model and its context length, or the failed case if no model can be found."""
    target = connection.target
    try:
        models = connection.models(min(connection.timeout, _SHORT_TIMEOUT_S))
        named = (entry for entry in models if isinstance(getattr(entry, "id", None), str))
        lengths = {entry.id: getattr(entry, "max_model_len", None) for entry in named}
        if not lengths:
            raise ReplyError("bad_response", "the server lists no model")
    except ReplyError as error:
        # A router may complete prompts and yet list nothing.
        if target.model:
            return target.model, target.max_model_len, None
        problem = sanitize(str(error), target.api_key, 500)
        return None, target.max_model_len, Case(name="list the models", cause=error.cause, problem=problem)
    model = target.model or next(iter(lengths))
    length = lengths.get(model)
    return model, length if type(length) is int and length > 0 else target.max_model_len, None


def _version(connection: Connection) -> str | None:
    with suppress(ReplyError, ValueError, LookupError, TypeError):
        body = connection.run(connection.fetch(f"{connection.root}/version", min(connection.timeout, 5)))
        return sanitize(str(json.loads(body)["version"]), connection.target.api_key, 100)
    return None
