"""Adding and removing engines on simulated hosts, around those that stay."""

import copy
import itertools
import json

import pytest

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.ops.deploy import rollback, routers
from k3prov.ops.deploy.rollout import drift, plan_rollout
from k3prov.ops.deploy.teardown import tear_down
from k3prov.render.metrics_urls import metrics_url
from k3prov.report.endpoint import load_balancer
from tests.checks import faults
from tests.ops.deploy.simulated import BAD, Hosts, KilledError
from tests.ops.deploy.support import deploy
from tests.support import cluster_of, findings_of, machines

KEYS = {"api_keys": {"search": "s3cr3t-search"}}
FRONTS = {
    "plain": {},
    "another port": {"port": 9000},
    "named keys": KEYS,
    "a shared key on 443": {"api_key": "s3cr3t-s3cr3t", "port": 443},
}
ONE, TWO = {"vllm": ["n1"], "spare": ["n2"]}, {"vllm": ["n1", "n2"]}


def resize(hosts, replicas, size=1, **groups):
    names = [name for name in hosts if name not in groups.get("router", ()) or name == "n1"]
    groups |= {"vllm": names[: replicas * size], "spare": names[replicas * size :]}
    hosts.groups = {name: members for name, members in groups.items() if members}
    hosts.settings["replicas"] = replicas
    return hosts


def serving(replicas=1, size=1, count=3, **settings):
    hosts = resize(Hosts(count * size, **settings), replicas, size)
    assert hosts.apply() is None
    hosts.starts(), hosts.starts("router"), hosts.starts("gateway")
    return hosts


def assert_settled(hosts):
    cluster = hosts.cluster()
    assert plan_rollout(cluster).batches == ()
    assert [drift(cluster, name) for name in hosts] == [()] * len(hosts)
    assert [finding for finding in cluster.plan.findings if finding.blocks] == []


def restarts_foretold(cluster):
    return [f for f in cluster.plan.findings if f.id == "plan.router" and "must restart" in f.found]


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("front", FRONTS)
def test_no_engine_that_stays_restarts_and_nor_does_the_front(front, size):
    hosts = serving(size=size, **FRONTS[front])
    names, endpoint = list(hosts), hosts.cluster().plan.endpoint
    unit = hosts["n1"].disk[paths.unit_file("vllm")]
    for before, after in itertools.pairwise((1, 2, 3, 1, 2)):
        cluster = resize(hosts, after, size).cluster()
        rollout = plan_rollout(cluster)
        assert rollout.interrupts == tuple(f"engine-{n + 1}" for n in range(after, before))
        assert (hosts.run(rollout), cluster.plan.endpoint, restarts_foretold(cluster)) == (None, endpoint, [])
        launched = [engine for batch in rollout.batches for engine in batch.engines]
        assert launched == [f"engine-{n + 1}" for n in range(before, after)]
        assert hosts.starts() == names[before * size : after * size]
        assert len(hosts["n1"].workers) == after
        assert_settled(hosts)
    assert (hosts["n1"].starts.count("router"), hosts.starts("gateway")) == (1, [])
    assert sorted(hosts["n1"].disk[paths.unit_file("vllm")].split()) == sorted(unit.split())


@pytest.mark.parametrize("front", FRONTS)
@pytest.mark.parametrize("stays", ["n1", "n2"])
def test_the_last_engine_stays_behind_a_router(front, stays):
    hosts = serving(2, count=2, **FRONTS[front])
    hosts.groups, hosts.settings["replicas"] = {"vllm": [stays], "spare": [*hosts.keys() - {stays}]}, 1
    assert (hosts.apply(), hosts.starts(), len(hosts[stays].workers)) == (None, [], 1)
    assert paths.REDIRECT not in hosts[stays].running
    assert_settled(hosts)


def test_the_plan_says_what_it_keeps():
    def reasons(hosts):
        return {change.key: change.why for change in hosts.cluster().plan.changes if "n1" in change.hosts}

    assert "The router stays" in reasons(resize(serving(2), 1))["--port"]
    assert "leads k3prov_port to the router" in reasons(resize(serving(), 2))["redirect 8001"]
    assert "stays on loopback" in reasons(resize(serving(**KEYS), 2))["--host"]


def test_from_outside_a_redirected_host_has_the_ports_of_a_fresh_one():
    groups = TWO | {"router": ["n1", "n2"]}
    scaled = cluster_of(deploy(machines("b300", 2), ONE), groups, replicas=2)
    fresh = cluster_of(machines("b300", 2), groups, replicas=2)
    for host, service in itertools.product(("n1", "n2"), ("vllm", "router")):
        assert metrics_url(scaled, host, service) == metrics_url(fresh, host, service)
    assert load_balancer(scaled) == load_balancer(fresh)
    assert {name: s.redirect for name, s in scaled.services("n1").items()} == {
        "vllm": (8001, 8000),
        "router": (8000, 8002),
    }
    assert scaled.services("n2") == fresh.services("n2")


