"""The results of the tasks that copied compile caches, for a report."""

from collections.abc import Mapping
from typing import Any

from . import package  # noqa: F401

# isort: split
from k3prov.common.codec import decode
from k3prov.ops.stage.compile_cache.coordinator import CacheResult


def cache_results(variables: Mapping[str, Any]) -> dict[str, CacheResult]:
    """By host. `apply` may copy to a spare both before and after its launch."""
    results: dict[str, CacheResult] = {}
    for name in ("_stage_caches", "_vllm_caches"):
        items = variables.get(name, {}).get("results") or [{}]
        for host, result in decode(items[-1].get("outcome", "{}")).items():
            results[host] = results.get(host, CacheResult()).followed_by(result)
    return results
