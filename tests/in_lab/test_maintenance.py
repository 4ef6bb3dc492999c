"""Draining, spares, a canary, ownership and renaming, on one deployment under load, in order."""

import pytest

from k3prov.common import paths
from tests.in_lab.asking import chat, constant_load, rotation, unit
from tests.in_lab.recovering import eventually, reboot
from tests.in_lab.replicas import ROUTED, endpoint, flags, launches, marks, workers
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow
GROUPS = {"vllm": ["n1", "n2"], "spare": ["n3"]}


@pytest.fixture(scope="module")
def cluster():
    with booted("docker", "podman", "podman", images=("standin", "router")) as running:
        yield running


@pytest.fixture(scope="module")
def deployed(cluster, tmp_path_factory):
    inventory = standin_inventory(cluster, tmp_path_factory.mktemp("prod"), GROUPS, **ROUTED, name="prod")
    k3prov("apply", "-i", inventory, "--message", "the first launch")
    return inventory


@pytest.fixture
def inventory(cluster, deployed):
    with constant_load(endpoint(cluster), seconds=3) as outcomes:
        yield deployed
    assert outcomes and [outcome for outcome in outcomes if outcome] == []


def states(inventory, *arguments, expect=0):
    engines = k3prov_json("status", "-i", inventory, *arguments, expect=expect)["engines"]
    return [engines[name]["state"] for name in sorted(engines)]


def test_a_drained_engine_stays_out_through_an_apply_and_a_reboot(cluster, inventory):
    reason = "fan {{ 7 }} $HOME"
    assert k3prov_json("drain", "-i", inventory, "--limit", "n2", "--reason", reason)["engines"] == [
        "engine-2"
    ]
    status = k3prov_json("status", "-i", inventory)
    assert (status["engines"]["engine-2"]["state"], status["drained"]["n2"]["reason"]) == ("drained", reason)
    assert k3prov_json("drain", "-i", inventory, "--engine", "engine-1", expect=1)["needs_yes"]

    reboot(cluster.host("n2"))
    assert not k3prov_json("apply", "-i", inventory)["changed"]
    assert (unit(cluster, "n2", "vllm", "ActiveState"), workers(cluster)) == ("inactive", 1)
    refused = k3prov_json("apply", "-i", inventory, *flags("--mark-new"), "--yes", expect=1)
    assert refused["last_engines"] == ["engine-1"]
    k3prov("smoke", "-i", inventory)

    k3prov("resume", "-i", inventory)
    assert (states(inventory), workers(cluster)) == (["serving"] * 2, 2)


def test_a_canary_stops_after_one_engine_and_is_rolled_back_or_followed(cluster, inventory):
    canary = ("apply", "-i", inventory, *flags("--mark-new"), "--canary", "1")
    checked = k3prov_json(*canary, "--check")
    assert (checked["changed"], checked["serving"], checked["held"]) == (True, True, ["engine-2"])
    k3prov(*canary, "--yes", "-m", "try the new flag")
    assert marks(cluster) == [["--mark-new"], []]
    first, second = k3prov_json("status", "-i", inventory, *flags("--mark-new"))["engines"].values()
    assert (first["revision"], first["error_rate"], first["drift"]) == (second["revision"] + 1, 0, [])
    assert first["ttft_s"] < 3 and second["drift"] == ["n2"]

    going_back = k3prov_json("rollback", "-i", inventory, "--check")
    assert (going_back["revision"], going_back["changes"]) == (
        second["revision"],
        ["engine-1: without --mark-new"],
    )
    k3prov("rollback", "-i", inventory, "--yes")
    assert marks(cluster) == [[], []]

    k3prov(*canary, "--yes")
    assert k3prov_json("apply", "-i", inventory, *flags("--mark-new"), "--yes")["engines"] == ["engine-2"]
    history = k3prov("history", "-i", inventory).stdout
    assert all(
        text in history for text in ("apply --canary 1", "try the new flag", "with --mark-new", "fan {{")
    )


