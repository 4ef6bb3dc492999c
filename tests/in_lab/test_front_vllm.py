"""Two real vLLM replicas behind a gateway with named keys, as clients and a real Prometheus see them."""

import json
import subprocess
import time
from urllib.parse import urlencode

import openai
import pytest

from tests import lab
from tests.in_lab.asking import fetch, rotation
from tests.in_lab.conversations import replay
from tests.in_lab.real_vllm import ONE_PROCESS, vllm_inventory
from tests.in_lab.recovering import eventually
from tests.in_lab.support import booted
from tests.lab import programs
from tests.lab.front import free_ports
from tests.support import k3prov_json

pytestmark = pytest.mark.slow

KEY, METRICS_KEY = "s3cr3t-team", "s3cr3t-metrics"
KEYS = {"team": KEY, "prometheus": {"key": METRICS_KEY, "metrics_only": True}}
SHORT = {"model": lab.MODEL_ID, "max_output_tokens": 16}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replicas")
    with booted("docker", "podman", images=("vllm", "balancer", "gateway")) as cluster:
        settings = {"extra_env": ONE_PROCESS | {"VLLM_ENABLE_RESPONSES_API_STORE": 1}, "out": folder / "out"}
        logged = {host.name: ["--enable-log-requests"] for host in cluster.hosts}
        inventory = vllm_inventory(cluster, folder, arguments=logged, replicas=2, api_keys=KEYS, **settings)
        yield cluster, inventory, k3prov_json("apply", "-i", inventory, timeout=1500)["endpoint"]


@pytest.fixture(scope="module")
def prometheus(served):
    """Runs with the files of apply as they are, and answers queries."""
    programs.install("prometheus")
    folder, (port,) = served[1].parent / "out/prometheus", free_ports(1)
    (folder / "api-key").write_text(METRICS_KEY)
    argv = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen(argv, cwd=folder, stderr=subprocess.DEVNULL) as process:
        yield lambda query: fetch(f"http://127.0.0.1:{port}/api/v1/query?{urlencode({'query': query})}")[
            "data"
        ]["result"]
        process.terminate()


def test_the_sdks_chat_and_responses_work(served, prometheus):
    client = openai.OpenAI(base_url=served[2], api_key=KEY, max_retries=0)
    question = [{"role": "user", "content": "What is the capital of France?"}]
    reply = client.chat.completions.create(
        model=lab.MODEL_ID, messages=question, max_tokens=16, temperature=0
    )
    assert "Paris" in reply.choices[0].message.content
    for first in [client.responses.create(input="My name is Ada.", **SHORT) for _ in range(3)]:
        second = client.responses.create(input="And?", previous_response_id=first.id, **SHORT)
        assert second.usage.input_tokens > first.usage.total_tokens
        events = list(
            client.responses.create(input="And?", previous_response_id=second.id, stream=True, **SHORT)
        )
        assert events[-1].response.usage.input_tokens > second.usage.total_tokens
        assert client.responses.retrieve(first.id).output_text == first.output_text
    with pytest.raises(openai.NotFoundError, match="No engine has that response"):
        client.responses.create(input="And?", previous_response_id="resp_0", **SHORT)
    with pytest.raises(openai.PermissionDeniedError):
        client.with_options(api_key=METRICS_KEY).models.list()
    message = fetch(
        f"{served[2]}/messages", {"model": lab.MODEL_ID, "messages": question, "max_tokens": 8}, KEY
    )
    assert message["content"][0]["text"]


def test_conversations_stay_on_their_engines_and_hit_the_cache(served, prometheus):
    cluster, inventory, endpoint = served
    found = replay(cluster, endpoint, KEY, "test")
    print(found)
    assert (found.stayed >= 0.9, found.busiest <= 0.65, found.hits > found.queries / 2) == (True, True, True)
    engines = k3prov_json("status", "-i", inventory)["engines"].values()
    assert all(engine["prefix_cache_hit_rate"] > 0.5 for engine in engines)
    smoke = k3prov_json("smoke", "-i", inventory, "--group", "prefix_cache")
    assert smoke["groups"]["prefix_cache"]["status"] == "pass"


def test_every_query_of_the_dashboard_returns_data(served, prometheus):
    assert {series["value"][1] for series in prometheus("up")} == {"1"}
    dashboard = json.loads((served[1].parent / "out/prometheus/dashboard.json").read_text())
    (name,) = {series["metric"]["k3prov_deployment"] for series in prometheus("up")}
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for query in queries:
        found = prometheus(query.replace("$deployment", name).replace("$__rate_interval", "15m"))
        assert found and "NaN" not in [series["value"][1] for series in found], query
    assert len(queries) > 10
    assert prometheus('http_requests_total{k3prov_service="vllm", status="2xx"}')
    assert prometheus("ALERTS") == []


def test_an_engine_whose_core_is_frozen_leaves_the_rotation(served):
    front, frozen = served[0].hosts
    assert frozen.run("pkill -STOP -f '^VLLM::EngineCore'").returncode == 0
    began = time.monotonic()
    eventually(lambda: rotation(front) == [front.address], [frozen], 60)
    left = time.monotonic()
    assert frozen.run("curl -sf localhost:8001/health").returncode == 0
    frozen.run("pkill -CONT -f '^VLLM::EngineCore'")
    eventually(lambda: len(rotation(front)) == 2, [frozen], 60)
    print(f"out after {left - began:.1f} s, and back after {time.monotonic() - left:.1f} s")
