"""Whole changes on simulated hosts: their order, their interruption, and their rollback."""

import copy
import itertools
import json
from dataclasses import replace

import pytest

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.facts.answer import Answer, Load
from k3prov.facts.deployed import Deployed
from k3prov.facts.history import read_history
from k3prov.facts.observe import Observation
from k3prov.facts.pins import Pins, pins_file
from k3prov.facts.recording import Unavailable
from k3prov.ops.deploy import requests, rollback
from k3prov.ops.deploy.drain import Drain
from k3prov.ops.deploy.lock import LockHolder, holder_for_process, live_holder
from k3prov.ops.deploy.rollout import drift, plan_rollout
from k3prov.ops.deploy.teardown import tear_down
from tests.ops.deploy.simulated import BAD, Hosts, KilledError
from tests.ops.deploy.support import deploy

NEW = {"extra_args": ["--new"]}
ALL = ["n1", "n2", "n3", "n4"]


def serving(count=4, groups=None, **settings):
    hosts = Hosts(count, groups, **({"replicas": 2} | settings))
    assert hosts.apply() is None
    hosts.starts(), hosts.starts("router")
    return hosts


def assert_a_listed_engine_serves(hosts):
    """The router sends requests somewhere, and only to engines with all their ranks."""
    engines = {"http://192.0.2.1:8001": ("n1", "n2"), "http://192.0.2.3:8001": ("n3", "n4")}
    assert hosts["n1"].workers and "router" in hosts["n1"].running
    assert all("vllm" in hosts[host].running for url in hosts["n1"].workers for host in engines[url])


def test_replicas_go_one_at_a_time_and_the_first_is_the_canary():
    hosts = serving()
    rollout = plan_rollout(hosts.cluster(**NEW))
    assert [(batch.engines, batch.drains, batch.canary) for batch in rollout.batches] == [
        (("engine-1",), ("n1",), "engine-1"),
        (("engine-2",), ("n3",), None),
    ]
    assert drift(hosts.cluster(**NEW), "n3")[0] == "vllm"
    hosts.after_request = lambda: assert_a_listed_engine_serves(hosts)
    hosts.run(rollout)
    assert (hosts.having("--new"), hosts.starts("router"), len(hosts["n1"].workers)) == (ALL, [], 2)
    assert (plan_rollout(hosts.cluster(**NEW)).batches, drift(hosts.cluster(**NEW), "n1")) == ((), ())


def test_an_engine_that_is_down_goes_first_and_spares_the_one_that_serves():
    hosts = serving()
    del hosts["n4"].running["vllm"]
    assert [batch.engines for batch in plan_rollout(hosts.cluster(**NEW)).batches] == [
        ("engine-2",),
        ("engine-1",),
    ]
    assert hosts.apply(extra_args=[BAD]).engines == ("engine-2",)
    assert hosts.starts() == ["n3", "n4"]


def test_an_apply_killed_after_any_request_is_finished_by_the_next_and_rolled_back_whole():
    start, change = serving(hf_token="one"), {"hf_token": "another"}
    old = {name: host.disk[paths.SECRETS] + host.running["vllm"] for name, host in start.items()}
    for requests_left in itertools.count():
        hosts = copy.deepcopy(start)
        hosts.requests_left, hosts.after_request = (
            requests_left,
            lambda hosts=hosts: assert_a_listed_engine_serves(hosts),
        )
        try:
            hosts.apply(**change)
            break
        except KilledError:
            assert hosts.apply(**change) is None
        assert (hosts.starts(), len(hosts["n1"].workers), plan_rollout(hosts.cluster(**change)).batches) == (
            ALL,
            2,
            (),
        )
        hosts.run(rollback.roll_back(hosts.snapshots(), None, 60))
        assert {name: host.disk[paths.SECRETS] + host.running["vllm"] for name, host in hosts.items()} == old
    assert requests_left == 4 * 7  # on each host: lock, mark, begin, write, start, save, unlock


