"""Routers, ports and helpers."""

import pytest

from tests.plan.clusters import args, env, finding, ids, plan, routed_to

RACK = {"prefill": 6, "decode": 12}


def ports(made, host="n1"):
    return {name: service.ports for name, service in made.hosts[host].items()}


def test_one_engine_serves_on_the_endpoints_port():
    assert (ports(plan()), ports(plan(), "n2")) == ({"vllm": (8000, 29501)}, {"vllm": ()})
    assert "--port" not in args(plan())
    for verbatim in (False, True):
        made = plan(port=9000, verbatim=verbatim)
        assert (args(made)["--port"], made.endpoint) == ("9000", "http://192.0.2.1:9000/v1")


def test_ports_follow_the_users_flags():
    made = plan(extra_args=("--port=9000", "--master_port", "9001"))
    assert (ports(made), made.hosts["n1"]["vllm"].http_port) == ({"vllm": (9000, 9001)}, 9000)
    assert (made.endpoint, ids(made)) == ("http://192.0.2.1:9000/v1", set())


def test_engines_move_off_the_routers_port():
    made = plan("gb300", 4, replicas=2)
    assert ports(made) == {"vllm": (8001, 29501), "router": (8000, 29000, 29002)}
    assert routed_to(made) == ["192.0.2.1:8001", "192.0.2.3:8001"]
    router = made.hosts["n1"]["router"]
    assert (router.image, router.gpus, router.engine) == ("docker.io/library/haproxy:3.2.26", False, None)
    assert (made.endpoint, made.endpoint_host) == ("http://192.0.2.1:8000/v1", "n1")


@pytest.mark.parametrize("settings", [{"verbatim": True}, {"extra_args": ("--port", "8000")}])
def test_the_router_moves_where_the_engine_may_not(settings):
    made = plan("gb300", 4, replicas=2, **settings)
    assert ports(made) == {"vllm": (8000, 29501), "router": (8001, 29000, 29002)}
    assert made.endpoint == "http://192.0.2.1:8001/v1"


def test_a_moved_engine_skips_ports_in_use():
    assert ports(plan("gb300", RACK, replicas=3, port=8001), "p1")["vllm"][0] == 8003


def test_a_port_that_cannot_move_is_refused():
    clash = finding(plan(port=29501), "plan.ports")
    assert (clash.status, clash.host) == ("fail", "n1")


def test_the_router_group_gets_a_router_each_even_for_one_engine():
    groups = {"router": ("r1", "r2"), "spare": ("s1",)}
    made = plan(groups=groups, router_image="mine:1", router_args=("--policy", "cache_aware"))
    front = ["router", "balancer"]
    assert [list(services) for services in made.hosts.values()] == [["vllm"], ["vllm"], front, front, []]
    router = made.hosts["r2"]["router"]
    assert (router.image, args(made, "r2", "router")["--policy"]) == ("mine:1", "cache_aware")
    assert made.endpoint == "http://192.0.2.3:8000/v1"
    assert "plan.router" not in ids(made, "warn")


def test_the_endpoint_follows_the_routers_arguments():
    made = plan("gb300", 4, replicas=2, router_args=("--host", "127.0.0.1", "--port", "81"))
    assert (made.endpoint, made.hosts["n1"]["router"].http_port) == ("http://127.0.0.1:81/v1", 81)


def test_a_rack_of_prefill_and_decode():
    made = plan("gb300", RACK, replicas=3)
    assert [(e.name, e.strategy, e.tp, e.dp) for e in made.engines] == [
        *((f"prefill-{n}", "multi_node_tep", 8, 1) for n in (1, 2, 3)),
        *((f"decode-{n}", "multi_node_dep", 1, 16) for n in (1, 2, 3)),
    ]
    router = args(made, "p1", "router")
    assert router["--prefill"].split() == [f"http://192.0.2.{n}:8001" for n in (1, 3, 5)]
    assert router["--decode"].split() == [f"http://192.0.2.{n}:8002" for n in range(7, 19)]
    assert args(made, "d6")["--data-parallel-address"] == "192.0.2.11"
    assert env(made, "d6")["VLLM_NIXL_SIDE_CHANNEL_HOST"] == "192.0.2.12"
    assert ports(made, "p3") == {"vllm": (8001, 29501, 5557)}
    assert ports(made, "d5") == {"vllm": (8002, 29550, 5558, 5559, 5560, 5561)}
    assert ports(made, "d6") == {"vllm": (8002, 5562, 5563, 5564, 5565)}


def test_each_pool_has_its_own_settings():
    each = {
        "prefill": {"strategy": "dep", "extra_args": ("--seed", "1")},
        "decode": {"strategy": "tp", "replicas": 2},
    }
    made = plan("gb300", {"prefill": 4, "decode": 4}, each=each)
    assert [(e.pool, e.tp, e.dp) for e in made.engines] == [("prefill", 1, 16), *[("decode", 8, 1)] * 2]
    assert (args(made, "p2").get("--seed"), args(made, "d1").get("--seed")) == ("1", None)
    assert (made.strategy, ids(made)) == ("pd_cluster", set())


def test_lmcache_is_a_service_that_starts_first():
    host = plan("b300", 1, kv_offload="lmcache").hosts["n1"]
    assert (host["lmcache"].argv[:2], host["lmcache"].ports) == (("lmcache", "server"), (5555, 8080))
    assert (host["lmcache"].engine, host["vllm"].after) == ("engine-1", ("lmcache",))


def test_a_file_tier_is_a_volume():
    made = plan(kv_offload="offloading_fs")
    assert (made.hosts["n2"]["vllm"].volumes, env(made)["PYTHONHASHSEED"]) == (("/mnt/kv_cache",), "0")
    assert finding(made, "plan.offload").status == "warn"
