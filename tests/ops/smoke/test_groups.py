"""A right server passes, and each fault is caught as what it is."""

import base64
import json
import random
import re
import socket
from dataclasses import replace

import pytest

from k3prov.client.reply import RETRY_CAUSES
from k3prov.client.sanity import noise
from k3prov.ops.smoke.groups.long_text import Haystack
from k3prov.ops.smoke.groups.vision import contains_text
from tests.ops.smoke import model
from tests.ops.smoke.k3.replies import parsed
from tests.ops.smoke.model import Say, picture
from tests.ops.smoke.server import tokens_in
from tests.support import k3prov_json

PARIS = "The capital of France is Paris."


def causes(document, group):
    return [case["cause"] for case in document["groups"][group]["cases"]]


def arguments(change):
    return lambda right: replace(right, calls=(("create_order", change(right.calls[0][1])),))


def test_a_right_server_passes_every_group(serve):
    server = serve(reasoning="Let me see.", each_chunk_s=0.01, first_token_s=0.02)
    document = k3prov_json("smoke", "--url", server.url)
    assert document["ok"]
    assert list(document["groups"]) == [
        "text",
        "vision",
        "long_text",
        "tool_calls",
        "tool_choice",
        "response_format",
        "prefix_cache",
    ]
    assert [len(group["cases"]) for group in document["groups"].values()] == [2, 1, 2, 4, 4, 2, 3]
    for group in document["groups"].values():
        assert (group["status"], group["errors"], group["parser_retries"]) == ("pass", [], 0)
        assert group["ttft_s"] >= 0.02
        assert group["vram_mib"] is None
        assert {case["reasoning"] for case in group["cases"]} == {"Let me see."}
    assert (document["record"]["model"], document["record"]["vllm_version"]) == ("scripted", "0.0.1")


@pytest.mark.parametrize(
    ("say", "cause"),
    [
        (Say("The capital of France is Lyon."), "wrong_answer"),
        (Say("Lyon, not Paris."), "wrong_answer"),
        (Say("Lyon.", reasoning="It is Paris."), "wrong_answer"),
        (Say("!" * 200, finish="length"), "noise"),
        (Say("Paris " * 30), "noise"),
        (Say("Paris 的的 аци zxq"), "noise"),
        (Say("Par\ufffd Paris"), "noise"),
        (Say(reasoning="!" * 200, finish="length"), "noise"),
        (Say(reasoning="It must be Paris, but", finish="length"), "reasoning_cut_off"),
        (Say("Paris is", reasoning="Easy.", finish="length"), "cut_off"),
        (Say(f"Easy.<|close|>think<|sep|>{PARIS}"), "reasoning_in_answer"),
        (Say(f"<think>Easy.</think>{PARIS}"), "reasoning_in_answer"),
        (Say(f"{PARIS}<|close|>response<|sep|>"), "markup"),
        (Say(reasoning=PARIS), "empty"),
        (Say(PARIS, finish="abort"), "aborted"),
        (Say("EngineCore is dead", status=500), "http_error"),
        (Say(raw="<h1>Bad Gateway</h1>", status=502), "http_error"),
        (Say("no such model", status=404), "rejected"),
    ],
)
def test_a_bad_answer_fails_plain_and_streamed(serve, smoke, say, cause):
    server = serve(faults={"short": say})
    document = smoke(server.url, "--group", "text", expect=1)
    assert causes(document, "text") == [cause, cause]
    assert len(document["groups"]["text"]["errors"]) == 2
    assert len(server.script.requests) == 2  # the SDK's own retries would hide a 500


@pytest.mark.parametrize("raw", ["<html>Sign in</html>", "{", "[]", "{}", '{"choices": [7]}', "null"])
def test_a_200_that_is_no_completion_fails(serve, smoke, raw):
    document = smoke(serve(faults={"short": Say(raw=raw)}).url, "--group", "text", expect=1)
    assert causes(document, "text") == ["bad_response", "stream_cut"]


@pytest.mark.parametrize(
    ("mishap", "cause"),
    [
        ("close", "stream_cut"),
        ("reset", "stream_cut"),
        ("error", "http_error"),
        ("stall", "timeout"),
        ("drip", "timeout"),
    ],
)
def test_a_stream_that_does_not_end_well_fails_though_it_had_the_answer(serve, smoke, mishap, cause):
    server = serve(faults={"short": Say("Paris is the capital.", mishap=mishap)})
    timeout = 1 if cause == "timeout" else 60
    document = smoke(server.url, "--group", "text", "--timeout", timeout, expect=1)
    streamed = document["groups"]["text"]["cases"][-1]
    assert (streamed["cause"], streamed["answer"]) == (cause, "Paris is the")