def test_renamed_hosts_change_nothing_and_roll_back(cluster, inventory, tmp_path):
    renamed = tmp_path / "hosts.yml"
    text = inventory.read_text()
    renamed.write_text(text.replace(" n1:", " first:").replace(" n2:", " second:"))
    before = launches(cluster), launches(cluster, "watchdog")
    assert not k3prov_json("apply", "-i", renamed, *flags("--mark-new"))["changed"]
    assert (states(renamed), (launches(cluster), launches(cluster, "watchdog"))) == (["serving"] * 2, before)
    k3prov("rollback", "-i", renamed, "--yes")
    assert marks(cluster) == [[], []]
    assert not k3prov_json("apply", "-i", inventory)["changed"]


def test_another_inventory_cannot_take_a_host(cluster, inventory, tmp_path):
    before = launches(cluster)
    for name in ("test", None):
        other = standin_inventory(cluster, tmp_path, {"vllm": ["n2"]}, name=name)
        findings = k3prov_json("apply", "-i", other, "--yes", expect=1)["findings"]
        assert [f["id"] for f in findings if f["status"] == "fail"] == ["deployment.owner"]
    for command in ("down", "restart", "status"):
        assert "the deployment prod has n2" in k3prov(command, "-i", other, expect=1).stdout
    assert launches(cluster) == before


def test_a_truncated_state_file_is_named_and_mended(cluster, inventory):
    before = launches(cluster)
    cluster.run("n1", f"truncate -s 40 {paths.DEPLOYMENT_FILE}")
    status = k3prov_json("status", "-i", inventory)
    assert (status["damaged"], status["unfinished"]) == ({"n1": [paths.DEPLOYMENT_FILE]}, [])
    k3prov("apply", "-i", inventory)
    assert (k3prov_json("status", "-i", inventory)["damaged"], launches(cluster)) == ({}, before)


def test_a_spare_replaces_a_dead_host_and_gives_its_place_back(cluster, deployed):
    router, addresses = cluster.host("n1"), [host.address for host in cluster.hosts]
    first, timer = launches(cluster)[0], ("apply", "-i", deployed, "--use-spares")
    assert not k3prov_json(*timer)["changed"]
    wait = "while [ ! -e /var/lib/containers/return ]; do sleep 1; done; systemctl reboot"
    cluster.run(
        "n2",
        "cat > /root/gone.sh; systemd-run sh /root/gone.sh",
        stdin=f"sleep 1; ip link set eth0 down; {wait}",
    )
    eventually(lambda: workers(cluster) == 1, [router])

    with constant_load(endpoint(cluster), seconds=3) as outcomes:
        assert k3prov_json(*timer)["replaced"] == {"n2": "n3"}
        assert (rotation(router), states(deployed)) == (addresses[::2], ["serving"] * 2)
        assert not k3prov_json(*timer)["changed"]
        assert "took the place" in k3prov("rollback", "-i", deployed, "--yes", expect=1).stdout

        (cluster.host("n2").folder / "containers" / "return").touch()
        eventually(lambda: unit(cluster, "n2", "watchdog", "ActiveState") == "active", [router])
        k3prov("resume", "-i", deployed, "--limit", "n2")
        assert unit(cluster, "n2", "vllm", "LoadState") == "not-found"
        k3prov("drain", "-i", deployed, "--limit", "n3")
        assert k3prov_json(*timer)["replaced"] == {}
        assert (rotation(router), launches(cluster)[0]) == (addresses[:2], first)
    assert [outcome for outcome in outcomes if outcome] == []


def test_without_names_a_change_that_cuts_off_a_host_needs_a_yes(cluster, deployed, tmp_path):
    k3prov("down", "-i", deployed)
    (tmp_path / "other").mkdir()
    owner = standin_inventory(cluster, tmp_path, GROUPS, **ROUTED)
    other = standin_inventory(cluster, tmp_path / "other", {"vllm": ["n2"]}, port=8001)
    k3prov("apply", "-i", owner)
    refused = k3prov_json("apply", "-i", other, expect=1)
    assert (refused["needs_yes"], refused["cut_off"]) == (True, ["n1"])
    assert "Paris" in chat(endpoint(cluster))
    k3prov("apply", "-i", other, "--yes")
    assert "n2: deployed for" in k3prov_json("status", "-i", owner, expect=1)["mismatches"][0]
