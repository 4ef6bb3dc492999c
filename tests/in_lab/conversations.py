"""Many-turn conversations with real vLLM, and what its counters and the router's log say about them."""

import random
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from statistics import mean
from typing import NamedTuple

from openai import OpenAI

from tests import lab
from tests.in_lab.real_vllm import metrics, total

CONVERSATIONS, TURNS, AT_ONCE = 16, 6, 2
_WORDS = ["river", "stone", "cloud", "paper", "garden", "window", "silver", "market", "engine", "winter"]
_OPENING_WORDS = 400  # over three blocks of the CPU build's cache


class Replay(NamedTuple):
    stayed: float  # the share of follow-up turns that went to the engine of the turn before
    busiest: float  # the largest share of the requests that one engine took
    hits: float  # prompt tokens, by vLLM's counters, as are the queries
    queries: float
    follow_up_ttft_s: float  # the mean


def replay(cluster, endpoint: str, key: str, seed: str) -> Replay:
    """With no header that names a conversation. Each engine must log requests, by --enable-log-requests."""
    client = OpenAI(base_url=endpoint, api_key=key, max_retries=0)
    before = _counters(cluster)
    clients = [_converse(client, f"{seed}-{number}") for number in range(CONVERSATIONS)]
    conversations, chance = [[] for _ in clients], random.Random(seed)
    with ThreadPoolExecutor(AT_ONCE) as pool:
        for _ in range(TURNS):
            # In a fixed order, round robin would keep the conversations by accident.
            order = chance.sample(range(CONVERSATIONS), CONVERSATIONS)
            list(pool.map(lambda number: conversations[number].append(next(clients[number])), order))
    logs = {host.name: host.run("journalctl -u k3prov-vllm -o cat").stdout for host in cluster.hosts}
    ids = {host: set(re.findall(r"chatcmpl-\w+", log)) for host, log in logs.items()}
    engines = [
        [next(host for host in ids if name in ids[host]) for name, _ in turns] for turns in conversations
    ]
    stayed = [turns[number] == turns[number - 1] for turns in engines for number in range(1, TURNS)]
    shares = Counter(host for turns in engines for host in turns)
    hits, queries = (now - then for now, then in zip(_counters(cluster), before, strict=True))
    return Replay(
        sum(stayed) / len(stayed),
        max(shares.values()) / shares.total(),
        hits,
        queries,
        mean(seconds for turns in conversations for _, seconds in turns[1:]),
    )


def _counters(cluster):
    pages = "\n".join(metrics(host, 8001) for host in cluster.hosts)
    return [total(pages, f"vllm:prefix_cache_{name}_total") for name in ("hits", "queries")]


def _converse(client, seed):
    """Yields the id of each turn's answer, and the seconds to its first token."""
    chance = random.Random(seed)
    messages = [{"role": "system", "content": "You are a careful agent."}]
    for turn in range(TURNS):
        words = chance.choices(_WORDS, k=40 if turn else _OPENING_WORDS)
        messages.append({"role": "user", "content": " ".join(words)})
        began, first, text = time.perf_counter(), None, ""
        options = {"model": lab.MODEL_ID, "max_tokens": 3, "temperature": 0, "stream": True}
        for chunk in client.chat.completions.create(messages=messages, **options):
            first = first or time.perf_counter() - began
            text += chunk.choices[0].delta.content or ""
        messages.append({"role": "assistant", "content": text})
        yield chunk.id, first