def test_a_hang_costs_each_group_one_request(serve, smoke):
    server = serve(faults={"any": Say(mishap="hang")})
    document = smoke(
        server.url, "--model", "scripted", "--timeout", 0.4, "--group", "text,tool_calls", expect=1
    )
    assert causes(document, "text") == causes(document, "tool_calls") == ["timeout"]
    assert document["groups"]["text"]["ttft_s"] is None
    assert not server.script.asked("call")


def test_a_group_that_hangs_leaves_the_next_its_chance(serve, smoke):
    server = serve(faults={"short": [Say(mishap="hang")]})
    document = smoke(server.url, "--timeout", 1.5, "--group", "text", "--group", "tool_calls", expect=1)
    assert causes(document, "text") == ["timeout"]
    assert causes(document, "tool_calls") == [None] * 4


def test_a_server_that_is_not_there_fails_every_group(smoke):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        document = smoke(f"http://127.0.0.1:{unheard.getsockname()[1]}", expect=1)
    assert [causes(document, name) for name in document["groups"]] == [["connection"]] * 7


def test_vision_needs_the_pixels(serve, smoke):
    server = serve(faults={"image": Say("ACEF 3479")})
    assert causes(smoke(server.url, "--group", "vision", expect=1), "vision") == ["wrong_answer"]
    expected = smoke(server.url, "--group", "vision", expect=1)["groups"]["vision"]["cases"][0]["expected"]
    first, second = server.script.asked("image")
    assert first != second
    assert expected not in json.dumps(second)


@pytest.mark.parametrize(("misread", "status"), [(2, "pass"), (3, "fail")])
def test_a_misread_character_earns_another_image_twice(serve, smoke, monkeypatch, misread, status):
    right, slips = model.read_text, ["Z"] * misread
    monkeypatch.setattr(
        model, "read_text", lambda data: right(data)[:7] + slips.pop() if slips else right(data)
    )
    server = serve()
    vision = smoke(server.url, "--group", "vision", expect=int(status == "fail"))["groups"]["vision"]
    assert (vision["status"], len(vision["cases"]), len(server.script.asked("image"))) == (status, 1, 3)
    assert ["misread" in warning for warning in vision["warnings"]] == [True, True]


def test_the_operators_image_is_sent_as_it_is(serve, smoke, tmp_path):
    picture("K 42").save(tmp_path / "sample.png", "JPEG", quality=95)
    server = serve()
    smoke(server.url, "--group", "vision", "--image", "sample.png", "--expect", "k42")
    sent = server.script.requests[0]["messages"][0]["content"][0]["image_url"]["url"]
    assert (
        sent == "data:image/jpeg;base64," + base64.b64encode((tmp_path / "sample.png").read_bytes()).decode()
    )
    smoke(server.url, "--group", "vision", "--image", "sample.png", "--expect", "K43", expect=1)


@pytest.mark.parametrize(
    ("answer", "expected", "found"),
    [
        ("**Total:**\n42", "42", True),
        ("142", "42", False),
        ("STRASSE\n5", "Straße 5", True),
        ("图中写着你好世界", "你好", True),
        ("1x50", "1.50", False),
    ],
)
def test_expected_text_is_text(answer, expected, found):
    assert contains_text(answer, expected) is found


def test_what_the_server_says_it_cannot_do_is_skipped_with_its_words(serve, smoke):
    no_tools = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
    no_images = "At most 0 image(s) may be provided in one prompt."
    faults = {"image": Say(no_images, status=400), "call": Say(no_tools, status=400)}
    groups = smoke(serve(faults=faults, max_model_len=None).url)["groups"]
    assert [group["status"] for group in groups.values()] == ["pass", *["skipped"] * 3, *["pass"] * 3]
    assert no_images.rstrip(".") in groups["vision"]["reason"]
    assert "--max-model-len" in groups["long_text"]["reason"]
    assert groups["tool_calls"]["parser_retries"] is None
    smoke(serve(faults={"image": Say("The image is too large.", status=400)}).url, "--group=vision", expect=1)


@pytest.mark.parametrize(
    ("context", "share", "budget", "closed", "least"),
    [
        (2048, "0.5", 1024, (), 0.97),
        (2048, "1", 1536, (), 0.97),
        (131072, "90%", 117964, (), 0.99),
        (32768, "1", 30720, ("/tokenize",), 0.95),
    ],
)
def test_the_long_prompt_fills_its_share_by_the_servers_count(
    serve, smoke, context, share, budget, closed, least
):
    server = serve(max_model_len=context, closed=closed)
    group = smoke(server.url, "--group", "long_text", "--share", share)["groups"]["long_text"]
    request = server.script.asked("long")[-1]
    assert least * budget <= tokens_in(request) == group["prompt_tokens"] <= budget
    prompt = request["messages"][0]["content"]
    depths = [fact.start() / len(prompt) for fact in re.finditer("The code of", prompt)]
    assert depths == pytest.approx([0.05, 0.25, 0.5, 0.75, 0.95], abs=0.05)