@pytest.mark.parametrize("port", [8001, 8002])
def test_both_ports_of_a_redirect_must_be_free(port):
    hosts = deploy(machines("b300", 2), ONE)
    hosts["n1"].answers(manifest.LISTENERS, f"LISTEN 0 5 *:8000 *:*\nLISTEN 0 5 *:{port} *:*\n")
    assert f"port {port} held" in findings_of(cluster_of(hosts, TWO, replicas=2))["n1", "net.ports"].found


def test_a_redirected_engine_counts_as_serving_though_nothing_listens_on_its_routers_port():
    hosts = deploy(deploy(machines("b300", 2), ONE), TWO, replicas=2)
    rollout = plan_rollout(cluster_of(hosts, TWO, replicas=2, extra_args=["--new"]))
    assert (rollout.interrupts, rollout.batches[0].drains) == (("engine-1", "engine-2"), ("n1",))


def test_an_engine_on_loopback_is_listed_by_its_hosts_address():
    hosts = resize(serving(**KEYS), 2)
    hosts.apply()
    assert routers.workers(hosts["n1"].disk) == ("http://192.0.2.1:8001", "http://192.0.2.2:8001")
    assert "server 192.0.2.1:8001 127.0.0.1:8001 " in hosts["n1"].disk["/etc/k3prov/router.d/haproxy.cfg"]
    assert plan_rollout(hosts.cluster(extra_args=["--new"])).batches[0].drains == ("n1",)


def test_the_gateway_turns_to_a_router_only_while_that_runs():
    hosts = resize(serving(**KEYS), 2)

    def upstream_runs():
        config = hosts["n1"].disk["/etc/k3prov/gateway.d/nginx.conf"]
        assert "router" in hosts["n1"].running or "127.0.0.1:8002" not in config

    hosts.after_request = upstream_runs
    assert hosts.apply() is None
    assert hosts.run(rollback.roll_back(hosts.snapshots(), None, 60)) is None
    assert "router" not in hosts["n1"].running


@pytest.mark.parametrize("front", ["plain", "named keys"])
@pytest.mark.parametrize("steps", [(1, 2), (1, 2, 1), (2, 1)], ids=str)
def test_a_rollback_restarts_no_engine_that_stays(front, steps):
    hosts = serving(steps[0], **FRONTS[front])
    for replicas in steps[1:]:
        before = {name: dict(host.running) for name, host in hosts.items()}
        resize(hosts, replicas).apply()
    assert hosts.run(rollback.roll_back(hosts.snapshots(), None, 60)) is None
    assert ("n1" in hosts.starts(), {name: host.running for name, host in hosts.items()}) == (False, before)
    assert_settled(resize(hosts, steps[-2]))


@pytest.mark.parametrize("front", ["plain", "named keys"])
def test_a_first_router_that_fails_leaves_the_engine_serving_as_before(front):
    hosts = resize(serving(**FRONTS[front]), 2)
    before = dict(hosts["n1"].running)
    state = hosts.drive(hosts.state(plan_rollout(hosts.cluster(balancer_image=f"haproxy:3{BAD}"))))
    assert (bool(state.undo_causes), state.errors) == (True, [])
    assert (hosts["n1"].running, hosts.starts(), hosts.starts("gateway")) == (before, ["n2"], [])


def test_a_rollback_takes_the_redirect_away_before_it_tests_the_engine():
    hosts = resize(serving(), 2)
    hosts.apply(extra_args=["--new"])
    first = rollback.roll_back(hosts.snapshots(), None, 60).batches[0]
    assert {paths.REDIRECT, "router", "vllm"} <= set(first.diffs["n1"].stop)


@pytest.mark.parametrize("front", ["plain", "named keys"])
def test_a_scale_out_that_is_killed_anywhere_is_finished_by_the_next(front):
    start = resize(serving(count=2, **FRONTS[front]), 2)
    for requests in itertools.count():
        hosts = copy.deepcopy(start)
        hosts.requests_left = requests
        try:
            hosts.apply()
            break
        except KilledError:
            assert (hosts.apply(), hosts.starts(), len(hosts["n1"].workers)) == (None, ["n2"], 2)
            assert_settled(hosts)
    assert requests > 8


@pytest.mark.parametrize("front", ["plain", "named keys"])
def test_what_is_kept_outlasts_a_damaged_record_an_update_and_a_stop_but_not_down(front):
    hosts = resize(serving(**FRONTS[front]), 2)
    hosts.apply(), hosts.starts(), hosts.starts("router")
    hosts["n1"].disk[paths.DEPLOYMENT_FILE] = "{"
    assert (hosts.apply(), hosts.starts()) == (None, [])
    hosts.settings["extra_args"] = ["--new"]
    assert (hosts.apply(), hosts.starts(), hosts.starts("router")) == (None, ["n1", "n2"], [])
    hosts["n1"].running.clear()
    assert drift(hosts.cluster(), "n1") == ()

    state = hosts.state(tear_down({name: s.deployed for name, s in hosts.snapshots().items()}, None))
    state.goal = "absent"
    hosts.drive(state)
    fresh = resize(Hosts(3, **hosts.settings), 2)
    assert (hosts["n1"].disk, hosts.cluster().plan.hosts) == ({}, fresh.cluster().plan.hosts)


