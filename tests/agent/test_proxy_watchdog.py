import json
import socket
import threading
from unittest import mock

import pytest

from k3prov.agent import haproxy
from k3prov.agent.proxy_watchdog import proxies, rotation
from k3prov.agent.proxy_watchdog.config import ProxyConfig
from k3prov.agent.proxy_watchdog.usage import Usage

CONFIG = ProxyConfig({}, "podman", True, "m", "/nowhere", 10, None, None)


class World:
    """One engine, HAProxy's list and the clock. The watchdog's threads run at once."""

    def __init__(self, stall=10):
        self.now, self.weight, self.status, self.prompts = 0.0, 1, "UP", 0
        self.tokens, self.busy, self.completion, self.has_metrics = 0, False, 200, True
        self.rotation = rotation.Rotation(
            ProxyConfig(**vars(CONFIG) | {"stall": stall}), lambda: self.now, print
        )

    def request(self, url, *_):
        if url.endswith("/metrics?k3prov=probe"):
            self.tokens += self.busy
            return 200, f"vllm:generation_tokens_total {self.tokens}\n" * self.has_metrics
        self.prompts += 1
        self.tokens += self.completion == 200
        return self.completion, ""

    def seconds_until(self, weight, limit=60):
        began = self.now
        with (
            mock.patch.object(rotation, "try_request", self.request),
            mock.patch.object(threading.Thread, "start", threading.Thread.run),
            mock.patch.object(haproxy, "set_weight", lambda _, value: setattr(self, "weight", value)),
            mock.patch.object(
                haproxy,
                "engines",
                lambda: [haproxy.ListedEngine("engines", "::1:1", self.status, self.weight)],
            ),
        ):
            while self.weight != weight and self.now - began < limit:
                self.rotation.step()
                self.now += 0.5
        return self.now - began if self.weight == weight else None


@pytest.mark.parametrize("answer", [0, 500])
@pytest.mark.parametrize("idle", [20, 21, 22, 23, 24])
def test_an_engine_that_completes_nothing_is_out_within_15_s_and_back_sooner(idle, answer):
    world = World()
    assert world.seconds_until(0, idle) is None
    world.completion = answer
    assert 5 < world.seconds_until(0) < 15
    world.completion = 200
    assert world.seconds_until(1) < 5


@pytest.mark.parametrize(
    "state",
    [
        {"busy": True, "completion": 0},
        {"has_metrics": False, "completion": 0},
        {"completion": 400},
        {"completion": 503},
    ],
    ids=["a long queue", "no statistics", "a refused prompt", "a full queue"],
)
def test_these_are_no_hang(state):
    world = World()
    vars(world).update(state)
    assert world.seconds_until(0) is None


@pytest.mark.parametrize(("stall", "status"), [(0, "UP"), (10, "MAINT"), (10, "DOWN")])
def test_an_engine_that_is_not_watched_gets_no_prompt_and_its_weight_back(stall, status):
    world = World(stall)
    world.status, world.weight = status, 0
    assert (world.seconds_until(1), world.seconds_until(0), world.prompts) == (0.5, None, 0)


def test_only_a_proxy_that_stays_silent_is_restarted():
    restart = mock.Mock()
    health = proxies.ProxyHealth(restart)
    assert not health.is_known
    for outcome in [proxies.ABSENT] * 20 + [proxies.SILENT] * 4 + [proxies.ANSWERS, proxies.SILENT]:
        health.record(outcome)
    assert (restart.call_count, health.is_down) == (0, False)
    for _ in range(4):
        health.record(proxies.SILENT)
    assert (restart.call_count, health.is_down) == (1, True)


def test_a_port_that_accepts_and_never_answers_is_silent(monkeypatch):
    monkeypatch.setattr(proxies, "_TIMEOUT_S", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        address = f"127.0.0.1:{frozen.getsockname()[1]}"
        assert [proxies.ask(f"{scheme}://{address}") for scheme in ("http", "https")] == [proxies.SILENT] * 2
    assert proxies.ask(f"http://{address}") == proxies.ABSENT


NO_COUNTS = '{"format": 1, "since": 1, "cursor": "", "owners": {"a": {"requests": "1"}}}'


@pytest.mark.parametrize(
    ("damage", "requests"), [(None, 2), ("", 1), ('{"format": 1, "owners": []}', 1), (NO_COUNTS, 1)]
)
def test_counts_outlast_a_restart_and_a_damaged_file_starts_them_anew(damage, requests, tmp_path):
    path = tmp_path / "usage.json"
    for cursor in ("first", "second"):
        usage = Usage(path)
        usage.count("::1 POST /v1/x 502 0.1 s owner=a", cursor)
        usage.save()
        saved = json.loads(path.read_text())
        if damage is not None:
            path.write_text(damage)
    assert (saved["cursor"], saved["owners"]) == (
        "second",
        {"a": {"requests": requests, "limited": 0, "errors": requests}},
    )
