"""This checkout takes over hosts that an earlier release deployed.

K3PROV_UPGRADE_FROM names another commit or tag to start from.
"""

import os

import pytest

from tests.in_lab.asking import chat, unit
from tests.in_lab.recovering import reaches, run_of, signal
from tests.in_lab.releases import release
from tests.in_lab.replicas import ROUTED, assert_settled, checksums, endpoint, flags, marks, workers
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow
EARLIER = os.environ.get("K3PROV_UPGRADE_FROM", "298ddbe")
KEY = "s3cr3t-key"
HEADS = ("n1", "n3")
# Two engines of two hosts each, behind the router and the gateway.
SERVICES = {
    "n1": ("vllm", "router", "gateway", "firewall"),
    "n2": ("vllm",),
    "n3": ("vllm", "firewall"),
    "n4": ("vllm",),
}


@pytest.fixture
def cluster():
    with booted("docker", "podman", "podman", "podman", images=("standin", "router", "gateway")) as hosts:
        yield hosts


def invocations(cluster):
    found = {
        (host, service): run_of(cluster.host(host), service)
        for host, services in SERVICES.items()
        for service in services
    }
    assert all(found.values()), found
    return found


def restarted_since(before, cluster):
    return {key for key, invocation in invocations(cluster).items() if invocation != before[key]}


def assert_serving(cluster):
    assert_settled(cluster)
    reaches("serving", cluster.hosts, restarts=0)
    assert [unit(cluster, host, "watchdog", "NRestarts") for host in SERVICES] == ["0"] * 4
    assert "Paris" in chat(endpoint(cluster), KEY)


def test_an_apply_restarts_only_the_router_and_a_rollback_restores_the_earlier_one(cluster, tmp_path):
    inventory = standin_inventory(cluster, tmp_path, api_key=KEY, watchdog_interval=2, **ROUTED)
    release(EARLIER, tmp_path / "earlier")("apply", "-i", inventory)
    original, before = checksums(cluster), invocations(cluster)

    assert k3prov_json("apply", "-i", inventory, "--yes")["interrupts"] == ["router on n1"]
    assert_serving(cluster)
    assert workers(cluster) == 2
    drift = k3prov_json("status", "-i", inventory)["drift"]
    assert drift == {"hosts": {host: [] for host in SERVICES}, "unknown": None, "drop_ins": {}}
    assert not k3prov_json("apply", "-i", inventory)["changed"]
    assert restarted_since(before, cluster) == {("n1", "router")}

    k3prov("rollback", "-i", inventory, "--yes")
    assert checksums(cluster) == original
    assert_serving(cluster)
    assert restarted_since(before, cluster) == {("n1", "router")}

    # With a change of the engines too, each restarts once, behind the earlier router.
    changed = ("-i", inventory, *flags("--mark-new"))
    assert k3prov_json("apply", *changed, "--yes")["engines"] == ["engine-1", "engine-2"]
    assert (marks(cluster, HEADS, KEY), workers(cluster)) == ([["--mark-new"]] * 2, 2)
    assert k3prov_json("rollback", "-i", inventory, "--yes")["engines"] == ["engine-1", "engine-2"]
    assert checksums(cluster) == original

    # This checkout's watchdog recovers an engine that was started with the earlier release's units.
    k3prov("apply", "-i", inventory, "--yes")
    before = invocations(cluster)
    signal(cluster.host("n4"), "KILL")
    reaches("serving", [cluster.host("n3")], restarts=1)
    assert restarted_since(before, cluster) == {("n3", "vllm"), ("n4", "vllm")}


def test_the_first_release_moves_to_the_new_front_with_one_rolling_restart(cluster, tmp_path):
    inventory = standin_inventory(cluster, tmp_path, api_key=KEY, watchdog_interval=2, **ROUTED)
    release("0851f87", tmp_path / "first")("apply", "-i", inventory)
    before = invocations(cluster)
    assert k3prov_json("apply", "-i", inventory, "--yes")["engines"] == ["engine-1", "engine-2"]
    starts = [
        host.run("journalctl -u k3prov-vllm -o cat | grep -c '^Started'").stdout for host in cluster.hosts
    ]
    assert (starts, ("n1", "firewall") in restarted_since(before, cluster)) == (["2\n"] * 4, False)
    assert_serving(cluster)
    assert workers(cluster) == 2
    assert not k3prov_json("apply", "-i", inventory)["changed"]
