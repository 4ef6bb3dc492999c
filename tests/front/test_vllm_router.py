"""Real vllm-router behind real HAProxy: under P/D, and with k3prov_router_args."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from k3prov.agent import haproxy
from k3prov.agent.routers import change_engines
from tests.front.engines import CHAT, engine_for, eventually, front_of, send, turn

pytestmark = pytest.mark.lab

POOLS = {"prefill": ["127.0.0.11", "127.0.0.12"], "decode": ["::1", "127.0.0.14"]}
KEY = "s3cr3t"
AUTH = {"Authorization": f"Bearer {KEY}"}
TOOLS = {
    "tools": [{"type": "function", "function": {"name": "f", "strict": True, "parameters": {"b": 1, "a": 2}}}]
}


@pytest.fixture(scope="module")
def pd(tmp_path_factory):
    with front_of(tmp_path_factory.mktemp("pd"), POOLS, api_key=KEY) as front:
        yield front


def pair_for(front, body, path=CHAT):
    response = send(front, path, body, **AUTH)
    assert response.status == 200, response.text
    return response.said["prefill"], response.said["engine"]


def change(front, leave=(), join=(), seconds=0):
    port = front.services["router"].http_port
    return change_engines("127.0.0.1", port, list(leave), list(join), "disaggregated", seconds)


@pytest.mark.parametrize("path", [CHAT, "/v1/responses", "/v1/messages"])
def test_decode_gets_the_body_with_only_the_handover_added(pd, path):
    body = turn(0, 1) | TOOLS
    body["messages"] += [
        {"role": "system", "content": "", **TOOLS},
        {"role": "tool", "name": "f", "content": "1"},
    ]
    asked = pd.engines[pair_for(pd, body, path)[1]].asked[-1]
    got = json.loads(asked["body"])
    assert got.pop("kv_transfer_params")
    assert (asked["path"], json.dumps(got)) == (path, json.dumps(body))
    assert asked["headers"]["Authorization"] == AUTH["Authorization"]


def test_a_conversation_keeps_its_pair_and_like_requests_are_spread(pd):
    first = {number: pair_for(pd, turn(number, 0)) for number in range(10, 26)}
    for step in (1, 2):
        assert {number: pair_for(pd, turn(number, step)) for number in reversed(first)} == first
    for path, body in ((CHAT, turn(0, 0)), ("/v1/completions", {"prompt": "a"})):
        assert {address for _ in range(40) for address in pair_for(pd, body, path)} == set(pd.engines)


def test_what_cannot_be_carried_gets_a_clear_error(pd):
    stored = [("/v1/responses", {"previous_response_id": "resp_1"}), ("/v1/responses", {"background": True})]
    for path, body in (*stored, ("/v1/responses/resp_1", None)):
        answer = send(pd, path, body, **AUTH)
        assert (answer.status, "cannot keep responses" in answer.said["error"]["message"]) == (400, True)
    answer = send(pd, "/v1/embeddings", {"input": "a"}, **AUTH)
    assert (answer.status, CHAT in answer.said["error"]["message"]) == (404, True)
    assert pair_for(
        pd, {"input": "a", "previous_response_id": None, "tools": [{"background": True}]}, "/v1/responses"
    )
    assert [send(pd, *request, **AUTH).status for request in (("/v1/models",), ("/tokenize", {}))] == [
        200,
        200,
    ]


@pytest.mark.parametrize("address", ["127.0.0.11", "::1"], ids=["prefill", "decode"])
def test_an_engine_leaves_and_comes_back(pd, address):
    def used():
        return {each for _ in range(40) for each in pair_for(pd, turn(0, 0))}

    change(pd, leave=[pd.engines[address].url])
    assert used() == set(pd.engines) - {address}
    change(pd, join=[pd.engines[address].url])
    assert used() == set(pd.engines)


def test_a_frozen_engine_is_avoided_unless_all_of_its_pool_are(pd):
    def healthy():
        port = pd.services["router"].http_port
        workers = send(type("Router", (), {"port": port}), "/workers").said["workers"]
        return sorted(worker["url"] for worker in workers if worker["is_healthy"])

    engines = haproxy.engines()
    haproxy.set_weight(engines[0], 0)
    eventually(lambda: healthy() == sorted(engine.url for engine in engines[1:]))
    haproxy.set_weight(engines[1], 0)
    eventually(lambda: len(healthy()) == 4)
    for engine in engines:
        haproxy.set_weight(engine, 1)


def test_decode_leaves_only_once_the_requests_that_are_in_prefill_have_reached_it(pd):
    prefill, decode = (pd.engines[address] for address in pair_for(pd, turn(99, 0)))
    with ThreadPoolExecutor() as pool:
        request = pool.submit(pair_for, pd, turn(99, 1) | {"hold": "prefill"})
        eventually(lambda: prefill.open)
        leaving = pool.submit(change, pd, leave=[decode.url], seconds=30)
        with pytest.raises(TimeoutError):
            leaving.result(3)
        prefill.proceed.set()
        assert (request.result()[1], leaving.result(10)) == (decode.address, True)
    change(pd, join=[decode.url])


def test_the_users_policy_applies_and_tools_go_around_it(tmp_path):
    with front_of(tmp_path, 2, router_args=["--policy", "round_robin"], api_key=KEY) as front:
        assert len({engine_for(front, turn(0, number), **AUTH) for number in range(2)}) == 2
        (address,) = {engine_for(front, turn(1, number) | TOOLS, **AUTH) for number in range(4)}
        assert json.loads(front.engines[address].asked[-1]["body"]) == turn(1, 3) | TOOLS
        asked = front.engines[engine_for(front, turn(2, 0), "/v1/messages", **AUTH)].asked[-1]
        assert asked["headers"]["Authorization"] == AUTH["Authorization"]

        port, url = front.services["router"].http_port, front.engines[address].url
        change_engines("127.0.0.1", port, [url], [], "both", 0)
        assert address not in {engine_for(front, turn(1, 5) | more, **AUTH) for more in ({}, {}, TOOLS)}
        change_engines("127.0.0.1", port, [], [url], "both", 0)
        eventually(lambda: engine_for(front, turn(0, 0), **AUTH) == address)
