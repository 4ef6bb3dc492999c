"""`response_format` and `tool_choice` fail where the constraint is lost, and skip where it is not offered."""

import pytest

from tests.ops.smoke.model import Say

WEATHER = Say(calls=(("get_weather", '{"city": "Oslo"}'),))
NO_PARSER = Say('tool_choice="required" requires --tool-call-parser to be set', status=400)
RUST_NO_PARSER = Say("tool parsing is disabled by frontend configuration", status=500)
NOT_STRICT = Say("Named tool choice for Kimi K3 requires strict tool calling", status=400)


def group_of(smoke, server, name, expect):
    group = smoke(server.url, "--group", name, expect=expect)["groups"][name]
    return group, [case["cause"] for case in group["cases"]]


@pytest.mark.parametrize(
    ("say", "cause"),
    [
        (Say("The capital of France is Paris."), "bad_json"),
        (Say('{"city": "Paris"}'), "wrong_schema"),
        (Say('{"city": "Paris", "reference": "ZX1"}'), "wrong_schema"),
        (Say("the grammar cannot be compiled", status=400), "rejected"),
    ],
)
def test_an_answer_outside_the_schema_fails(serve, smoke, say, cause):
    assert group_of(smoke, serve(faults={"json": say}), "response_format", 1)[1] == [cause, cause]


@pytest.mark.parametrize(
    ("faults", "causes"),
    [
        ({"required": Say("Hello!")}, ["call_dropped"] * 2 + [None] * 2),
        ({"named": WEATHER}, [None] * 2 + ["wrong_answer"] * 2),
        ({"named": Say(calls=(("set_lamp", '{"state": "dim"}'),))}, [None] * 2 + ["wrong_schema"] * 2),
        ({"required": [Say("dead", status=500), NO_PARSER]}, ["http_error", "rejected", None, None]),
    ],
)
def test_a_call_that_is_not_the_forced_one_fails(serve, smoke, faults, causes):
    assert group_of(smoke, serve(faults=faults), "tool_choice", 1)[1] == causes


@pytest.mark.parametrize(
    ("name", "say"),
    [
        ("tool_choice", NO_PARSER),
        ("tool_choice", RUST_NO_PARSER),
        ("tool_calls", RUST_NO_PARSER),
        ("response_format", Say("response_format is not supported.", status=400)),
    ],
)
def test_a_feature_that_the_server_lacks_is_skipped(serve, smoke, name, say):
    group, _ = group_of(smoke, serve(faults={"any": say}), name, 0)
    assert group["status"] == "skipped"
    assert say.content.rstrip(".") in group["reason"]


def test_without_strict_tool_calling_only_required_is_tested(serve, smoke):
    server = serve(faults={"named": NOT_STRICT})
    group, causes = group_of(smoke, server, "tool_choice", 0)
    assert (group["status"], causes) == ("pass", [None, None])
    assert "A named tool was not tested" in group["notes"][0]
    assert {tool["function"]["strict"] for tool in server.script.requests[0]["tools"]} == {True}
