import json
from dataclasses import replace
from functools import partial

import pytest
import yaml

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.facts import manifest
from k3prov.facts.recording import ReadError
from k3prov.facts.state import parse_state
from k3prov.ops.deploy.phases import phases
from k3prov.ops.deploy.rollout import plan_rollout
from k3prov.ops.deploy.teardown import tear_down
from tests import support
from tests.ops.deploy import support as deploying
from tests.ops.deploy.support import set_units
from tests.shared import ROOT
from tests.support import machines

# These tests list every step. The watchdog's have a test of their own.
cluster_of = partial(support.cluster_of, watchdog=False)
deploy = partial(deploying.deploy, watchdog=False)


def stops(rollout):
    return {host: diffs.stop for host, diffs in rollout.diffs.items() if diffs.stop}


def starts(rollout):
    return {host: diffs.start for host, diffs in rollout.diffs.items() if diffs.start}


def test_a_first_apply_writes_and_starts_everything_and_interrupts_nothing():
    rollout = plan_rollout(cluster_of(machines("gb300", 2)))
    assert starts(rollout) == {"n1": ("vllm",), "n2": ("vllm",)}
    written = [paths.EVICT_PROGRAM, paths.unit_file("vllm"), paths.DEPLOYMENT_FILE]
    assert list(rollout.diffs["n2"].write) == written
    assert (stops(rollout), rollout.interrupts) == ({}, ())


def test_a_second_apply_has_nothing_to_do():
    assert not plan_rollout(cluster_of(deploy(machines("gb300", 4), replicas=2), replicas=2)).changes


def test_one_ranks_change_restarts_its_whole_engine_and_no_other():
    hosts = deploy(machines("gb300", 4), replicas=2)
    hosts["n4"].files[paths.unit_file("vllm")] += "[Service]\nNice=5\n"
    rollout = plan_rollout(cluster_of(hosts, replicas=2))
    assert stops(rollout) == starts(rollout) == {"n3": ("vllm",), "n4": ("vllm",)}
    assert rollout.interrupts == ("engine-2",)


def test_an_engine_that_lost_a_rank_restarts_without_consent():
    hosts = deploy(machines("gb300", 2))
    set_units(hosts["n2"], vllm="failed")
    rollout = plan_rollout(cluster_of(hosts))
    assert (list(starts(rollout)), rollout.interrupts) == (["n1", "n2"], ())


def test_an_engine_that_is_still_loading_is_waited_for_or_replaced_without_consent():
    hosts = deploy(machines("gb300", 2))
    hosts["n1"].answers(manifest.LISTENERS, "")
    assert not plan_rollout(cluster_of(hosts)).changes
    changed = plan_rollout(cluster_of(hosts, max_model_len="32K"))
    assert (list(stops(changed)), changed.interrupts) == (["n1", "n2"], ())


def test_a_damaged_state_or_a_disabled_unit_is_mended_without_a_restart():
    hosts = deploy(machines("gb300", 2))
    hosts["n1"].files[paths.DEPLOYMENT_FILE] = "{"
    set_units(hosts["n2"], enabled="disabled", vllm="active")
    rollout = plan_rollout(cluster_of(hosts))
    assert (stops(rollout), starts(rollout)) == ({}, {"n2": ("vllm",)})
    assert list(rollout.diffs["n1"].write) == [paths.DEPLOYMENT_FILE]


def test_a_new_secret_restarts_the_engine_and_a_dropped_one_leaves_the_host():
    hosts = deploy(machines("b300", 1), hf_token="one")
    cluster = cluster_of(hosts, hf_token="two")
    assert plan_rollout(cluster).diffs["n1"].write_secrets
    assert plan_rollout(cluster).interrupts == ("engine-1",)
    cluster.facts["n1"] = replace(cluster.facts["n1"], secrets_current=True)
    assert not plan_rollout(cluster).changes
    assert plan_rollout(cluster_of(hosts)).diffs["n1"].delete == (paths.SECRETS,)


def test_what_the_plan_no_longer_has_is_removed():
    hosts = deploy(machines("b300", 2), replicas=2)
    # On its old port, the engine would keep its router.
    rollout = plan_rollout(cluster_of(hosts, {"vllm": ["n1"], "spare": ["n2"]}, port=9000))
    assert (rollout.diffs["n1"].remove, rollout.diffs["n2"].remove) == (
        ("router", "proxy-watchdog"),
        ("vllm",),
    )
    assert paths.DEPLOYMENT_FILE in rollout.diffs["n2"].delete
    assert set(rollout.interrupts) == {"router on n1", "engine-1", "engine-2"}


def test_a_host_that_left_the_inventory_is_named():
    hosts = deploy(machines("b300", 2))
    assert plan_rollout(cluster_of({"n1": hosts["n1"]})).orphans == ("n2",)


