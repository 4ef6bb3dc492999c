"""`prefix_cache`: a conversation's next turn finds its history in the cache, by the engines' own counters."""

from collections import Counter
from collections.abc import Iterator
from typing import Literal

from k3prov.client.reply import ReplyError
from k3prov.common.text import count
from k3prov.ops.smoke.cache_meter import CacheMeter, Lookup
from k3prov.ops.smoke.runner import CaseRunner, SkipGroup

SESSION_HEADER = "x-session-id"
_FILLER = "The old man took the red boat down the river to the town by the sea. "
_FILLER_TOKENS = 16
_SHORTEST, _LONGEST = 256, 64 * 2**10  # tokens of a prompt
_UNKNOWN_CONTEXT = 4096
# Hits in a row that pass. Engines chosen at random give 5 of them once in 32 runs, and round robin never.
_HITS_ON_ONE_SERVER, _HITS_ON_SEVERAL = 2, 5
_HITS_AFTER_A_MISS = 3  # one miss is allowed, since a front may move a conversation off a full engine
_MAX_CONVERSATIONS = 24
_BUSY = "other requests hide this test's own in the engines' counters"
_RANKS = "vLLM spreads a conversation over an engine's data-parallel ranks, and each has its own cache"

Outcome = Literal["hit", "miss", "other rank", "unknown"]


class Conversation:
    """Its text is new, so no cache has seen it, and as long as any other of the same size."""

    def __init__(self, runner: CaseRunner, meter: CacheMeter, tokens: int, *, header: bool) -> None:
        number = runner.rng.randrange(10**11, 10**12)
        self._meter = meter
        self._headers = {SESSION_HEADER: f"k3prov-smoke-{number}"} if header else {}
        # Without the header, a front can tell conversations apart only once they have a first answer.
        self._history = [
            {"role": "user", "content": f"{number} is the number of this case."},
            {"role": "assistant", "content": "Noted."},
            {"role": "user", "content": _FILLER * (tokens // _FILLER_TOKENS)},
        ]
        self.opening = meter.send(self._history, self._headers)

    def follow_up(self) -> Lookup:
        turn = [{"role": "assistant", "content": "Noted."}, {"role": "user", "content": "Who took it?"}]
        return self._meter.send([*self._history, *turn], self._headers)

    def outcome(self, lookup: Lookup) -> Outcome:
        # Only whole blocks are cached, and the chat template's own first tokens hit on any engine.
        needed, first = self.opening.tokens / 2, self.opening.cache
        if lookup.least_hits >= needed:
            return "hit"
        if lookup.most_hits >= needed:
            return "unknown"
        same_server = first and lookup.cache and first[0] == lookup.cache[0]
        return "other rank" if same_server and first != lookup.cache else "miss"


def run(runner: CaseRunner) -> None:
    with runner.case("one engine", "a hit", streamed=False):
        # A server that does not answer must fail, and not be skipped for its counters.
        runner.connection.chat(model=runner.model, messages=[{"role": "user", "content": "Hi"}], max_tokens=1)
        meter = CacheMeter(runner)
        tokens = _cacheable_size(runner, meter)
    if runner.cases[-1].cause:
        return
    try:
        for word, header in (("with", True), ("without", False)):
            with runner.case(f"{word} {SESSION_HEADER}", "follow-up turns hit the cache", streamed=True):
                _judge(runner, f"{word} {SESSION_HEADER}", _converse(runner, meter, tokens, header))
    except SkipGroup:
        if not any(case.cause for case in runner.cases):
            raise


def _cacheable_size(runner: CaseRunner, meter: CacheMeter) -> int:
    """The first size that hits. The Rust frontend reports no block size, and a draft model costs a block."""
    limit = min((runner.max_model_len or _UNKNOWN_CONTEXT) * 3 // 4 - 64, _LONGEST)
    for tokens in _sizes(meter.block_size or 0, limit):
        if _hits_somewhere(Conversation(runner, meter, tokens, header=True), meter.caches):
            return tokens
    if limit < min(4 * (meter.block_size or _LONGEST), _LONGEST):
        raise SkipGroup("no prompt that fits the context was cached; the cache's blocks may be too long")
    raise ReplyError("cache_miss", f"an engine did not reuse a prompt of {limit:,} tokens that it had read")


def _sizes(block_size: int, limit: int) -> Iterator[int]:
    tokens = max(_SHORTEST, block_size * 3 // 2)
    while tokens < limit:
        yield tokens
        tokens *= 3
    if limit >= max(block_size, _FILLER_TOKENS):
        yield limit


def _hits_somewhere(conversation: Conversation, caches: int) -> bool:
    """However requests are dealt, a turn that is sent often enough comes to a cache that has its history."""
    seen, misses = {conversation.opening.cache}, 0
    for _ in range(caches + _MAX_CONVERSATIONS):
        lookup = conversation.follow_up()
        outcome = conversation.outcome(lookup)
        if outcome == "hit":
            return True
        if outcome != "unknown":
            misses += 1
            if misses >= caches or (lookup.cache and lookup.cache in seen):
                return False
        seen.add(lookup.cache)
    raise SkipGroup(_BUSY)


def _converse(runner: CaseRunner, meter: CacheMeter, tokens: int, header: bool) -> Counter[Outcome]:
    """Holds conversations until the result is clear. Only the first follow-up of each counts: after it,
    two engines in turn would both have the history."""
    needed = _HITS_ON_SEVERAL if len(meter.servers) > 1 else _HITS_ON_ONE_SERVER
    outcomes: Counter[Outcome] = Counter()
    for _ in range(_MAX_CONVERSATIONS):
        conversation = Conversation(runner, meter, tokens, header=header)
        outcomes[conversation.outcome(conversation.follow_up())] += 1
        kept = outcomes["hit"] + outcomes["other rank"]
        if outcomes["miss"] > 1 or kept >= needed + _HITS_AFTER_A_MISS * outcomes["miss"]:
            return outcomes
    raise SkipGroup(_BUSY)


def _judge(runner: CaseRunner, name: str, outcomes: Counter[Outcome]) -> None:
    turns = count(outcomes.total() - outcomes["unknown"], "follow-up turn")
    if outcomes["miss"] > 1:
        problem = f"{outcomes['miss']} of {turns} missed the cache: conversations do not stay on their engine"
        raise ReplyError("cache_miss", problem)
    if not outcomes["hit"]:
        raise SkipGroup(_RANKS)
    if outcomes["hit"] < outcomes.total() - outcomes["unknown"]:
        why = f": {_RANKS}" if outcomes["other rank"] else ""
        runner.warnings.append(f"{name}, only {outcomes['hit']} of {turns} hit the cache{why}")
