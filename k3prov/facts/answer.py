"""A server's response to a test completion request, and its load at the time."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from k3prov.facts.recording import Recording
from k3prov.inventory.secrets import redact

REPLY = "k3prov ask "  # with a service's name, the key of its reply among a recording's commands

RUNNING, WAITING = "vllm:num_requests_running", "vllm:num_requests_waiting"
CACHE = "vllm:kv_cache_usage_perc"
# The Rust frontend lacks the first. While one long prompt is read no token is counted, but the cache fills.
PROGRESS = (
    "vllm:iteration_tokens_total_count",
    "vllm:generation_tokens_total",
    "vllm:prompt_tokens_total",
    CACHE,
)
PREFIX_HITS, PREFIX_QUERIES = "vllm:prefix_cache_hits_total", "vllm:prefix_cache_queries_total"
FINISHED, HTTP_REQUESTS = "vllm:request_success_total", "http_requests_total"
FIRST_TOKENS = ("vllm:time_to_first_token_seconds_count", "vllm:time_to_first_token_seconds_sum")
METRICS = (RUNNING, WAITING, PREFIX_HITS, PREFIX_QUERIES, FINISHED, HTTP_REQUESTS, *FIRST_TOKENS, *PROGRESS)
_FAILED = re.compile(r'finished_reason="error"|^(?=.*handler="/v1/)(?=.*status="5)')


@dataclass(frozen=True)
class Load:
    """The load on all data-parallel ranks behind one server, just before the request."""

    running: int
    waiting: int
    kv_cache_usage: float | None  # 0 to 1, of the fullest rank
    prefix_cache_hits: int = 0  # prompt tokens since the launch, as are the queries
    prefix_cache_queries: int = 0
    requests: int = 0  # that have ended since the launch, with the errors
    errors: int = 0
    first_tokens: int = 0
    first_token_s: float = 0  # the sum over those


@dataclass(frozen=True)
class Answer:
    """The result of a test completion request."""

    outcome: str  # answered, loading (not listening, or not healthy), silent (timed out) or error
    text: str  # the completion, or what went wrong
    busy: bool = False  # it timed out, but its metrics show progress on other requests
    load: Load | None = None  # an engine's
    workers: tuple[str, ...] | None = None  # a router's, by URL; None where they could not be read
    unhealthy: tuple[str, ...] = ()  # the workers that the router sends nothing to

    @property
    def serving(self) -> bool:
        return self.outcome == "answered" or self.busy


def read_answers(recording: Recording, secrets: Mapping[str, str]) -> dict[str, Answer]:
    """By service. A garbled reply counts as none."""
    answers = {}
    for command, result in recording.commands.items():
        if command.startswith(REPLY):
            with suppress(ValueError, LookupError, TypeError, AttributeError):
                answers[command.removeprefix(REPLY)] = _answer(json.loads(result["stdout"]), secrets)
    return answers


def _answer(reply: Mapping[str, str], secrets: Mapping[str, str]) -> Answer:
    if reply["outcome"] not in ("answered", "loading", "silent", "error"):
        raise ValueError(reply["outcome"])
    health = _workers(reply.get("workers", ""))
    return Answer(
        outcome=reply["outcome"],
        text=redact(str(reply["text"]), secrets),
        busy=bool(reply.get("busy")),
        load=_load(reply.get("metrics", "")),
        workers=None if health is None else tuple(health),
        unhealthy=tuple(url for url, healthy in (health or {}).items() if not healthy),
    )


def _load(metrics: str) -> Load | None:
    samples: dict[str, list[float]] = {}
    failed: dict[str, float] = dict.fromkeys((FINISHED, HTTP_REQUESTS), 0)
    for line in metrics.splitlines():
        series, _, value = line.rpartition(" ")
        with suppress(ValueError):
            if math.isfinite(float(value)):
                samples.setdefault(name := series.partition("{")[0], []).append(float(value))
                if name in failed and _FAILED.search(series):
                    failed[name] += float(value)
    if RUNNING not in samples:
        return None
    running, waiting, hits, queries = (
        round(sum(samples.get(name, ()))) for name in (RUNNING, WAITING, PREFIX_HITS, PREFIX_QUERIES)
    )
    # A stream that fails has had its 200, and a request that the engine refuses has no finish reason.
    errors = round(max(failed.values()))
    requests = round(sum(samples.get(FINISHED, ())) - failed[FINISHED]) + errors
    first_tokens, seconds = (sum(samples.get(name, ())) for name in FIRST_TOKENS)
    cache = max(samples.get(CACHE, ()), default=None)
    return Load(running, waiting, cache, hits, queries, requests, errors, round(first_tokens), seconds)


def _workers(listing: str) -> dict[str, bool] | None:
    """The router lists each data-parallel rank of a server as URL@RANK."""
    health: dict[str, bool] = {}
    try:
        for worker in json.loads(listing)["workers"]:
            url, at, rank = worker["url"].rpartition("@")
            url = url if at and rank.isdigit() else worker["url"]
            health[url] = health.get(url, True) and bool(worker.get("is_healthy", True))
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    return dict(sorted(health.items()))