def test_a_rollback_that_is_killed_is_finished_by_the_next():
    start = serving()
    start.apply(**NEW)
    for requests_left in range(1, 24, 2):
        hosts = copy.deepcopy(start)
        hosts.requests_left = requests_left
        with pytest.raises(KilledError):
            hosts.run(rollback.roll_back(hosts.snapshots(), None, 60))
        hosts.run(rollback.roll_back(hosts.snapshots(), None, 60))
        assert (hosts.having("--new"), hosts.having("serve"), len(hosts["n1"].workers)) == ([], ALL, 2)


def test_a_rollback_takes_back_all_of_a_change_that_was_cut_off():
    hosts = serving()
    hosts.kill_at = ("write", 1)
    with pytest.raises(KilledError):
        hosts.apply(**NEW)
    assert hosts.having("--new") == ["n1", "n2"]
    hosts.run(rollback.roll_back(hosts.snapshots(), None, 60))
    assert (hosts.having("--new"), hosts.having("serve")) == ([], ALL)


def test_a_failed_batch_is_undone_with_its_secrets_and_pins():
    hosts = Hosts(4, replicas=2, hf_token="old")
    rollout = plan_rollout(hosts.cluster())
    hosts.run(replace(rollout, revision=replace(rollout.revision, pins={"image": {"tag": "old"}})))
    hosts["n3"].disk[pins_file("image")] = Pins(7, {"tag": "upgraded"}).dumps()
    hosts.starts()
    failed = hosts.apply(extra_args=[BAD], hf_token="new")
    assert hosts.run(rollback.roll_back_batch(hosts.snapshots(), failed, 60)) is None
    assert (hosts.starts(), hosts["n1"].disk[paths.SECRETS]) == (["n1", "n2"], "HF_TOKEN=old\n")
    assert {host.disk[pins_file("image")] for host in hosts.values()} == {Pins(8, {"tag": "old"}).dumps()}
    assert plan_rollout(hosts.cluster()).batches == ()


def test_a_first_launch_that_fails_is_left_to_be_studied():
    hosts = Hosts(2)
    assert rollback.roll_back_batch(hosts.snapshots(), hosts.apply(extra_args=[BAD]), 60) is None
    failed = hosts.apply(extra_args=[BAD, "--again"])
    assert rollback.roll_back_batch(hosts.snapshots(), failed, 60) is None
    hosts.apply()
    with pytest.raises(rollback.RefusedError, match="no earlier launch"):
        rollback.roll_back(hosts.snapshots(), None, 60)


def test_what_an_earlier_release_launched_is_the_first_launch_to_go_back_to():
    hosts = Hosts(2)
    for name, machine in deploy({name: host.machine for name, host in hosts.items()}).items():
        hosts[name].disk = {
            path: machine.files[path] for path in (paths.DEPLOYMENT_FILE, paths.unit_file("vllm"))
        }
        hosts[name].running = {"vllm": hosts[name].disk[paths.unit_file("vllm")]}
    hosts["n1"].disk[pins_file("image")] = Pins(1, {"tag": "upgraded"}).dumps()
    failed = hosts.apply(extra_args=[BAD])
    hosts.run(rollback.roll_back_batch(hosts.snapshots(), failed, 60))
    assert hosts["n2"].disk[pins_file("image")] == Pins(2).dumps()
    assert [list(host.running) for host in hosts.values()] == [["vllm"], ["vllm"]]


