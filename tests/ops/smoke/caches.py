"""Engines with prefix caches behind one scripted server, and a front that deals requests to them."""

import re
from dataclasses import dataclass, field


@dataclass
class Cache:
    queries: int = 0
    hits: int = 0
    blocks: set = field(default_factory=set)


def sticky(fleet, request, session):
    """Each new conversation goes to the next cache."""
    return fleet.homes.setdefault(session or str(request["messages"][0]), len(fleet.homes))


def round_robin(fleet, request, session):
    return fleet.served


def header_only(fleet, request, session):
    return (sticky if session else round_robin)(fleet, request, session)


@dataclass
class Fleet:
    servers: int = 1
    ranks: int = 1
    front: object = sticky
    block: int = 16
    enabled: bool = True
    keeps: bool = True  # False: it looks prompts up, and never stores one
    counts: bool = True  # False: as with --disable-log-stats
    rust: bool = False  # which reports no cache_config_info
    others: object = None  # called with the caches and the one that served, to count other clients' traffic
    served: int = 0
    homes: dict = field(default_factory=dict)

    def __post_init__(self):
        self.caches = [Cache() for _ in range(self.servers * self.ranks)]

    def look_up(self, request, session, tokens):
        cache = self.caches[self.front(self, request, session) % len(self.caches)]
        self.served += 1
        if not self.enabled:
            return
        words = re.findall(r"\w+|\S", " ".join(str(message["content"]) for message in request["messages"]))
        ends = range(self.block, min(len(words), tokens) + 1, self.block)
        blocks = {hash(tuple(words[:end])) for end in ends}
        cache.queries += tokens
        cache.hits += self.block * len(blocks & cache.blocks)
        cache.blocks |= blocks if self.keeps else set()
        if self.others:
            self.others(self.caches, cache)

    def page(self, server):
        if not self.counts:
            return ""
        lines = []
        for rank, cache in enumerate(self.caches[server * self.ranks :][: self.ranks]):
            labels = f'{{engine="{rank}",model_name="scripted"}}'
            lines += [
                f"vllm:prefix_cache_queries_total{labels} {float(cache.queries)}",
                f"vllm:prefix_cache_hits_total{labels} {float(cache.hits)}",
            ]
        config = f'block_size="{self.block}",enable_prefix_caching="{self.enabled}",engine="0"'
        return "\n".join([*lines, "" if self.rust else f"vllm:cache_config_info{{{config}}} 1.0", ""])
