"""`prefix_cache` passes only where conversations stay with their cache, and skips where it cannot tell."""

import itertools
import os
from dataclasses import replace

import pytest

from k3prov.inventory.settings import Options
from k3prov.ops.smoke import cache_meter
from k3prov.ops.smoke.run import run_target
from k3prov.ops.smoke.targets import ResolvedTarget
from tests.ops.smoke.caches import Fleet, header_only, round_robin, sticky
from tests.ops.smoke.model import Say
from tests.ops.smoke.server import tokens_in


@pytest.fixture
def run(serve, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    monkeypatch.setattr(cache_meter, "_LAG_S", 0.1)

    def run(fleet, **script):
        run.server = server = serve(fleet=fleet, **script)
        urls = tuple(server.url.replace("/v1", f"/metrics/{n}") for n in range(fleet.servers))
        target = ResolvedTarget(url=server.url, metrics_urls=(), cache_urls=urls)
        return run_target(target, Options(group=("prefix_cache",))).groups["prefix_cache"]

    return run


def causes(result):
    return [case.cause for case in result.cases]


def add(cache, queries, hits):
    cache.queries += queries
    cache.hits += hits


def agents_elsewhere(caches, used):
    for cache in caches:
        if cache is not used:
            add(cache, 90_000, 85_000)


def agents_everywhere(caches, used):
    for cache in caches:
        add(cache, 90_000, 85_000)


def probes(caches, used):
    for cache in caches:
        add(cache, 9, 0)


@pytest.mark.parametrize("others", [None, probes, agents_elsewhere])
@pytest.mark.parametrize(
    ("front", "expected"),
    [
        (sticky, [None, None, None]),
        (header_only, [None, None, "cache_miss"]),
        (round_robin, [None, "cache_miss", "cache_miss"]),
    ],
)
def test_only_a_front_that_keeps_conversations_passes(run, front, expected, others):
    result = run(Fleet(servers=2, front=front, others=others))
    assert (causes(result), result.warnings) == (expected, ())


@pytest.mark.parametrize("front", [sticky, round_robin])
def test_hits_of_other_clients_prove_nothing(run, front):
    assert "other requests hide" in run(Fleet(servers=2, front=front, others=agents_everywhere)).skipped


def test_one_moved_conversation_is_a_warning(run):
    def spills_once(fleet, request, session):
        return sticky(fleet, request, session) + (fleet.served == 4)

    result = run(Fleet(servers=2, front=spills_once))
    assert result.status == "pass"
    assert result.warnings == ("with x-session-id, only 8 of 9 follow-up turns hit the cache",)


@pytest.mark.parametrize("rust", [False, True])
def test_the_prompt_grows_to_large_blocks_and_no_further(run, rust):
    assert run(Fleet(block=1536, rust=rust), max_model_len=2**20).status == "pass"
    assert 1536 < max(map(tokens_in, run.server.script.requests)) < 2 * 1536


def test_an_engine_that_caches_nothing_fails(run):
    assert causes(run(Fleet(keeps=False))) == ["cache_miss"]


def test_a_server_that_does_not_answer_fails_though_its_counters_are_closed(run):
    result = run(Fleet(), closed=("/metrics/0",), faults={"any": Say("dead", status=500)})
    assert causes(result) == ["http_error"]


@pytest.mark.parametrize(
    ("fleet", "script", "reason"),
    [
        (Fleet(enabled=False), {}, "prefix caching is off"),
        (Fleet(enabled=False, rust=True), {}, "prefix caching is off"),
        (Fleet(servers=2), {"closed": ("/metrics/1",)}, "cannot be read from /metrics (HTTP 404"),
        (Fleet(counts=False), {}, "has no vllm:prefix_cache_queries_total"),
        (Fleet(block=8192), {}, "blocks may be too long"),
        (Fleet(block=8192, rust=True), {}, "blocks may be too long"),
        (Fleet(ranks=2, front=round_robin), {}, "data-parallel ranks"),
        (Fleet(), {"usage": None}, "no usage"),
    ],
)
def test_what_cannot_be_proved_is_skipped_with_the_reason(run, fleet, script, reason):
    assert reason in run(replace(fleet), **script).skipped


def test_a_url_whose_metrics_are_one_engines_of_two_is_skipped(serve, smoke):
    server = serve(fleet=Fleet(servers=2, front=round_robin))
    group = smoke(server.url, "--group", "prefix_cache")["groups"]["prefix_cache"]
    assert "not of every engine" in group["reason"]


def test_a_url_whose_metrics_come_from_each_engine_in_turn_is_skipped(serve, smoke):
    fleet, turn = Fleet(servers=2), itertools.cycle((0, 0, 1))
    add(fleet.caches[0], 5000, 5000)
    fleet.page = lambda _: Fleet.page(fleet, next(turn))
    group = smoke(serve(fleet=fleet).url, "--group", "prefix_cache")["groups"]["prefix_cache"]
    assert "several answer /metrics in turn" in group["reason"]