def test_a_lost_fact_is_named_by_its_depth(serve, smoke):
    def forgetful(right):
        prompt = server.script.requests[-1]["messages"][0]["content"]
        return Say(right.content.replace(re.findall(r"\d{6}", prompt)[2], "unknown"))

    server = serve(faults={"long": forgetful})
    group = smoke(server.url, "--group", "long_text", expect=1)["groups"]["long_text"]
    assert group["errors"] == ["long prompt: missed 1 of 5 facts, at depths 50%"]


def test_a_code_counts_only_for_its_own_vault():
    haystack = Haystack(random.Random(1))
    vaults, codes = zip(*sorted(haystack.codes.items()), strict=True)
    for form in ("- **{0}**: {1}", "{1} ({0})", "The {0} vault has {1}.", "{1}"):
        assert haystack.missed("\n".join(map(form.format, map(str.title, vaults), codes))) == []
        assert len(haystack.missed("\n".join(map(form.format, vaults, codes[1:] + codes[:1])))) == 5
    assert len(haystack.missed("")) == 5


def test_noise_after_a_long_prompt_is_caught(serve, smoke):
    def poisoned(right):
        return Say("!" * 300, finish="length") if server.script.asked("long") else right

    server = serve(faults={"short": poisoned})
    document = smoke(server.url, "--group", "text,long_text", expect=1)
    assert (causes(document, "text"), causes(document, "long_text")) == ([None, None], [None, "noise"])


def test_a_markdown_table_is_no_noise():
    assert noise("| Vault | Code |\n|" + "-" * 40 + "|" + "-" * 40 + "|\n| jade | 111111 |") is None


# What other servers and parsers may send. test_k3_parser.py has the replies of K3's own parser.
BAD_CALLS = [
    ("bad_json", arguments(lambda text: text[:-1])),
    ("bad_json", arguments(lambda text: re.sub(r'"quantity": \d', '"quantity": NaN', text))),
    ("wrong_schema", arguments(lambda text: re.sub(r'"quantity": (\d)', r'"quantity": "\1"', text))),
    ("wrong_schema", arguments(json.dumps)),
    ("unknown_tool", lambda right: replace(right, calls=(("place_order", right.calls[0][1]),))),
    ("markup", lambda right: replace(right, content="<|close|>tools<|sep|>")),
    ("call_dropped", Say("I have placed the order.")),
    ("call_dropped", Say(finish="tool_calls")),
]


@pytest.mark.parametrize(("cause", "fault"), BAD_CALLS)
def test_a_bad_call_is_retried_and_counted_by_cause(serve, smoke, cause, fault):
    server = serve(faults={"call": [fault, None, fault, fault]})
    group = smoke(server.url, "--group", "tool_calls")["groups"]["tool_calls"]
    assert group["parser_retries"] == 3
    assert group["retries_by_cause"] == dict.fromkeys(RETRY_CAUSES, 0) | {cause: 3}
    assert [case["retries"] for case in group["cases"]] == [{cause: 1}, {}, {cause: 2}, {}]


@pytest.mark.parametrize("retries", [0, 3])
def test_retries_are_bounded(serve, smoke, retries):
    server = serve(faults={"call": parsed("call inside response")})
    document = smoke(server.url, "--group", "tool_calls", "--retries", retries, expect=1)
    assert causes(document, "tool_calls") == ["markup", "markup"]
    assert document["groups"]["tool_calls"]["parser_retries"] == 2 * retries
    assert len(server.script.requests) == 2 * (retries + 1)


def test_a_valid_call_must_also_be_the_right_one(serve, smoke):
    wrong = arguments(lambda text: text.replace("express", "standard"))
    server = serve(faults={"call": [wrong], "result": Say("Your order is placed.")})
    document = smoke(server.url, "--group", "tool_calls", expect=1)
    assert causes(document, "tool_calls") == ["wrong_answer", None, "wrong_answer"]


@pytest.mark.parametrize("key", ["reasoning", "reasoning_content"])
def test_the_second_turn_carries_the_call_and_its_reasoning(serve, smoke, key):
    server = serve(reasoning="I need the tool.", reasoning_key=key)
    smoke(server.url, "--group", "tool_calls")
    turns = [request["messages"][1:] for request in server.script.asked("result")]
    assert len(turns) == 2
    for assistant, result in turns:
        assert assistant[key] == "I need the tool."
        assert result["tool_call_id"] == assistant["tool_calls"][0]["id"] == "call-0"
