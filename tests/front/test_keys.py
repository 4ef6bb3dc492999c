"""Named keys, in real nginx."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from k3prov.agent.proxy_watchdog.usage import Usage
from k3prov.common import paths
from k3prov.facts.key_usage import RequestCounts, read_key_usage
from k3prov.facts.recording import Recording
from k3prov.inventory.secrets import INTERNAL_KEY
from tests.front.engines import CHAT, eventually, front_of, send, turn

pytestmark = pytest.mark.lab

SHARED = 's3cr3t $host "x" \\ ;'
KEYS = {
    "default": "s3cr3t-a",
    "Search.Team@x": {"key": "s3cr3t $b ü", "max_concurrent": 2},
    "batch": {"key": "s3cr3t-c", "requests_per_minute": 3},
    "slow": {"key": "s3cr3t-d", "requests_per_minute": 1},
    "prometheus": {"key": "s3cr3t-e", "metrics_only": True},
}


@pytest.fixture
def front(tmp_path):
    with front_of(tmp_path, 1, api_keys=KEYS, api_key=SHARED) as running:
        (running.engine,) = running.engines.values()
        yield running


def ask(front, key, path=CHAT, source="127.0.0.1", **more):
    body = turn(0, 0) | more if path == CHAT else None
    return send(front, path, body, source=source, Authorization=f"Bearer {key}".encode())


def test_every_key_works_in_both_headers_and_engines_see_only_their_own(front):
    for key in (SHARED, "s3cr3t-a", "s3cr3t $b ü"):
        assert ask(front, key).status == 200
        assert send(front, "/v1/messages", turn(0, 0), x_api_key=key.encode()).status == 200
    seen = {
        (asked["headers"]["Authorization"], asked["headers"]["x-api-key"]) for asked in front.engine.asked
    }
    assert seen == {(f"Bearer {SHARED}", None)}
    assert {ask(front, key).status for key in ("", "none", "S3CR3T-A", "s3cr3t-", "default")} == {401}
    assert {send(front, path).status for path in ("/liveness", "/gateway/metrics", "/router/metrics")} == {
        401
    }


def test_without_a_shared_key_no_key_goes_on(tmp_path):
    with front_of(tmp_path, 1, api_keys=KEYS) as front:
        assert [ask(front, key).status for key in ("s3cr3t-a", SHARED, "")] == [200, 401, 401]
        assert [asked["headers"]["Authorization"] for e in front.engines.values() for asked in e.asked] == [
            None
        ]


def test_k3provs_own_key_works_only_from_the_deployments_hosts(front):
    key = front.secrets[INTERNAL_KEY]
    assert [ask(front, key, source=source).status for source in ("127.0.0.11", "127.0.0.2")] == [200, 401]
    assert ask(front, "s3cr3t-a", source="127.0.0.2").status == 200


def test_a_metrics_key_opens_nothing_else(front):
    allowed = ["/metrics/127.0.0.11", "/router/metrics", "/gateway/metrics", "/readiness", "/metrics"]
    refused = [CHAT, "/v1/models", "/invocations", "/metrics/../v1/models", "/healthx"]
    statuses = {path: ask(front, "s3cr3t-e", path).status for path in allowed + refused}
    assert statuses == dict.fromkeys(allowed, 200) | dict.fromkeys(refused, 403)


def test_a_rate_is_each_owners_own(front):
    answers = [ask(front, "s3cr3t-c") for _ in range(4)]
    assert [answer.status for answer in answers] == [200, 200, 200, 429]
    error = answers[-1].said["error"]
    assert (error["type"], error["code"]) == ("rate_limit_error", "rate_limit_exceeded")
    assert (error["message"], answers[-1].headers["Retry-After"]) == (
        "The key of batch is at its requests_per_minute.",
        "20",
    )
    assert [ask(front, key).status for key in ("s3cr3t-d", "s3cr3t-d", "s3cr3t-a", SHARED)] == [
        200,
        429,
        200,
        200,
    ]


def test_open_requests_are_limited_and_outlast_a_new_key(front):
    with ThreadPoolExecutor() as pool:
        held = [pool.submit(ask, front, "s3cr3t $b ü", hold=True) for _ in range(2)]
        eventually(lambda: front.engine.open == 2)
        assert "max_concurrent" in ask(front, "s3cr3t $b ü").said["error"]["message"]
        front.configure(api_keys={"Search.Team@x": {"key": "new", "max_concurrent": 2}}, api_key=SHARED)
        front.reload("gateway")
        assert [ask(front, key).status for key in ("s3cr3t $b ü", "s3cr3t-a", "new", SHARED)] == [
            401,
            401,
            429,
            200,
        ]
        front.engine.proceed.set()
        assert [request.result().status for request in held] == [200, 200]
    eventually(lambda: ask(front, "new").status == 200)


def test_the_gateway_starts_without_the_files_of_the_named_keys(front):
    for file in front.folder.glob("named-keys.*"):
        file.unlink()
    front.reload("gateway")
    assert [ask(front, key).status for key in (SHARED, "s3cr3t-a")] == [200, 401]


def test_the_log_names_the_owner_and_is_counted(front, tmp_path):
    for key in ("s3cr3t-a", "s3cr3t-d", "s3cr3t-d", SHARED, "s3cr3t-wrong"):
        ask(front, key, "/v1/models?key=s3cr3t")
    ask(front, "s3cr3t-wrong", "/x%20200%200.1%20s%20owner=batch%0A")
    eventually(lambda: front.log("gateway").count("GET") == 6)
    assert "s3cr3t" not in front.log("gateway") + front.log("router")
    usage = Usage(tmp_path / "usage.json")
    for line in front.log("gateway").splitlines():
        usage.count(line, "cursor")
    usage.save()
    assert read_key_usage(Recording({paths.KEY_USAGE: (tmp_path / "usage.json").read_text()}, {})).owners == {
        "default": RequestCounts(1),
        "slow": RequestCounts(2, limited=1),
        "k3prov_api_key": RequestCounts(1),
    }