def test_one_engine_can_be_applied_alone():
    cluster = cluster_of(machines("gb300", 4), replicas=2, only_engine="engine-1")
    rollout = plan_rollout(cluster)
    assert starts(rollout) == {"n1": ("vllm",), "n2": ("vllm",)}
    assert [phase.name for phase in phases(cluster, list(rollout.diffs))] == ["engines"]
    with pytest.raises(InputError, match="Choose from: engine-1, engine-2"):
        plan_rollout(cluster_of(machines("gb300", 4), replicas=2, only_engine="e3"))


def test_the_cache_server_starts_before_its_engine_and_the_router_after_all_engines():
    cluster = cluster_of(machines("b300", 2), replicas=2, kv_offload="lmcache")
    engines, routers = phases(cluster, ["n1", "n2"])
    assert engines.services == {"n1": ("lmcache", "vllm"), "n2": ("lmcache", "vllm")}
    assert (engines.servers, routers.servers) == ({"n1": "vllm", "n2": "vllm"}, {"n1": "router"})


def test_down_takes_the_router_first_or_one_engine_alone():
    cluster = cluster_of(deploy(machines("b300", 2), replicas=2), replicas=2)
    deployed = {host: cluster.deployed(host) for host in cluster.facts}
    assert stops(tear_down(deployed, None)) == {"n1": ("proxy-watchdog", "router", "vllm"), "n2": ("vllm",)}
    one = tear_down(deployed, "engine-1")
    assert (stops(one), one.diffs["n1"].delete) == ({"n1": ("vllm",)}, (paths.unit_file("vllm"),))


def test_state_of_format_1_opens_and_a_newer_one_is_refused():
    stored = {
        "format": 1,
        "model": "m",
        "endpoint": "http://192.0.2.1:8000/v1",
        "address": "192.0.2.1",
        "runtime": "docker",
        "engine": "engine-1",
        "engine_hosts": ["n1", "n2"],
        "services": {"vllm": {"image": "i", "ports": [8000], "http_port": 8000}},
    }
    assert json.loads(parse_state(json.dumps(stored)).dumps()) == stored
    with pytest.raises(ReadError, match="from a newer k3prov"):
        parse_state(json.dumps(stored | {"format": 2}))


def test_a_helper_that_a_recipes_feature_brings_starts_before_the_engine(tmp_path):
    recipe = yaml.safe_load((ROOT / "tests/lab/recipes/smollm2.yaml").read_text())
    recipe["features"] = {"side car": {"args": ["--x"], "companion": {"command": "helper --port 7000"}}}
    (tmp_path / "own.yaml").write_text(yaml.safe_dump(recipe))
    cluster = cluster_of(machines("cpu", 1), hardware="cpu", recipe=str(tmp_path / "own.yaml"))
    diffs = plan_rollout(cluster).diffs["n1"]
    assert diffs.start == ("side-car", "vllm")
    assert "k3prov-side-car.service" in diffs.write[paths.unit_file("vllm")]


def test_a_longer_timeout_is_written_and_restarts_nothing():
    hosts = deploy(machines("b300", 2), replicas=2)
    rollout = plan_rollout(cluster_of(hosts, replicas=2, ready_timeout=7200))
    assert (stops(rollout), starts(rollout)) == ({}, {})
    assert "TIMEOUT_S=7200" in rollout.diffs["n2"].write[paths.unit_file("vllm")]


def test_one_engine_alone_leaves_the_router_as_it_is_and_says_so():
    hosts = deploy(machines("b300", 2), replicas=2)
    rollout = plan_rollout(cluster_of(hosts, replicas=2, port=9000, only_engine="engine-1"))
    state = parse_state(rollout.diffs["n1"].write[paths.DEPLOYMENT_FILE])
    assert (state.endpoint, state.services["router"].http_port) == ("http://192.0.2.1:8000/v1", 8000)
    assert (stops(rollout), rollout.outdated_routers) == ({"n1": ("vllm",)}, ("n1",))


def test_one_engine_alone_may_not_cut_another_in_two_or_change_the_routers_key():
    with pytest.raises(InputError, match="n1 now runs in one engine with n2"):
        plan_rollout(cluster_of(deploy(machines("b300", 2)), replicas=2, only_engine="engine-1"))
    pools = {"prefill": ["n1"], "decode": ["n2", "n3"]}
    hosts = deploy(machines("b300", 3), pools, api_key="old")
    with pytest.raises(InputError, match="the router on n1 shares the secrets"):
        plan_rollout(cluster_of(hosts, pools, api_key="new", only_engine="prefill-1"))


def test_the_watchdog_stops_before_its_engine_and_can_change_alone():
    hosts = deploy(machines("gb300", 2), watchdog=True)
    diffs = plan_rollout(cluster_of(hosts, watchdog=True, max_model_len="32K")).diffs["n2"]
    assert (diffs.stop, diffs.start) == (("watchdog", "vllm"), ("vllm", "watchdog"))
    alone = plan_rollout(cluster_of(hosts, watchdog=True, ready_timeout=7200))
    assert (stops(alone), alone.interrupts) == ({"n1": ("watchdog",), "n2": ("watchdog",)}, ())
    assert plan_rollout(cluster_of(hosts)).diffs["n1"].remove == ("watchdog",)
