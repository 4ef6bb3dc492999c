"""The capacity curve: the measurements at each `max-model-len`. A value of None was not measured."""

from dataclasses import dataclass, field

from k3prov.ops.smoke.results import Provenance, SmokeRun


@dataclass(frozen=True, kw_only=True)
class LoadResult:
    """The result of the load test at one concurrency."""

    concurrency: int
    input_tokens: int | None = None  # of one request
    output_tokens: int | None = None
    completed: int = 0
    failed: int = 0
    ttft_p50_s: float | None = None
    ttft_p99_s: float | None = None
    tpot_p50_s: float | None = None  # the time for each output token after the first
    tpot_p99_s: float | None = None
    latency_p50_s: float | None = None
    latency_p99_s: float | None = None
    requests_per_s: float | None = None
    output_tokens_per_s: float | None = None
    error: str | None = None
    # Only for the workload `chat`, whose `input_tokens` are those of the first turn.
    turns: int | None = None
    first_turn_ttft_p50_s: float | None = None
    later_turns_ttft_p50_s: float | None = None  # the median of each later turn's median
    cache_hit_rate: float | None = None  # of all prompt tokens, from 0 to 1
    external_hit_rate: float | None = None  # the part of that rate that came from an offloaded cache


@dataclass(frozen=True, kw_only=True)
class Estimate:
    """The plan's `fit` for one length."""

    verdict: str = "unknown"
    kv_tokens: int | None = None
    weights_gib_per_gpu: float | None = None


@dataclass(frozen=True, kw_only=True)
class Point:
    max_model_len: int
    started: bool
    error: str | None = None  # why it did not start, or why its measurements are incomplete
    startup_s: float | None = None
    kv_tokens: int | None = None
    weights_gib_per_gpu: float | None = None
    estimate: Estimate = field(default_factory=Estimate)
    smoke: SmokeRun | None = None
    loads: tuple[LoadResult, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Curve:
    started: str  # ISO 8601, in UTC
    points: tuple[Point, ...]
    provenance: Provenance = field(default_factory=Provenance)
    notes: tuple[str, ...] = ()  # such as whether the original deployment was restored
    warnings: tuple[str, ...] = ()
    workload: str = "random"