def test_a_spare_replaces_a_head_with_no_restart_of_the_router_or_the_other_engine():
    hosts = serving(5, {"vllm": ALL, "spare": ["n5"]})
    hosts.groups = {"vllm": ["n1", "n2", "n5", "n4"], "spare": ["n3"]}
    cluster = hosts.cluster()
    del cluster.facts["n3"]
    rollout = plan_rollout(cluster)
    hosts.run(rollout)
    assert (rollout.orphans, hosts.starts(), hosts.starts("router")) == (("n3",), ["n4", "n5"], [])
    assert hosts["n1"].workers == {"http://192.0.2.1:8001", "http://192.0.2.5:8001"}
    assert "192.0.2.5:8001" in hosts["n1"].disk["/etc/k3prov/router.d/haproxy.cfg"]
    # The old head is back, with its old units.
    assert rollback.restart(hosts.snapshots(), None, 60).diffs.keys() == {"n1", "n2", "n4", "n5"}
    assert plan_rollout(hosts.cluster()).interrupts == ()
    hosts.apply()
    assert (hosts["n3"].running, hosts.starts(), len(hosts["n1"].workers)) == ({}, [], 2)


def test_a_launch_with_a_host_that_is_gone_is_not_rolled_back_to():
    hosts = serving()
    hosts.apply(**NEW)
    snapshots = hosts.snapshots()
    del snapshots["n4"]
    with pytest.raises(rollback.RefusedError, match="engine-2 needs n4, which is unreachable"):
        rollback.roll_back(snapshots, None, 60)
    assert list(rollback.roll_back(snapshots, "engine-1", 60).diffs) == ["n1", "n2"]


@pytest.mark.parametrize("replicas", [1, 4])
def test_engines_can_be_cut_anew_and_the_change_rolled_back(replicas):
    hosts = serving()
    before = {name: dict(host.running) for name, host in hosts.items()}
    assert hosts.apply(replicas=replicas) is None
    assert plan_rollout(hosts.cluster(replicas=replicas)).batches == ()
    hosts.run(rollback.roll_back(hosts.snapshots(), None, 60))
    assert plan_rollout(hosts.cluster()).batches == ()
    assert [host.running["vllm"] for host in hosts.values()] == [own["vllm"] for own in before.values()]
    with pytest.raises(rollback.RefusedError, match="are on that one already"):
        rollback.roll_back(hosts.snapshots(), None, 60)


def test_a_router_that_goes_frees_its_port_before_the_engine_takes_it():
    (first, *_) = plan_rollout(serving().cluster(replicas=1)).batches
    assert first.diffs["n1"].stop[0] == "router"


def test_a_new_name_for_the_model_restarts_all_together():
    (batch,) = plan_rollout(serving().cluster(extra_args=["--served-model-name", "other"])).batches
    assert batch.engines == ("engine-1", "engine-2")


def test_under_pd_each_engine_is_drained_and_prefill_waits_for_its_cache():
    hosts = serving(3, {"prefill": ["n1"], "decode": ["n2", "n3"]}, replicas=1)
    state = hosts.state(plan_rollout(hosts.cluster(**NEW)))
    assert [batch.drains for batch in state.rollout.batches] == [("n1",), ("n2", "n3")]
    state.select_batch(0)
    request = state.router_request("deregister", "n1")
    assert (request["mode"], request["leave"]) == ("disaggregated", ["http://192.0.2.1:8001"])
    assert request["arrival_timeout"] > 0
    assert [state.holds_cache_for_decode(host) for host in hosts] == [True, False, False]


def test_under_verbatim_pd_no_engine_leaves_the_router_since_none_could_return():
    hosts = serving(3, {"prefill": ["n1"], "decode": ["n2", "n3"]}, replicas=1, verbatim=True)
    assert [(batch.routing, batch.drains) for batch in plan_rollout(hosts.cluster(**NEW)).batches] == [
        ({}, ())
    ] * 2


def test_trials_are_not_kept_and_restore_ends_where_they_began():
    for hosts, running in ((serving(), ALL), (Hosts(4, replicas=2), [])):
        for flags in ([], ["--new"], [BAD]):
            hosts.run(plan_rollout(hosts.cluster(extra_args=flags), trial=True))
            assert hosts.starts() == ALL
        hosts.run(rollback.end_trial(hosts.snapshots(), 60))
        assert (hosts.having("serve"), hosts.having("--new")) == (running, [])
        assert rollback.end_trial(hosts.snapshots(), 60).batches == ()


