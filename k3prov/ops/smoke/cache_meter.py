"""Finds what one request took from the prefix cache, by reading the engines' counters around it."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from k3prov.client.reply import ReplyError
from k3prov.ops.smoke.cache_counters import Cache, Counters, increase, read_config, read_counters
from k3prov.ops.smoke.runner import CaseRunner, SkipGroup

_READ_S = 10.0
_LAG_S = 2.0  # a server may count a request just after it has answered
_POLL_S = 0.1
_STRAY_TOKENS = 48  # of health probes, which reach even an idle engine


@dataclass(frozen=True)
class Lookup:
    """One request's lookup. Where other requests were counted with it, its hits are known within bounds."""

    tokens: int
    cache: Cache | None  # None if several may have served it
    least_hits: int
    most_hits: int


def attribute(tokens: int, rises: Mapping[Cache, Counters]) -> Lookup | None:
    """The lookup of a prompt of `tokens`, or None if no cache has counted as many."""
    possible = {cache: rise for cache, rise in rises.items() if rise.queries >= tokens}
    alone = {cache: rise for cache, rise in possible.items() if rise.queries <= tokens + _STRAY_TOKENS}
    if not (candidates := alone or possible):
        return None
    return Lookup(
        tokens=tokens,
        cache=next(iter(candidates)) if len(candidates) == 1 else None,
        # At worst, every miss was this request's. At best, every hit was.
        least_hits=max(0, tokens - max(rise.queries - rise.hits for rise in candidates.values())),
        most_hits=min(tokens, max(rise.hits for rise in candidates.values())),
    )


class CacheMeter:
    """Raises SkipGroup wherever the counters cannot tell."""

    def __init__(self, runner: CaseRunner) -> None:
        self._runner, self._connection = runner, runner.connection
        target = runner.connection.target
        self.servers = target.cache_urls or target.metrics_urls or (f"{runner.connection.root}/metrics",)
        pages = self._pages()
        configs = [config for config in map(read_config, pages.values()) if config]
        if not all(config.enabled for config in configs):
            raise SkipGroup("prefix caching is off (--enable-prefix-caching)")
        self.block_size = max((config.block_size or 0 for config in configs), default=0) or None
        self._latest = read_counters(pages)
        if {server for server, _ in self._latest} != set(self.servers):
            raise SkipGroup("/metrics has no vllm:prefix_cache_queries_total")
        self.caches = len(self._latest)

    def send(self, messages: list[dict[str, Any]], headers: Mapping[str, str]) -> Lookup:
        before = self._read()
        self._runner.attempt.reply = reply = self._connection.chat(
            model=self._runner.model, messages=messages, max_tokens=1, stream=True, extra_headers=headers
        )
        if reply.finish_reason not in ("length", "stop"):
            reply.require_complete()
        if not reply.prompt_tokens:
            raise SkipGroup("the reply has no usage, so its tokens cannot be found in the counters")
        deadline = time.monotonic() + _LAG_S
        while not (lookup := attribute(reply.prompt_tokens, increase(before, self._read()) or {})):
            if time.monotonic() > deadline:
                raise SkipGroup(
                    "the counters missed a request: prefix caching is off, or /metrics is not of every engine"
                )
            time.sleep(_POLL_S)
        return lookup

    def _read(self) -> dict[Cache, Counters]:
        previous, self._latest = self._latest, read_counters(self._pages())
        if increase(previous, self._latest) is None:
            raise SkipGroup("the counters fell: an engine restarted, or several answer /metrics in turn")
        return self._latest

    def _pages(self) -> dict[str, str]:
        async def read() -> list[str | BaseException]:
            timeout = min(_READ_S, self._connection.timeout)
            requests = (self._connection.fetch(url, timeout) for url in self.servers)
            return await asyncio.gather(*requests, return_exceptions=True)

        pages = {}
        for url, page in zip(self.servers, self._connection.run(read()), strict=True):
            if isinstance(page, ReplyError):
                raise SkipGroup(f"the engines' counters cannot be read from /metrics ({page})")
            if isinstance(page, BaseException):
                raise page
            pages[url] = page
        return pages
