"""Running requests in turn, and the figures that /metrics gives about them."""

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

STEP_S = 0.1
BLOCK = 16
METRICS = {
    "vllm:num_requests_running": "running",
    "vllm:num_requests_waiting": "waiting",
    "vllm:kv_cache_usage_perc": "kv_cache_usage",
    "vllm:request_success_total": "requests",
    "vllm:time_to_first_token_seconds_count": "first_tokens",
    "vllm:time_to_first_token_seconds_sum": "first_token_s",
    "vllm:prompt_tokens_total": "prompt_tokens",
    "vllm:generation_tokens_total": "generation_tokens",
    "vllm:iteration_tokens_total_count": "iterations",
    "vllm:prefix_cache_queries_total": "cache_queries",
    "vllm:prefix_cache_hits_total": "cache_hits",
}


def kv_tokens() -> int:
    """How many tokens the cache holds."""
    return int(os.environ.get("STANDIN_KV_TOKENS") or 65536)


class Scheduler:
    """Admits as many requests at once as there are seats."""

    def __init__(self, seats: int) -> None:
        """Start idle."""
        self.counts = Counter(requests=0, prefills=0, decodes=0)
        self._counting = threading.Lock()
        self._seats = threading.Semaphore(seats)
        self._blocks: set[int] = set()

    def count(self, **amounts: float) -> None:
        """Add to the counters."""
        with self._counting:
            self.counts.update(amounts)

    def look_up(self, words: Sequence[str]) -> None:
        """Count a prompt's hits, and cache its whole blocks. Each block's hash covers those before it."""
        block = hits = 0
        for end in range(BLOCK, len(words) + 1, BLOCK):
            block = hash((block, *words[end - BLOCK : end]))
            hits += BLOCK * (block in self._blocks)
            self._blocks.add(block)
        self.count(cache_queries=len(words), cache_hits=hits)

    @contextlib.contextmanager
    def seat(self, tokens: int, step: Callable[[], str | None]) -> Iterator[str | None]:
        """Wait for a turn, take a step, and hold this much of the cache. Yield the step's fault."""
        self.count(waiting=1)
        arrived = time.monotonic()
        with self._seats:
            self.count(waiting=-1, running=1)
            held = 0
            try:
                # As in vLLM, the cache's figure moves only when the engine steps.
                fault, held = step(), tokens
                self.count(cached=held, first_tokens=1, first_token_s=time.monotonic() - arrived)
                yield fault
            finally:
                self.count(running=-1, cached=-held)

    def work(self, seconds: float, step: Callable[[], object]) -> None:
        """Step the engine for this long."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            time.sleep(min(left, STEP_S))
            step()
            self.count(iterations=1)

    def figures(self) -> dict[str, float]:
        """Return the counters, and the share of the cache that is in use."""
        with self._counting:
            return {**self.counts, "kv_cache_usage": min(1.0, self.counts["cached"] / kv_tokens())}