@pytest.mark.parametrize("ending", ["restore", "apply", "rollback"])
def test_an_engine_that_served_a_trial_restarts_though_its_launch_is_the_same(ending):
    hosts = serving()
    hosts.run(plan_rollout(hosts.cluster(), trial=True))
    assert hosts.starts() == ALL
    endings = {
        "restore": lambda: rollback.end_trial(hosts.snapshots(), 60),
        "apply": lambda: plan_rollout(hosts.cluster()),
        "rollback": lambda: rollback.roll_back(hosts.snapshots(), None, 60),
    }
    hosts.run(endings[ending]())
    assert hosts.starts() == hosts.having("serve") == ALL
    assert plan_rollout(hosts.cluster()).batches == ()


def test_down_leaves_no_secret_and_no_launch():
    hosts = serving(hf_token="s3cr3t")
    cluster = hosts.cluster()
    for host, diffs in tear_down({name: cluster.deployed(name) for name in hosts}, None).diffs.items():
        hosts[host].run(requests.remove(diffs))
    assert [(host.disk, host.running) for host in hosts.values()] == [({}, {})] * 4


def test_a_host_refuses_another_runs_step_and_one_made_for_other_files():
    hosts = serving()
    rollout, host = plan_rollout(hosts.cluster(**NEW)), hosts["n1"]
    request = requests.begin(rollout, rollout.batches[0], "n1")
    assert host.run({}, holder=1) == {}
    assert host.run(request, holder=2)["refused"]["holder"]["pid"] == 1
    assert host.run(request | {"stale_locks": ["m:1"]}, holder=2) == {}
    assert "refused" in host.run(request, holder=1)
    host.run({"unlock": True}, holder=1)
    assert "refused" in host.run(request, holder=3)
    assert host.run(request | {"take_over": True}, holder=3) == {}
    host.disk[paths.unit_file("vllm")] += "# by another run\n"
    assert host.run(request, holder=3) == {"refused": {"files_changed": True}}


def test_a_lock_ends_with_its_process_or_its_lease():
    def held(holder, until):
        return live_holder([Deployed({}, {}, None, {"lock": json.dumps(vars(holder) | {"until": until})})])

    alive, elsewhere = holder_for_process(1), LockHolder("op@far", "far", 2**22 + 1)
    assert [bool(held(holder, 2**40)) for holder in (alive, elsewhere, holder_for_process(2**22 + 1))] == [
        True,
        True,
        False,
    ]
    assert held(elsewhere, 1) is None


def test_a_history_of_format_1_opens_and_a_newer_one_is_refused():
    stored = {
        "format": 1,
        "unsettled": False,
        "launches": [{"serial": 3, "plan": "p", "digest": "d", "pins": {}}],
    }
    assert read_history(Deployed({}, {}, None, {"launches": json.dumps(stored)})).last_good.serial == 3
    with pytest.raises(InputError, match="from a newer k3prov"):
        read_history(Deployed({}, {}, None, {"launches": json.dumps(stored | {"format": 2})}))


def test_a_drain_waits_for_requests_that_make_progress_and_no_others():
    def look(running, outcome="answered"):
        return Observation(
            Deployed({}, {}, None), True, {}, {"vllm": Answer(outcome, "", load=Load(running, 0, 0))}
        )

    drain = Drain(600)
    assert [
        drain.update(look(2), 599),
        drain.update(look(0), 599).dropped,
        drain.update(look(2), 600).dropped,
    ] == [
        None,
        0,
        2,
    ]
    assert [bool(drain.update(look(1, "silent"), 1)) for _ in range(3)] == [False, False, True]
    drain, lost = Drain(600), Unavailable("timed out")
    polls = [lost, lost, look(2), lost, lost, lost]
    assert [bool(drain.update(poll, 1)) for poll in polls] == [False] * 5 + [True]
    assert Drain(600).update(Observation(Deployed({}, {}, None), True, {}, {}), 0).text == "it does not run"