def test_a_router_stays_on_its_port_when_its_hosts_engine_is_launched_anew():
    hosts = resize(serving(), 2)
    hosts.apply(), hosts.starts(), hosts.starts("router")
    state = hosts.state(tear_down({name: s.deployed for name, s in hosts.snapshots().items()}, "engine-1"))
    state.goal = "absent"
    hosts.drive(state)
    assert (hosts.apply(), hosts.starts(), hosts.starts("router")) == (None, ["n1"], [])
    assert hosts.cluster().services("n1")["vllm"].redirect is None
    assert_settled(hosts)


@pytest.mark.parametrize("port", [8000, 9000])
def test_a_router_on_another_host_comes_and_goes_without_a_restart(port):
    hosts = serving(port=port)
    for replicas, groups in ((1, {"router": ["n3"]}), (2, {"router": ["n3"]}), (1, {})):
        assert (resize(hosts, replicas, **groups).apply(), "n1" in hosts.starts()) == (None, False)
        assert hosts["n1"].running.keys() == {"vllm", "watchdog"}
        assert_settled(hosts)


@pytest.mark.parametrize("change", [{"port": 9000}, KEYS], ids=["a new port", "a gateway"])
def test_a_new_endpoint_ends_the_redirect(change):
    hosts = resize(serving(), 2)
    hosts.apply()
    hosts.settings |= change
    assert hosts.apply() is None
    assert hosts.cluster().plan.hosts == resize(Hosts(3, **change), 2).cluster().plan.hosts
    assert_settled(hosts)


def allow(port):
    return f"-s 198.51.100.0/24 -p tcp -m tcp --dport {port} -j ACCEPT"


def site_table(*ports):
    dport = {"payload": {"protocol": "tcp", "field": "dport"}}
    rule = [{"match": {"op": "==", "left": dport, "right": {"set": ports}}}, {"accept": None}]
    chain = {"name": "input", "type": "filter", "hook": "input", "policy": "drop"}
    items = [{"chain": chain}, {"rule": {"chain": "input", "expr": rule}}]
    return faults.answers(manifest.SITE_TABLES, json.dumps({"nftables": items}) + "\n")


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        (faults.lacks(manifest.NFT), "has no nft"),
        (faults.ufw(allow(8000)), "differ between TCP 8000 and 8002"),
        (faults.ufw(allow(8000), allow(8002)), None),
        (faults.ufw(allow("8000:8010")), None),
        (faults.firewalld(), "runs firewalld"),
        (site_table(22, 8000), "differ between TCP 8000 and 8002"),
        (site_table(22, 8000, 8002), None),
        (faults.answers(manifest.SITE_TABLES, "{\n"), "cannot be read"),
    ],
)
def test_where_no_redirect_can_work_the_engine_restarts_and_the_plan_says_why(fault, why):
    hosts = deploy(machines("b300", 2), ONE)
    fault(hosts["n1"])
    cluster = cluster_of(hosts, TWO, replicas=2)
    assert plan_rollout(cluster).interrupts == (("engine-1",) if why else ())
    assert [(f.host, why in f.found) for f in restarts_foretold(cluster)] == ([("n1", True)] if why else [])


@pytest.mark.parametrize(
    ("settings", "groups", "why"),
    [
        ({"router_args": ["--policy", "random"]}, TWO, "vllm-router takes"),
        ({"router_args": ["--policy", "random"]} | KEYS, TWO, "vllm-router is not given"),
        ({"extra_args": ["--host", "192.0.2.1"]}, TWO, "on one address"),
        (KEYS, TWO | {"router": ["n2"]}, "another host's router cannot reach"),
    ],
)
def test_so_it_does_for_these_settings(settings, groups, why):
    cluster = cluster_of(deploy(machines("b300", 2), ONE, **settings), groups, replicas=2, **settings)
    (finding,) = restarts_foretold(cluster)
    assert (why in finding.found, "engine-1" in plan_rollout(cluster).interrupts) == (True, True)


def test_an_engine_that_is_stopped_or_cut_anew_gets_the_fresh_plan():
    stopped, whole = resize(serving(count=2), 2), resize(serving(size=2, count=1), 2)
    stopped["n1"].running.clear()
    fresh = resize(Hosts(2), 2).cluster().plan.hosts
    assert (stopped.cluster().plan.hosts, whole.cluster().plan.hosts) == (fresh, fresh)
