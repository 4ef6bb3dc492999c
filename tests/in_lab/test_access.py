"""The gateway and the firewall, with the stand-in engine and the real routers."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import lab
from tests.in_lab.support import booted, standin_inventory
from tests.plan.gateway.certificates import write_certificate
from tests.plan.gateway.outside import ask, chat, is_open, open_ports
from tests.support import k3prov, k3prov_json

KEY = 's3cr3t $host %n "ü" \\ ;'
KEYED = {"api_key": KEY, "gateway_image": lab.GATEWAY_IMAGE, "router_image": lab.ROUTER_IMAGE}
SITE_RULES = "table inet site { chain input { type filter hook input priority 0; tcp dport 9 drop; }; }"


@pytest.fixture(scope="module")
def hosts():
    with booted("docker", "podman", images=("standin", "router", "gateway")) as cluster:
        yield cluster


@pytest.fixture
def cluster(hosts, tmp_path):
    for host in hosts.hosts:
        hosts.run(host, "nft -f -", stdin=f"flush ruleset\n{SITE_RULES}\n")
    yield hosts
    k3prov("down", "-i", standin_inventory(hosts, tmp_path))
    for host in hosts.hosts:
        left = "systemctl list-units -a --no-legend 'k3prov-*'; find /etc/k3prov -type f; nft list tables"
        assert hosts.run(host, left).stdout == "table inet site\n"


def starts(cluster, *services):
    show = "systemctl show --value -p InvocationID " + " ".join(f"k3prov-{name}" for name in services)
    return [cluster.run(host, show).stdout for host in cluster.hosts]


def eventually(holds, seconds=180):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if holds():
                return
        except OSError:
            pass
        time.sleep(0.5)
    assert holds()


def test_the_gateway_is_the_only_way_in(cluster, tmp_path):
    tls = write_certificate(tmp_path, cluster.host("n1").address)
    trust, inventory = (
        tls["tls_certificate"],
        standin_inventory(cluster, tmp_path, replicas=2, **KEYED, **tls),
    )
    endpoint = k3prov_json("apply", "-i", inventory)["endpoint"]
    root = f"https://{cluster.host('n1').address}:8000"
    assert endpoint == f"{root}/v1"
    assert open_ports(cluster, "n1", "n2") == {("n1", 8000)}
    assert [chat(endpoint, key, trust)[0] for key in (KEY, KEY, None, "wrong")] == [200, 200, 401, 401]
    assert [ask(f"{root}/workers", key, trust=trust)[0] for key in (None, KEY)] == [401, 403]
    assert "vllm:" in ask(f"{root}/metrics/n2", KEY, trust=trust)[1]
    assert "haproxy_" in ask(f"{root}/router/metrics", KEY, trust=trust)[1]
    # The router's host reaches the other engine, and not the other way round.
    health = "curl -s -o /dev/null -w %{{http_code}} http://{}:8001/health"
    assert [cluster.run(a, health.format(b)).stdout for a, b in (("n1", "n2"), ("n2", "n1"))] == [
        "200",
        "000",
    ]


@pytest.mark.slow
def test_it_stays_so_through_a_new_certificate_new_routers_a_flush_and_a_reboot(cluster, tmp_path):
    n1, n2 = cluster.hosts
    tls = write_certificate(tmp_path, n1.address)
    settings, trust = KEYED | tls | {"replicas": 2}, tls["tls_certificate"]
    inventory = standin_inventory(cluster, tmp_path, **settings)
    endpoint = k3prov_json("apply", "-i", inventory)["endpoint"]
    before = starts(cluster, "vllm", "router", "gateway", "firewall")
    with ThreadPoolExecutor() as pool:
        old = tmp_path / "old.crt"
        old.write_bytes((tmp_path / "tls.crt").read_bytes())
        write_certificate(tmp_path, n1.address)
        long = pool.submit(chat, endpoint, KEY, old, standin_seconds=100)
        k3prov("apply", "-i", inventory)
        assert chat(endpoint, KEY, trust)[0] == 200
        assert not long.done()
        assert long.result()[0] == 200
    assert starts(cluster, "vllm", "router", "gateway", "firewall") == before

    before = starts(cluster, "vllm", "firewall")
    write_certificate(tmp_path, n2.address)
    inventory = standin_inventory(cluster, tmp_path, {"vllm": ["n1", "n2"], "router": ["n2"]}, **settings)
    endpoint = k3prov_json("apply", "-i", inventory, "--yes")["endpoint"]
    assert starts(cluster, "vllm", "firewall") == before
    assert open_ports(cluster, "n1", "n2") == {("n2", 8000)}
    assert ask(endpoint.replace("/v1", "/metrics/n1"), KEY, trust=trust)[0] == 200
    assert cluster.run(n1, "curl -s http://n2:8001/health").returncode == 7

    cluster.run(n2, "systemctl kill -s KILL k3prov-firewall")
    assert not is_open(n2.address, 8001)
    cluster.run(n2, "nft flush ruleset")
    eventually(lambda: not is_open(n2.address, 8001), 10)

    boot = "systemctl show --value -p InvocationID k3prov-vllm"
    first = cluster.run(n2, boot).stdout
    cluster.run(n2, "nft flush ruleset; systemctl reboot")
    eventually(lambda: cluster.run(n2, boot).stdout.strip() not in ("", first.strip()))
    eventually(lambda: ask(endpoint.replace("/v1", "/metrics/n2"), KEY, trust=trust)[0] == 200)
    eventually(lambda: chat(endpoint, KEY, trust)[0] == 200)
    assert open_ports(cluster, "n1", "n2") == {("n2", 8000)}
    cluster.run(n2, "nft -f -", stdin=f"{SITE_RULES}\n")


@pytest.mark.slow
@pytest.mark.parametrize("verbatim", [False, True])
def test_the_router_of_prefill_and_decode_is_no_way_round(verbatim, cluster, tmp_path):
    groups = {"prefill": ["n1"], "decode": ["n2"]}
    inventory = standin_inventory(cluster, tmp_path, groups, verbatim=verbatim, **KEYED)
    endpoint = k3prov_json("apply", "-i", inventory)["endpoint"]
    assert open_ports(cluster, "n1", "n2") == {("n1", 8000)}
    assert [chat(endpoint, key)[0] for key in (KEY, None, "wrong")] == [200, 401, 401]


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
def test_a_key_comes_and_goes(replicas, cluster, tmp_path):
    for key in (None, KEY, None):
        inventory = standin_inventory(cluster, tmp_path, replicas=replicas, **KEYED | {"api_key": key})
        endpoint = k3prov_json("apply", "-i", inventory, "--yes")["endpoint"]
        assert (chat(endpoint, None)[0], chat(endpoint, KEY)[0]) == (401 if key else 200, 200)
        assert (open_ports(cluster, "n1", "n2") == {("n1", 8000)}) == bool(key or replicas == 1)
        services = json.loads(cluster.run("n1", "cat /etc/k3prov/deployment.json").stdout)["services"]
        assert ("gateway" in services) == bool(key)
        assert bool(cluster.run("n1", "ls /etc/k3prov/private").stdout) == bool(key)
