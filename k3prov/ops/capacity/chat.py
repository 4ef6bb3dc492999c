"""The workload `chat`: conversations of many turns, from the multi-turn mode of vLLM's Rust load generator.

It resends each conversation's history with every turn, under one X-Session-ID.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from k3prov.common.errors import InputError
from k3prov.inventory.settings import Options
from k3prov.ops.capacity.curve import LoadResult
from k3prov.ops.smoke.cache_counters import increase, read_counters

ENV = {"VLLM_USE_RUST_BENCH": "1"}  # `vllm bench serve` then runs vllm-rs
NO_GENERATOR = "the image has no multi-turn load generator (vllm-rs bench), which vLLM has from 0.27.1"
_MISSING = re.compile(
    r"unrecognized arguments:.*--multi-turn|vllm-rs binary was not found|unrecognized subcommand 'bench'"
)
_TEMPLATE_TOKENS, _TEMPLATE_TOKENS_A_TURN = 96, 32  # room for the chat template


@dataclass(frozen=True)
class ConversationSize:
    opening: int  # tokens of the first message
    message: int  # of each answer, and of each later message
    turns: int

    @property
    def last_prompt(self) -> int:
        return self.opening + 2 * self.message * (self.turns - 1)


def conversation_size(options: Options, length: int, opening: int) -> ConversationSize:
    """Cut so that the last turn fits `length`. The later turns take at most half of it."""
    turns = options.turns
    room = length - length // 50 - _TEMPLATE_TOKENS - _TEMPLATE_TOKENS_A_TURN * turns
    message = min(options.output_len, room // (4 * turns))
    if message < 1:
        raise InputError(
            f"A conversation of {turns} turns does not fit a length of {length:,}. "
            "Lower --turns (k3prov_turns), or measure a longer length."
        )
    return ConversationSize(min(opening, room - message * (2 * turns - 1)), message, turns)


def arguments(conversations: int, turns: int, message_tokens: int) -> list[object]:
    # The generator interleaves all of its conversations, so any beyond the concurrency would fill the cache.
    return [
        *("--backend", "openai-chat", "--multi-turn", "--multi-turn-num-turns", turns),
        *("--per-turn-input-len", message_tokens),
        *("--multi-turn-concurrency", conversations, "--num-prompts", conversations),
    ]


def lacks_generator(job: Mapping[str, Any]) -> bool:
    """`job` is the result of the Ansible module `load`."""
    return bool(_MISSING.search(str(job.get("output") or "")))


def with_hit_rate(load: LoadResult, before: Mapping[str, str], after: Mapping[str, str]) -> LoadResult:
    """The mappings have each server's /metrics. Unless all were read both times, the rate stays unknown."""
    first = read_counters(before)
    rises = increase(first, read_counters(after)) or {}
    queries = sum(rise.queries for rise in rises.values())
    if not queries or {server for server, _ in first} != set(before):
        return load
    local, external = (sum(getattr(r, name) for r in rises.values()) for name in ("hits", "external_hits"))
    return replace(
        load,
        cache_hit_rate=round((local + external) / queries, 6),
        external_hit_rate=round(external / queries, 6),
    )
