"""Changing what serves: two replicas of the stand-in behind the real router."""

import json

import pytest

from tests.in_lab.asking import chat, unit
from tests.in_lab.interrupting import stopped_at
from tests.in_lab.replicas import REPLICAS, ROUTED, endpoint, flags, launches, marks, workers
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    with booted("docker", "podman", images=("standin", "router")) as hosts:
        yield hosts


@pytest.fixture
def inventory(cluster, tmp_path):
    """Each test starts from whatever the last one left, as an operator would."""
    path = standin_inventory(cluster, tmp_path, REPLICAS, **ROUTED)
    k3prov("apply", "-i", path, "--yes")
    return path


def test_a_preview_and_a_refused_flag_stop_nothing(cluster, inventory):
    before = launches(cluster)
    preview = k3prov("apply", "-i", inventory, *flags("--mark-new"), "--check", "--diff").stdout
    assert "+    --mark-new" in preview
    assert "One at a time, each drained first: engine-1, engine-2. engine-1 must pass smoke first." in preview
    assert (
        "--no-such-flag"
        in k3prov("apply", "-i", inventory, *flags("--no-such-flag"), "--yes", expect=1).stdout
    )
    assert launches(cluster) == before


def test_a_change_that_fails_smoke_says_what_was_rolled_back(inventory):
    noisy = k3prov("apply", "-i", inventory, *flags("--standin-fail", "noise"), "--yes", expect=1).stdout
    assert "engine-1 started, but did not pass smoke" in noisy
    assert "Rolled back: the last good launch serves again on engine-1.\nNot touched: engine-2." in noisy
    assert not k3prov_json("apply", "-i", inventory)["changed"]


def test_a_failed_launch_can_be_left_for_study_and_one_engine_restarted(cluster, inventory):
    before = launches(cluster)
    left = k3prov_json("apply", "-i", inventory, *flags("--standin-exit"), "--yes", "--no-rollback", expect=1)
    assert (left["rolled_back"], unit(cluster, "n1", "vllm", "ActiveState")) == (False, "failed")
    assert "Paris" in chat(endpoint(cluster))
    assert k3prov_json("rollback", "-i", inventory)["engines"] == ["engine-1"]
    after = launches(cluster)
    assert (after[1], workers(cluster)) == (before[1], 2)
    k3prov("restart", "-i", inventory, "--engine", "engine-2", "--yes")
    assert [old == new for old, new in zip(after, launches(cluster), strict=True)] == [True, False]


def test_two_applies_cannot_interleave(cluster, inventory):
    before = launches(cluster)
    with stopped_at("Mark the hosts as changing", inventory, *flags("--mark-first")):
        second = k3prov_json("apply", "-i", inventory, *flags("--mark-second"), "--yes", expect=1)
        assert "is changing these hosts" in second["error"]
        assert launches(cluster) == before


STAGES = [
    "Lock the other hosts",
    "Wait for running requests to finish",
    "Start the engines",
    "Wait for the engines to answer",
    "Add the engines to the routers",
    "Unlock the hosts",
]


@pytest.mark.parametrize("task", STAGES)
def test_an_apply_that_is_killed_is_finished_by_the_next(task, cluster, tmp_path):
    inventory, mark = standin_inventory(cluster, tmp_path, REPLICAS, **ROUTED), f"--mark-{STAGES.index(task)}"
    if not unit(cluster, "n1", "router", "InvocationID"):
        k3prov("apply", "-i", inventory)
    with stopped_at(task, inventory, *flags(mark)):
        pass
    assert "Paris" in chat(endpoint(cluster))
    k3prov("apply", "-i", inventory, *flags(mark), "--yes")
    assert (marks(cluster), workers(cluster)) == ([[mark]] * 2, 2)
    for host in ("n1", "n2"):
        assert not json.loads(cluster.run(host, "cat /var/lib/k3prov/launches.json").stdout)["unsettled"]
        assert unit(cluster, host, "watchdog", "ActiveState") == "active"
