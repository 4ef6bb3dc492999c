"""vLLM's prefix-cache counters, from its /metrics page. They count prompt tokens, on both frontends."""

import math
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

_SAMPLE = re.compile(r"^vllm:(\w*prefix_cache_\w+_total|cache_config_info)(?:\{(.*)\})? +(\S+)", re.M)
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')
_FIELDS = {
    "prefix_cache_queries_total": "queries",
    "prefix_cache_hits_total": "hits",
    "external_prefix_cache_hits_total": "external_hits",
}

Cache = tuple[str, str]  # a server, and its data-parallel rank: each rank has a cache of its own


@dataclass(frozen=True)
class Counters:
    queries: int = 0
    hits: int = 0
    external_hits: int = 0  # misses that a KV connector supplied: offloaded, or on decode transferred


@dataclass(frozen=True)
class CacheConfig:
    """Only the Python frontend reports this."""

    enabled: bool
    block_size: int | None


def read_counters(pages: Mapping[str, str]) -> dict[Cache, Counters]:
    """`pages` has the /metrics of each server."""
    values: dict[Cache, dict[str, int]] = {}
    for server, page in pages.items():
        for name, labels, value in _samples(page):
            if field := _FIELDS.get(name):
                values.setdefault((server, labels.get("engine", "")), {})[field] = round(value)
    return {cache: Counters(**fields) for cache, fields in values.items() if "queries" in fields}


def read_config(page: str) -> CacheConfig | None:
    for name, labels, _ in _samples(page):
        if name == "cache_config_info":
            size = labels.get("block_size", "")
            enabled = labels.get("enable_prefix_caching") != "False"
            return CacheConfig(enabled, int(size) if size.isdecimal() else None)
    return None


def increase(
    before: Mapping[Cache, Counters], after: Mapping[Cache, Counters]
) -> dict[Cache, Counters] | None:
    """None if a counter fell or vanished, so that the two readings are not of the same processes."""
    if not before.keys() <= after.keys():
        return None
    rises = {}
    for cache, new in after.items():
        old = before.get(cache, Counters())
        rise = (new.queries - old.queries, new.hits - old.hits, new.external_hits - old.external_hits)
        if min(rise) < 0:
            return None
        rises[cache] = Counters(*rise)
    return rises


def _samples(page: str) -> Iterator[tuple[str, dict[str, str], float]]:
    for name, labels, value in _SAMPLE.findall(page):
        with suppress(ValueError):
            if math.isfinite(float(value)):
                yield name, dict(_LABEL.findall(labels)), float(value)
