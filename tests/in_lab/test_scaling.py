"""Adding and removing engines under streaming load, around one that never restarts."""

import pytest

from tests import lab
from tests.in_lab.asking import chat, constant_load, engine, rotation
from tests.in_lab.recovering import eventually, reboot, run_of
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow

KEY = "s3cr3t-search"
HOSTS = ["n1", "n2", "n3"]


@pytest.fixture(scope="module")
def cluster():
    # Without Docker, nothing tracks n1's connections until the redirect does.
    with booted("podman", "docker", "podman", images=("standin", "balancer", "gateway")) as hosts:
        yield hosts


@pytest.fixture(params=[None, KEY], ids=["no gateway", "a gateway"])
def key(request):
    return request.param


@pytest.fixture
def inventory(key, cluster, tmp_path):
    def write(replicas):
        groups = {"vllm": HOSTS[:replicas]} | ({"spare": HOSTS[replicas:]} if HOSTS[replicas:] else {})
        settings = {"replicas": replicas, "group": ["text"], "out": tmp_path / "out"}
        keys = {"api_keys": {"search": key}} if key else {}
        return standin_inventory(cluster, tmp_path, groups, **settings, **keys)

    k3prov("apply", "-i", write(1))
    yield write
    k3prov("down", "-i", write(1))
    left = cluster.run("n1", "nft list tables | grep k3prov; ls /etc/systemd/system | grep k3prov")
    assert left.stdout == ""


def endpoint(cluster):
    return f"http://{cluster.host('n1').address}:8000/v1"


def assert_settled(path):
    status = k3prov_json("status", "-i", path)
    assert (status["drift"]["hosts"], status["unfinished"]) == ({name: [] for name in HOSTS}, [])


def assert_none_lost(outcomes):
    assert (len(outcomes) > 8, [outcome for outcome in outcomes if outcome]) == (True, [])


def test_scaling_restarts_no_engine_that_stays_and_loses_no_request(cluster, inventory, key):
    first = cluster.host("n1")
    launch = run_of(first)
    with constant_load(endpoint(cluster), seconds=4, key=lambda: key) as outcomes:
        for replicas in (2, 3, 1):
            path = inventory(replicas)
            done = k3prov_json("apply", "-i", path, *(["--yes"] if replicas == 1 else []))
            assert done["engines"] == ([] if replicas == 1 else [f"engine-{replicas}"])
            assert rotation(first) == [host.address for host in cluster.hosts[:replicas]]
            assert_settled(path)
            if replicas == 2:
                served = first.run("journalctl -u k3prov-router -o cat -g POST").stdout
                assert all(f"{host.address}:8001" in served for host in cluster.hosts[:2])
                assert not k3prov_json("apply", "-i", path)["changed"]
                assert_each_engine_is_tested_directly(cluster, path)
    assert_none_lost(outcomes)
    assert run_of(first) == launch
    assert "avoided" not in first.run("journalctl -u k3prov-proxy-watchdog").stdout

    with constant_load(endpoint(cluster), seconds=4, key=lambda: key) as outcomes:
        k3prov("rollback", "-i", path)
        assert (run_of(first), len(rotation(first))) == (launch, 3)
        k3prov("restart", "-i", inventory(3), "--engine", "engine-1", "--yes")
    assert_none_lost(outcomes)
    assert run_of(first) not in ("", launch)

    reboot(first)
    eventually(lambda: run_of(first) and len(rotation(first)) == 3, [first])
    eventually(lambda: lab.MODEL_ID in first.run("curl -s localhost:8001/v1/models").stdout, [first])
    assert "Paris" in chat(endpoint(cluster), key)
    assert_settled(inventory(3))


def assert_each_engine_is_tested_directly(cluster, path):
    """The port that the record names for an engine never leads to the router."""
    assert list(k3prov_json("smoke", "-i", path)["engines"]) == ["engine-1", "engine-2"]
    assert {engine(cluster, "n1")["env"]["VLLM_HOST_IP"] for _ in range(6)} == {cluster.host("n1").address}


def test_the_first_scale_out_is_rolled_back_without_a_restart(cluster, inventory, key):
    first = cluster.host("n1")
    launch = run_of(first)
    k3prov("apply", "-i", inventory(2))
    k3prov("rollback", "-i", inventory(2), "--yes")
    assert (run_of(first), run_of(first, "router")) == (launch, "")
    assert "Paris" in chat(endpoint(cluster), key)
    assert_settled(inventory(1))


@pytest.mark.parametrize("key", [None], ids=["no gateway"])
def test_a_sites_firewall_must_admit_the_routers_own_port(cluster, inventory, key):
    def admit(ports):
        rules = f"ct state established accept; iifname lo accept; tcp dport {{ 22, {ports} }} accept;"
        table = (
            f"table inet site {{ chain in {{ type filter hook input priority 0; policy drop; {rules} }}; }}"
        )
        script = f"table inet site\ndelete table inet site\n{table}\n"
        assert cluster.run("n1", "nft -f -", stdin=script).returncode == 0

    admit("8000")
    refused = k3prov("apply", "-i", inventory(2), expect=1)
    assert "would interrupt engine-1" in refused.stdout + refused.stderr
    assert "differ between TCP 8000 and 8002" in k3prov("plan", "-i", inventory(2)).stdout
    admit("8000, 8002")
    assert k3prov_json("apply", "-i", inventory(2))["engines"] == ["engine-2"]
    assert "Paris" in chat(endpoint(cluster))
    cluster.run("n1", "nft delete table inet site")
