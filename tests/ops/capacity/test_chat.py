"""The workload `chat`, its hit rate, and the highest load within `--ttft` and `--tpot`."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from ansible_collections.k3prov.cluster.plugins.modules.load import summary

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.ops.capacity.chat import NO_GENERATOR, with_hit_rate
from k3prov.ops.capacity.curve import LoadResult, Point
from k3prov.ops.capacity.load import LoadStep, command, counter_urls, dry_run_command, read_load, steps
from k3prov.ops.capacity.trials import trials_of
from k3prov.ops.smoke.results import SmokeRun, TargetResult
from k3prov.report.capacity import curve_report
from tests.support import cluster_of, machines

H200 = machines("h200", 2)
STEP = LoadStep(concurrency=2, input_tokens=100, output_tokens=4, requests=6, turns=3)
LOAD = LoadResult(
    concurrency=1, input_tokens=100, output_tokens=4, completed=3, turns=3, cache_hit_rate=0.625
)


def test_a_step_has_one_conversation_for_each_seat_and_stops_past_the_cache():
    # The last turn holds 8,192 + 11 * 256 tokens, so 5 conversations fit.
    found = steps(cluster_of(H200, workload="chat"), 32768, 55_377)
    assert found == [LoadStep(level, 8192, 256, 6 * level, 6) for level in (1, 4, 16)]


@pytest.mark.parametrize(("length", "turns"), [(512, 6), (4096, 2), (32768, 100)])
def test_the_last_turn_fits_its_length(length, turns):
    step = steps(cluster_of(H200, workload="chat", turns=turns, input_len="100%"), length, None)[0]
    assert step.input_tokens > 0
    assert step.input_tokens + (2 * turns - 1) * step.output_tokens + 32 * turns < length


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"workload": "chat", "turns": 50}, "50 turns does not fit a length of 1,024"),
        ({"workload": "chats"}, "Did you mean chat"),
        ({"turns": 1}, "k3prov_turns"),
        ({"ttft": "0ms"}, "k3prov_ttft.* such as 2s or 50ms"),
        ({"tpot": "fast"}, "k3prov_tpot"),
    ],
)
def test_bad_input_is_named(settings, error):
    with pytest.raises(InputError, match=error):
        steps(cluster_of(H200, **settings), 1024, None)


def test_the_rust_generator_holds_the_conversations_and_its_dry_run_needs_no_secrets():
    cluster = cluster_of(H200, api_key="s3cret-key")
    line, dry = " ".join(command(cluster, STEP)), " ".join(dry_run_command(cluster))
    assert "--env VLLM_USE_RUST_BENCH=1" in line
    assert "--backend openai-chat --multi-turn --multi-turn-num-turns 3" in line
    assert "--multi-turn-concurrency 2 --num-prompts 2" in line
    assert (paths.SECRETS in line, "--env-file" in dry, dry.endswith("--dry-run")) == (True, False, True)


def test_turns_and_failures_are_read_from_the_generators_result():
    turns = [{"completed": n, "p50_ttft_ms": ms} for n, ms in ((2, 900.0), (2, 100.0), (1, 300.0), (0, 0.0))]
    result = {"completed": 5, "per_turn_metrics": turns, "failed_requests": [{"error": "HTTP 502"}]}
    load = read_load(STEP, {"result": summary(json.dumps(result | {"p99_tpot_ms": 70.0}))}, 60)
    assert (load.first_turn_ttft_p50_s, load.later_turns_ttft_p50_s, load.tpot_p99_s) == (0.9, 0.2, 0.07)
    assert load.error == "1 of 6 requests failed: HTTP 502"


@pytest.mark.parametrize(
    "output",
    [
        "vllm: error: unrecognized arguments: --multi-turn --multi-turn-num-turns 3",
        "FileNotFoundError: VLLM_RUST_FRONTEND_PATH=auto but the vllm-rs binary was not found at /x.",
    ],
)
def test_an_image_without_the_generator_is_named(output):
    assert read_load(STEP, {"status": 2, "output": output}, 60).error == NO_GENERATOR


def page(*ranks):
    names = ("prefix_cache_queries", "prefix_cache_hits", "external_prefix_cache_hits")
    return "".join(
        f'vllm:{name}_total{{engine="{rank}"}} {value}\nvllm:{name}_created{{engine="{rank}"}} 1.7e+09\n'
        for rank, values in enumerate(ranks)
        for name, value in zip(names, values, strict=True)
    )


@pytest.mark.parametrize(
    ("before", "after", "rates"),
    [
        (page((0, 0, 0)), page((500, 100, 100)), (0.6, 0.1)),
        ("", page((500, 100, 100)), (None, None)),
        (page((0, 0, 0)), "", (None, None)),
        (page((900, 0, 0)), page((500, 100, 100)), (None, None)),
    ],
)
def test_the_hit_rate_is_of_the_step_alone_and_of_all_engines_or_none(before, after, rates):
    first = {"n1": page((1000, 0, 0), (0, 0, 0)), "n2": before}
    last = {"n1": page((1200, 100, 0), (300, 300, 0)), "n2": after}
    load = with_hit_rate(LoadResult(concurrency=1), first, last)
    assert (load.cache_hit_rate, load.external_hit_rate) == rates


def test_decode_engines_are_not_counted():
    groups = {"prefill": ["n1", "n2"], "decode": ["n3", "n4"]}
    urls = counter_urls(cluster_of(machines("b300", 4), groups, strategy="pd"))
    assert "n1" in urls
    assert not urls.keys() & {"n3", "n4"}


def test_a_resumed_run_may_change_its_target_but_not_its_workload():
    def key(**settings):
        cluster = cluster_of(H200, lengths="16K", **settings)
        return trials_of(cluster, cluster.inventory)[0].key

    assert key() == key(ttft="2s", tpot="50ms")
    assert len({key(), key(workload="chat"), key(workload="chat", turns=3)}) == 3


def report_of(folder, loads, **settings):
    smoke = SmokeRun(started="2026-01-01T00:00:00Z", endpoint=TargetResult(name="endpoint", url=""))
    point = Point(max_model_len=2**15, started=True, smoke=smoke, loads=tuple(loads))
    cluster = cluster_of(H200, junit=str(folder / "junit.xml"), **settings)
    return curve_report(cluster, smoke.started, [point], {"ok": True}, folder)


RISING = [
    replace(LOAD, concurrency=level, ttft_p99_s=ttft, tpot_p99_s=tpot)
    for level, ttft, tpot in ((1, 0.5, 0.02), (4, 1.0, 0.04), (16, 2.0, 0.08), (64, 9.0, None))
]


@pytest.mark.parametrize("workload", ["chat", "random"])
@pytest.mark.parametrize(
    ("target", "highest"),
    [({"ttft": 2}, 16), ({"ttft": "2s", "tpot": "50ms"}, 4), ({"tpot": 1}, 16), ({"ttft": "100ms"}, None)],
)
def test_every_format_names_the_highest_load_within_the_target(tmp_path, workload, target, highest):
    report = report_of(tmp_path, RISING, workload=workload, **target)
    (point,) = report.document["points"]
    assert (point["highest_concurrency"], report.status) == (highest, 0 if highest else 1)
    assert [load["meets_target"] for load in point["loads"]] == [n <= (highest or 0) for n in (1, 4, 16, 64)]
    sentence = f"at p99 is concurrency {highest}." if highest else "No load meets 100 ms to the first token"
    for text in (report.text, *((tmp_path / name).read_text() for name in ("capacity.html", "junit.xml"))):
        assert sentence in text


def test_a_load_with_a_failed_request_meets_no_target(tmp_path):
    report = report_of(tmp_path, [RISING[0], replace(RISING[1], failed=1, error="HTTP 502")], ttft=60)
    assert report.document["points"][0]["highest_concurrency"] == 1


def test_hit_rate_and_first_token_stand_beside_concurrency(tmp_path):
    loads = [replace(LOAD, ttft_p50_s=0.25), replace(LOAD, concurrency=4, cache_hit_rate=None)]
    report = report_of(tmp_path, loads, workload="chat")
    assert ["1", "62.5%", "250", "ms"] in [line.split()[:4] for line in report.text.splitlines()]
    assert "a hit rate is unknown" in report.document["warnings"][0]
    assert "62.5%" in (tmp_path / "capacity.html").read_text()
    found = ElementTree.parse(tmp_path / "junit.xml").findall(".//property[@name='cache_hit_rate']")
    assert [item.get("value") for item in found] == ["0.625"]
