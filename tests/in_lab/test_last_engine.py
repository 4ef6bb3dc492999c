"""No command takes away the last engine that the router sends requests to."""

from contextlib import contextmanager

import pytest

from k3prov.common import paths
from tests import lab
from tests.in_lab.asking import constant_load, rotation, unit
from tests.in_lab.interrupting import on_a_terminal, stopped_at
from tests.in_lab.recovering import BRISK, eventually, note, signal
from tests.in_lab.replicas import REPLICAS, ROUTED, endpoint, flags, launches, marks, workers
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow
KEY = "sk-last-engine"


@contextmanager
def losing_nothing(cluster, key=None):
    with constant_load(endpoint(cluster), seconds=3, key=lambda: key) as outcomes:
        yield
    assert len(outcomes) > 4
    assert [outcome for outcome in outcomes if outcome] == []


def test_an_engine_that_a_killed_apply_left_off_the_list_is_put_back_before_the_other_stops(tmp_path):
    with booted("docker", "podman", images=("standin", "router", "gateway")) as cluster:
        inventory = standin_inventory(cluster, tmp_path, REPLICAS, **ROUTED, api_key=KEY)
        k3prov("apply", "-i", inventory)
        with losing_nothing(cluster, KEY):
            with stopped_at("Wait for running requests", inventory, *flags("--mark-new")):
                assert workers(cluster) == 1
            status = k3prov_json("status", "-i", inventory, expect=1)
            assert [engine["state"] for engine in status["engines"].values()] == ["unlisted", "serving"]

            first = launches(cluster)[0]
            restarted = k3prov("restart", "-i", inventory, "--engine", "engine-2", "--yes")
            assert "did not list" in restarted.stderr
            assert (workers(cluster), launches(cluster)[0]) == (2, first)

            k3prov("apply", "-i", inventory)
            declined = on_a_terminal("n", "down", "-i", inventory, "--engine", "engine-1")
            assert (declined.returncode, launches(cluster)[0]) == (1, first)
            assert "This would stop engine-1" in declined.stderr
            assert on_a_terminal("y", "down", "-i", inventory, "--engine", "engine-1").returncode == 0
            assert unit(cluster, "n1", "vllm", "LoadState") == "not-found"
            assert KEY in cluster.run("n1", f"cat {paths.SECRETS}").stdout
            services = k3prov_json("status", "-i", inventory, expect=1)["services"]
            assert {row["state"] for row in services if row["service"] == "gateway"} == {"serving"}

            refused = k3prov_json("restart", "-i", inventory, "--engine", "engine-2", "--yes", expect=1)
            assert refused["last_engines"] == ["engine-2"]
        results = [entry["result"] for entry in k3prov_json("history", "-i", inventory)["entries"]]
        assert results == ["done", "interrupted", "done", "done", "done"]


def test_a_change_just_after_the_watchdog_has_restarted_an_engine_loses_no_request(tmp_path):
    with booted(*["podman"] * 4, images=("standin", "router")) as cluster:
        settings = ROUTED | BRISK | {"extra_env": {"STANDIN_LOAD_S": "12"}}
        inventory = standin_inventory(cluster, tmp_path, **settings)
        k3prov("apply", "-i", inventory)
        router, head = cluster.host("n1"), cluster.host("n3")

        def kill_the_follower():
            restarts = note(head)["restarts"]
            signal(cluster.host("n4"), "KILL")
            eventually(lambda: len(rotation(router)) == 1, [head])
            eventually(lambda: note(head)["restarts"] > restarts, [head])

        kill_the_follower()
        with losing_nothing(cluster):
            k3prov("restart", "-i", inventory, "--engine", "engine-1", "--yes")
        kill_the_follower()
        with losing_nothing(cluster):
            k3prov("apply", "-i", inventory, *flags("--mark-new"), "--yes")
        assert marks(cluster, ["n1", "n3"]) == [["--mark-new"]] * 2
        assert lab.MODEL_ID in k3prov("status", "-i", inventory, *flags("--mark-new")).stdout
