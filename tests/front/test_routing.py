"""Real HAProxy before replicas: whole requests, conversations, stored responses and the rotation."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from k3prov.agent import haproxy
from k3prov.agent.routers import change_engines
from tests.front.engines import CHAT, Engine, engine_for, eventually, front_of, send, turn

pytestmark = pytest.mark.lab


@pytest.fixture
def front(tmp_path):
    with front_of(tmp_path, 4) as running:
        yield running


def change(front, leave=(), join=()):
    return change_engines("127.0.0.1", front.port, list(leave), list(join), "haproxy", 0)


def test_every_route_gets_the_very_bytes_and_headers(front):
    body = b'{"tools": [{"function": {"strict": true}}],\n "seed": 123456789012345678901234567890, "x": 1.0}'
    routes = [CHAT, "/v1/responses", "/v1/messages?beta=true", "/v1/messages/count_tokens", "/invocations"]
    for path, data in [
        *((path, body) for path in routes),
        ("/v1/audio/transcriptions", bytes(range(256)) * 40000),
    ]:
        asked = front.engines[engine_for(front, data, path, traceparent="00-1")].asked[-1]
        assert (asked["path"], asked["body"] == data, asked["headers"]["traceparent"]) == (path, True, "00-1")


def reordered(body):
    messages = [dict(reversed(message.items())) for message in body["messages"]]
    return json.dumps({"messages": messages, "max_tokens": len(messages)}, indent=1).encode()


def with_hard_text(body):
    hard = {"role": "user", "content": [{"text": '"role":"assistant" ]} \\ ü\n' * 20000}]}
    return {"tools": [{"properties": {"messages": {}}}], "messages": [hard, *body["messages"]]}


def as_anthropic(body):
    messages = [m | {"content": [{"type": "text", "text": m["content"]}]} for m in body["messages"][1:]]
    messages[-1]["content"][0]["cache_control"] = {"type": "ephemeral"}
    return {"system": "You are an agent.", "messages": messages}


def as_responses(body):
    calls = [
        {"type": "function_call", "arguments": m["content"]} if m["role"] == "assistant" else m
        for m in body["messages"]
    ]
    return {"input": calls}


def with_sorted_keys(body):
    return json.dumps(as_anthropic(body), sort_keys=True).encode()


def after_a_greeting(body):
    return {"messages": [{"role": "assistant", "content": "Hi!"}, *body["messages"][1:]]}


def after_examples(body):
    example = [{"role": "user", "content": "1 + 1"}, {"role": "assistant", "content": "2"}]
    return {"messages": [body["messages"][0], *example * 2, *body["messages"][1:]]}


def very_long(body):
    step = [
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "a\n"},
    ]
    return {"messages": [*step * 3000, *body["messages"][1:]]}


def beyond_the_buffer(body):
    """From the third turn on."""
    for message in body["messages"][5:6]:
        message["content"] = "x" * 5_000_000
    return body


FORMS = [(CHAT, dict), (CHAT, reordered), (CHAT, with_hard_text), (CHAT, beyond_the_buffer)]
FORMS += [("/v1/messages", as_anthropic), ("/v1/messages", with_sorted_keys), ("/v1/responses", as_responses)]
FORMS += [(CHAT, after_a_greeting), (CHAT, after_examples), (CHAT, very_long)]


@pytest.mark.parametrize(("path", "form"), FORMS, ids=[form.__name__ for _, form in FORMS])
def test_a_conversation_stays_on_its_engine(front, path, form):
    # In an order that round robin would not get right by chance.
    first = {number: engine_for(front, form(turn(number, 0)), path) for number in range(8)}
    assert sorted(Counter(first.values()).values()) == [2, 2, 2, 2]
    for step in (1, 2, 3):
        later = {
            number: engine_for(front, form(turn(number, step)), path) for number in (3, 0, 7, 1, 6, 2, 5, 4)
        }
        assert later == first


def test_a_client_that_rewrites_its_history_stays_from_the_second_turn_on(front):
    def ask(number, step):
        body = turn(number, step)
        body["messages"][-1]["content"] += " Remember the rules."
        return engine_for(front, body)

    second = {number: ask(number, 1) for number in range(8)}
    assert len(set(second.values())) == 4
    for step in (2, 3):
        assert {number: ask(number, step) for number in (3, 0, 7, 1, 6, 2, 5, 4)} == second


def test_a_turn_that_is_sent_again_stays(front):
    assert len({engine_for(front, turn(0, step)) for step in (0, 1, 2, 2, 2, 3)}) == 1


def test_a_session_id_keeps_any_request_on_its_engine(front):
    def ask(session, text):
        return engine_for(front, {"prompt": text}, "/v1/completions", x_session_id=f"a, {session}")

    first = {session: ask(session, "a") for session in range(4)}
    assert len(set(first.values())) == 4
    assert {session: ask(session, "b") for session in (2, 2, 0, 3, 1)} == first


def test_requests_that_are_alike_are_spread(front):
    for path, body in ((CHAT, turn(0, 0)), ("/v1/completions", {"prompt": "a"})):
        assert len({engine_for(front, body, path, x_session_id="") for _ in range(4)}) == 4
    for number in range(8):
        engine_for(front, turn(number, 0, "Hello"))
    second = [engine_for(front, turn(number, 1, "Hello")) for number in range(8)]
    assert max(Counter(second).values()) <= 3
    assert [engine_for(front, turn(number, 2, "Hello")) for number in range(8)] == second


def test_one_session_does_not_get_all_the_load(front):
    engine_for(front, turn(0, 0), x_session_id="all")
    with ThreadPoolExecutor(40) as pool:
        for number in range(40):
            pool.submit(send, front, CHAT, turn(0, 1) | {"hold": True}, x_session_id="all")
            eventually(lambda: sum(engine.open for engine in front.engines.values()) > number)  # noqa: B023
        loads = sorted(engine.open for engine in front.engines.values())
        for engine in front.engines.values():
            engine.proceed.set()
    assert 10 < loads[-1] <= 22


def test_conversations_outlast_a_reload(front):
    first = {number: engine_for(front, turn(number, 0)) for number in range(8)}
    # For its first 10 s HAProxy waits for a peer's table, and passes none on.
    eventually(
        lambda: "resync_timeout=<PAST>" in (said := haproxy.command("show peers")) or "<NEVER> task" in said
    )
    front.reload("router")
    assert {number: engine_for(front, turn(number, 1)) for number in (3, 0, 7, 1, 6, 2, 5, 4)} == first


def test_a_stored_response_is_found_even_by_a_router_that_never_saw_it(front):
    made = [send(front, "/v1/responses", {"input": "Hello"}).said for _ in range(4)]
    front.stop("router")
    front.start("router")
    for response in made:
        name, engine = response["id"], response["engine"]
        follow_up = {"input": "x" * 1_000_000, "previous_response_id": name}
        assert engine_for(front, follow_up, "/v1/responses", x_k3prov_engine="9") == engine
        assert engine_for(front, None, f"/v1/responses/{name}") == engine
        assert engine_for(front, b"", f"/v1/responses/{name}/cancel") == engine
    assert len({response["engine"] for response in made}) == 4


def test_a_response_that_no_engine_has_is_asked_of_each_once(front):
    dead, *others = front.engines.values()
    dead.stop()
    for _ in range(2):
        answer = send(front, "/v1/responses", {"previous_response_id": "resp_0"})
        assert (answer.status, "VLLM_ENABLE_RESPONSES_API_STORE" in answer.said["error"]["message"]) == (
            404,
            True,
        )
        eventually(lambda: not haproxy.engines()[0].is_up)
    assert [len(engine.asked) for engine in others] == [2, 2, 2]


def test_a_dead_engine_costs_no_request_and_is_used_again_when_it_is_back(front):
    dead = front.engines[engine_for(front, turn(0, 0))]
    dead.stop()
    moved = engine_for(front, turn(0, 1))
    eventually(lambda: sum(engine.is_up for engine in haproxy.engines()) == 3)
    front.engines[dead.address] = Engine(*dead.server_address)
    eventually(lambda: engine_for(front, turn(1, 0)) == dead.address)
    assert engine_for(front, turn(0, 2)) == moved != dead.address


def test_a_drained_engine_finishes_its_requests_and_gets_no_more(front):
    engine = front.engines[engine_for(front, turn(0, 0))]
    with ThreadPoolExecutor() as pool:
        running = pool.submit(engine_for, front, turn(0, 1) | {"hold": True})
        eventually(lambda: engine.open)
        assert [change(front, leave=[engine.url]) for _ in range(2)] == [True, False]
        assert engine.address not in {engine_for(front, turn(number, 1)) for number in range(8)}
        engine.proceed.set()
        assert running.result() == engine.address
    assert change(front, join=[engine.url])
    assert engine.address in {engine_for(front, turn(number, 0)) for number in range(4)}


def test_a_new_engine_serves_before_the_configuration_has_it(front):
    old = [engine.url for engine in front.engines.values()]
    front.engines["new"] = new = Engine("127.0.0.99", next(iter(front.engines.values())).server_port)
    change(front, leave=old)
    assert [send(front, path).status for path in ("/v1/models", "/readiness", "/liveness")] == [503, 503, 200]
    assert send(front, "/v1/models").said["error"]["message"] == "No engine is serving."
    change(front, join=[new.url])
    assert (engine_for(front, turn(0, 0)), send(front, "/readiness").status) == (new.address, 200)


def test_an_avoided_engine_gets_requests_only_if_there_is_no_other(front):
    address = engine_for(front, turn(0, 0))
    (frozen,) = (engine for engine in haproxy.engines() if address in engine.url)
    haproxy.set_weight(frozen, 0)
    assert address not in {engine_for(front, turn(number, 1)) for number in range(8)}
    change(front, leave=[engine.url for engine in haproxy.engines() if engine != frozen and engine.weight])
    assert (engine_for(front, turn(0, 2)), send(front, "/readiness").status) == (address, 200)


def test_a_stored_response_of_an_engine_that_cannot_be_asked_is_not_called_lost(front):
    made = send(front, "/v1/responses", {"input": "Hello"}).said
    (owner,) = (engine for engine in haproxy.engines() if made["engine"] in engine.url)
    statuses = []
    for weight, drained in ((0, False), (1, True), (1, False)):
        haproxy.set_weight(owner, weight)
        haproxy.set_drained(owner, drained)
        statuses.append(send(front, f"/v1/responses/{made['id']}").status)
    assert statuses == [503, 503, 200]


def test_the_log_names_the_engine_and_not_the_query(front):
    address = engine_for(front, None, "/v1/models?key=s3cr3t")
    eventually(lambda: "GET /v1/models 200" in front.log("router"))
    assert address in front.log("router") and "s3cr3t" not in front.log("router")
    assert "WARNING" not in front.log("router")
    assert "haproxy_backend_active_servers" in send(front, "/router/metrics").text