def test_a_first_launch_that_came_up_unwatched_is_good_all_the_same():
    def cut_off():
        hosts = Hosts(2)
        hosts.kill_at = ("save", 0)
        with pytest.raises(KilledError):
            hosts.apply()
        return hosts

    hosts = cut_off()
    failed = hosts.apply(extra_args=[BAD])
    hosts.run(rollback.roll_back_batch(hosts.snapshots(), failed, 60))
    assert hosts.having("serve") == ["n1", "n2"]
    hosts = cut_off()
    hosts.run(plan_rollout(hosts.cluster(**NEW), trial=True))
    hosts.run(rollback.end_trial(hosts.snapshots(), 60))
    assert (hosts.having("serve"), hosts.having("--new")) == (["n1", "n2"], [])


def test_an_engine_that_is_off_the_routers_list_goes_before_the_one_that_is_on_it():
    hosts = serving()
    hosts.kill_at = ("register", 1)
    with pytest.raises(KilledError):
        hosts.apply(**NEW)
    assert (hosts.having("--new"), len(hosts["n1"].workers)) == (ALL, 1)
    for rollout in (
        rollback.roll_back(hosts.snapshots(), None, 60),
        rollback.restart(hosts.snapshots(), None, 60),
        plan_rollout(hosts.cluster(extra_args=["--third"])),
    ):
        assert rollout.batches[0].engines == ("engine-2",)


def test_a_batch_that_fails_before_any_file_changes_gives_the_engine_back_its_router_and_watchdog():
    hosts = serving()
    rollout, hosts.kill_at = plan_rollout(hosts.cluster(**NEW)), ("write", 0)
    with pytest.raises(KilledError):
        hosts.run(rollout)
    hosts.run(rollback.roll_back_batch(hosts.snapshots(), rollout.batches[0], 60))
    assert (hosts.starts(), len(hosts["n1"].workers), "watchdog" in hosts["n2"].running) == ([], 2, True)


def test_a_first_router_that_fails_gives_the_engine_its_port_back():
    hosts = serving(2, {"vllm": ["n1"], "spare": ["n2"]}, replicas=1)
    before, hosts.groups = dict(hosts["n1"].disk), {"vllm": ["n1", "n2"]}
    failed = hosts.apply(replicas=2, router_args=[BAD])
    assert hosts.run(rollback.roll_back_batch(hosts.snapshots(), failed, 60)) is None
    assert all(
        hosts["n1"].disk[path] == before[path] for path in (paths.DEPLOYMENT_FILE, paths.unit_file("vllm"))
    )


def test_a_first_key_reaches_all_engines_together_and_never_one_alone():
    hosts = serving()
    assert plan_rollout(hosts.cluster(api_key="s3cr3t")).batches[0].engines == ("engine-1", "engine-2")
    with pytest.raises(InputError, match="the gateway on n1 shares the secrets"):
        plan_rollout(hosts.cluster(api_key="s3cr3t", only_engine="engine-2"))


def test_an_engine_that_left_the_inventory_whole_is_named():
    hosts = serving(3, replicas=3)
    del hosts["n3"]
    assert plan_rollout(hosts.cluster(replicas=2)).orphans == ("192.0.2.3",)


def test_restart_passes_over_an_engine_that_was_taken_down():
    hosts = serving()
    deployed = {name: snapshot.deployed for name, snapshot in hosts.snapshots().items()}
    for host, diffs in tear_down(deployed, "engine-1").diffs.items():
        hosts[host].run(requests.remove(diffs))
    assert [batch.engines for batch in rollback.restart(hosts.snapshots(), None, 60).batches] == [
        ("engine-2",)
    ]
