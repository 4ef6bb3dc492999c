"""`drain`, `resume`, `--use-spares` and `--canary`."""

import pytest

from k3prov.common.errors import InputError
from k3prov.facts import cluster_record
from k3prov.ops.deploy.rollback import RefusedError
from k3prov.plan.cluster import build_cluster
from tests.checks.faults import lacks, smi
from tests.ops.deploy.simulated import BAD, Hosts, KilledError
from tests.ops.deploy.test_change import ALL, NEW, serving
from tools.machines import machine

WITH_SPARES = {"vllm": ALL, "spare": ["n5", "n6"]}


def states(hosts, **settings):
    return {name: engine["state"] for name, engine in hosts.status(**settings).document["engines"].items()}


def test_a_drained_host_takes_its_whole_engine_out_until_it_is_resumed():
    hosts = serving(6, replicas=3)
    state = hosts.do("drain", matched=("n4",), reason="a fan")
    assert (state.needs_consent, hosts.having("serve")) == (False, ["n1", "n2", "n5", "n6"])
    assert hosts["n3"].disabled == hosts["n4"].disabled == {"vllm", "watchdog"}
    status = hosts.status()
    assert (status.status, states(hosts)["engine-2"]) == (0, "drained")
    assert "n4: drained by op on" in status.text and "a fan" in status.text
    assert hosts.command("present").idle and hosts.command("drain", matched=("n4",)).idle

    for goal, settings in (("present", NEW), ("restart", {}), ("rollback", {}), ("present", NEW)):
        hosts.do(goal, **settings)
        assert hosts.starts() == ["n1", "n2", "n5", "n6"]
    with pytest.raises(RefusedError, match="resume"):
        hosts.command("restart", only_engine="engine-2")

    hosts.do("present", resume=True, **NEW)
    assert (hosts.starts(), len(hosts.having("--new")), len(hosts["n1"].workers)) == (["n3", "n4"], 6, 3)
    assert not hosts["n3"].disabled and hosts.command("present", **NEW).idle
    assert [event["command"] for event in hosts["n1"].events[3::2]][::5] == ["drain", "resume"]


def test_the_router_on_a_drained_host_still_follows_the_inventory():
    hosts = serving(3, replicas=3)
    hosts.do("drain", only_engine="engine-1")
    hosts.do("present", balancer_image="haproxy:9", **NEW)
    assert (hosts.starts("router"), hosts.having("serve")) == (["n1"], ["n2", "n3"])
    assert hosts.command("present", balancer_image="haproxy:9", **NEW).idle
    hosts.do("rollback")
    assert (hosts.starts("router"), hosts.having("serve"), hosts.having("--new")) == (
        ["n1"],
        ["n2", "n3"],
        [],
    )
    assert hosts.status().status == 0


@pytest.mark.parametrize("fault", ["off", "no driver", "no runtime"])
def test_apply_goes_around_a_drained_host_whatever_its_state(fault):
    hosts = serving(6, replicas=3)
    hosts.do("drain", only_engine="engine-2")
    if fault == "off":
        hosts.dead = {"n3"}
    else:
        lacks("nvidia-smi" if fault == "no driver" else "docker")(hosts["n3"].machine)
    hosts.do("present", **NEW)
    assert hosts.having("--new") == ["n1", "n2", "n5", "n6"]
    assert (hosts.status(**NEW).status, states(hosts)["engine-2"]) == (0, "drained")


def test_a_dead_host_can_be_drained_and_is_stopped_when_it_is_back():
    hosts = serving(3, replicas=3)
    hosts.dead = {"n3"}
    hosts.do("drain", only_engine="engine-3")
    assert (hosts.status().status, states(hosts)["engine-3"]) == (0, "drained")
    hosts.dead = set()
    assert states(hosts)["engine-3"] == "draining"
    hosts.do("present")
    assert (hosts.having("serve"), states(hosts)["engine-3"]) == (["n1", "n2"], "drained")


@pytest.mark.parametrize("finish", ["drain", "present"])
def test_a_drain_that_is_killed_is_finished(finish):
    hosts = serving()
    hosts.kill_at = ("drain", 0)
    with pytest.raises(KilledError):
        hosts.do("drain", only_engine="engine-2")
    assert states(hosts)["engine-2"] == "draining"
    hosts.do(finish, **({"only_engine": "engine-2"} if finish == "drain" else {}))
    assert hosts.having("serve") == ["n1", "n2"]


@pytest.mark.parametrize("replicas", [1, 2])
def test_the_last_engine_is_drained_only_after_a_yes_and_apply_does_not_wait_for_it(replicas):
    hosts = serving(replicas, replicas=replicas, api_key="first-key")
    if replicas == 2:
        hosts.do("drain", only_engine="engine-2")
    assert hosts.command("drain", only_engine="engine-1").needs_consent
    assert not hosts.do("drain", only_engine="engine-1", yes=True).needs_consent
    assert "every engine is drained" in hosts.status().headline
    assert hosts.command("present", **NEW).idle
    hosts.do("present", resume=True)
    assert hosts.status().status == 0


def test_a_host_that_missed_the_resume_does_not_bring_the_mark_back():
    hosts = serving(3, replicas=3)
    hosts.do("drain", only_engine="engine-2")
    stale = hosts["n3"].disk[cluster_record.FILE]
    hosts.do("present", resume=True)
    hosts["n3"].disk[cluster_record.FILE] = stale
    assert states(hosts)["engine-2"] == "serving"
    assert hosts.do("present").rollout.record_changes == ("a new copy of cluster.json for n3",)
    assert hosts.command("present").idle


def kill(hosts, name, *peers):
    hosts.dead.add(name)
    for peer in peers:
        del hosts[peer].running["vllm"]


def test_a_spare_takes_a_dead_hosts_place_with_no_yes_and_keeps_it():
    hosts = serving(6, WITH_SPARES)
    assert hosts.command("present", use_spares=True).idle
    kill(hosts, "n3", "n4")
    assert not hosts.do("present", use_spares=True).needs_consent
    assert (hosts.starts(), hosts.planned.engines["n4"].hosts) == (["n4", "n5"], ("n5", "n4"))
    assert hosts["n1"].workers == {"http://192.0.2.1:8001", "http://192.0.2.5:8001"}
    assert hosts.command("present").idle and hosts.status().document["replaced"] == {"n3": "n5"}
    assert (hosts.status().status, states(hosts)) == (0, {"engine-1": "serving", "engine-2": "serving"})
    with pytest.raises(RefusedError, match="before n5 took the place of n3"):
        hosts.command("rollback")
    hosts.do("restart")
    assert hosts.starts() == ["n1", "n2", "n4", "n5"]

    # The old host is no spare until it is resumed.
    hosts.dead = set()
    hosts.do("present")
    assert not hosts["n3"].running and hosts.starts() == []
    kill(hosts, "n5", "n4")
    hosts.do("present", use_spares=True)
    assert hosts.planned.maintenance.replaced == {"n3": "n6"}

    hosts.do("present", resume=True, matched=("n3",))
    hosts.do("drain", matched=("n6",))
    hosts.do("present", use_spares=True)
    assert (hosts.planned.maintenance.replaced, hosts["n6"].running) == ({}, {})
    assert hosts.status().document["engines"]["engine-2"]["hosts"] == ("n3", "n4")


def test_an_inventory_that_is_edited_to_match_changes_no_launch():
    hosts = serving(6, WITH_SPARES)
    kill(hosts, "n3", "n4")
    hosts.do("present", use_spares=True)
    hosts.groups = {"vllm": ["n1", "n2", "n5", "n4"], "spare": ["n3", "n6"]}
    assert (hosts.command("present").rollout.batches, hosts.planned.maintenance.replaced) == ((), {})


def test_a_host_that_only_ssh_cannot_reach_is_not_replaced():
    hosts = serving(3, {"vllm": ["n1", "n2"], "spare": ["n3"]})
    hosts.dead, hosts.works = {"n2"}, lambda url: True
    inventory = hosts.inventory(use_spares=True)
    assert hosts.request_for(inventory).maintenance.replaced == {}


def test_the_router_stays_on_a_drained_host_that_a_spare_replaces():
    hosts = serving(6, WITH_SPARES)
    hosts.do("drain", matched=("n1",))
    hosts.do("present", use_spares=True)
    assert (hosts.starts(), hosts.starts("router")) == (["n2", "n5"], [])
    assert (hosts.planned.plan.endpoint_host, "vllm" in hosts["n1"].running) == ("n1", False)
    assert hosts.command("present").idle and hosts.status().status == 0


def test_a_spare_must_be_healthy_and_in_the_engines_nvlink_domain():
    hosts = Hosts(7, {"vllm": ALL, "spare": ["n7", "n5", "n6"]}, "gb300", replicas=2)
    for number, host in enumerate(hosts.values(), start=1):
        host.machine = machine("gb300", f"n{number}", number, rack=6)
    hosts.do("present")
    smi("<current_mig>Disabled", "<current_mig>Enabled")(hosts["n5"].machine)
    kill(hosts, "n4", "n3")
    hosts.do("present", use_spares=True)
    assert hosts.planned.maintenance.replaced == {"n4": "n6"}

    kill(hosts, "n2", "n1")
    assert hosts.command("present", use_spares=True).idle
    (note,) = hosts.planned.request.notes
    assert (
        "n7 is in another NVLink domain" in note and "n5 fails gpu.mode" in note and "n4 is drained" in note
    )
    assert hosts.planned.request.unreplaced == ("n2",)


def test_a_canary_changes_some_engines_and_the_next_apply_is_the_same_revision():
    hosts = serving(3, replicas=3)
    rollout = hosts.do("present", canary=1, **NEW).rollout
    assert (hosts.starts(), rollout.held, rollout.batches[0].canary) == (
        ["n1"],
        ("engine-2", "engine-3"),
        "engine-1",
    )
    engines = hosts.status(**NEW).document["engines"]
    assert ([engine["revision"] for engine in engines.values()], hosts.status(**NEW).status) == ([2, 1, 1], 0)
    hosts.do("rollback")
    assert (hosts.starts(), hosts.having("--new")) == (["n1"], [])

    hosts.do("present", canary=2, **NEW)
    assert hosts.starts() == ["n1", "n2"]
    hosts.do("present", **NEW)
    assert hosts.starts() == ["n3"]
    hosts.do("rollback")
    assert hosts.having("--new") == []


def test_a_canary_that_fails_is_rolled_back():
    hosts = serving()
    state = hosts.drive(hosts.command("present", canary=1, extra_args=[BAD]))
    assert (bool(state.undo), hosts.having("serve"), hosts["n1"].events[-1]["result"]) == (
        True,
        ALL,
        "rolled back",
    )


def test_a_canary_is_refused_where_the_engines_must_change_together():
    with pytest.raises(InputError, match=r"--canary: .* only together"):
        serving(api_key="first-key").command("present", canary=1, api_key="another-key")


def test_a_drain_during_another_runs_staging_or_before_its_lock_is_not_undone():
    hosts = serving(3, replicas=3)
    waiting, request = hosts.command("present", **NEW), hosts.planned.request
    hosts.do("drain", only_engine="engine-3")
    assert "Someone else changed" in hosts.drive(waiting).errors[0].headline
    assert hosts.having("--new") == []

    inventory = hosts.inventory()
    assert build_cluster(inventory, hosts.probe(inventory), request).out_of_service == {"n3"}
    resuming = hosts.request_for(inventory, resume=True)
    hosts.do("drain", only_engine="engine-2")
    with pytest.raises(InputError, match="meanwhile"):
        build_cluster(inventory, hosts.probe(inventory), resuming)


def test_a_replaced_host_that_returns_with_its_engine_running_is_cleared_with_no_yes():
    hosts = serving(3, {"vllm": ["n1", "n2"], "spare": ["n3"]})
    hosts.dead = {"n2"}
    hosts.do("present", use_spares=True)
    hosts.dead = set()
    assert hosts.status().document["engines"]["engine-2"]["hosts"] == ("n3",)
    assert not hosts.do("present", use_spares=True).needs_consent
    assert hosts.having("serve") == ["n1", "n3"]


def test_a_drained_canary_does_not_send_the_others_back_a_revision():
    hosts = serving(4, {"vllm": ["n2", "n3", "n4"], "router": ["n1"]}, replicas=3)
    hosts.do("present", **NEW)
    hosts.do("present", canary=1, extra_args=["--newer"])
    hosts.do("drain", only_engine="engine-1")
    with pytest.raises(RefusedError, match="Only the drained n2 has the newest change"):
        hosts.command("rollback")


def test_a_resumed_engine_is_not_rolled_back_past_what_it_missed():
    hosts = serving(3, replicas=3, api_key="revoked-key")
    hosts.do("drain", only_engine="engine-3")
    hosts.settings["api_key"] = "second-key"
    hosts.do("present")
    hosts.do("present", **NEW)
    hosts.do("present", resume=True, **NEW)
    with pytest.raises(RefusedError, match="not saved on n3"):
        hosts.command("rollback")
    hosts.do("drain", only_engine="engine-3")
    hosts.do("rollback")
    assert hosts.having("--new") == []


def test_a_host_that_was_off_during_a_change_joins_that_revision():
    hosts = serving(3, replicas=3)
    hosts.do("drain", only_engine="engine-3")
    hosts.dead = {"n3"}
    hosts.do("present", **NEW)
    hosts.dead = set()
    hosts.do("present", resume=True, **NEW)
    hosts.do("rollback")
    assert (hosts.having("--new"), len(hosts.having("serve"))) == ([], 3)


def test_resume_does_not_give_one_engine_another_model_name():
    hosts, renamed = serving(), {"extra_args": ["--served-model-name", "other"]}
    hosts.do("drain", only_engine="engine-2")
    with pytest.raises(InputError, match="resume: the other engines serve moonshotai/Kimi-K3, and not other"):
        hosts.command("present", resume=True, **renamed)


def test_resuming_the_only_engine_also_brings_its_front_up_to_date():
    hosts = serving(1, replicas=1)
    hosts.do("drain", only_engine="engine-1", yes=True)
    hosts.do("present", resume=True, only_engine="engine-1", api_key="first-key")
    assert "gateway" in hosts["n1"].running and hosts.command("present", api_key="first-key").idle


def test_a_timer_replaces_a_dead_host_during_a_canary_and_restarts_no_other_engine():
    hosts = serving(4, {"vllm": ["n1", "n2", "n3"], "spare": ["n4"]}, replicas=3)
    hosts.do("present", canary=1, **NEW)
    assert hosts.starts() == ["n1"] and hosts.command("present", use_spares=True, **NEW).idle
    kill(hosts, "n3")
    state = hosts.do("present", use_spares=True, **NEW)
    assert (state.needs_consent, state.rollout.held, hosts.starts()) == (False, ("engine-2",), ["n4"])
    assert hosts["n1"].workers == {f"http://192.0.2.{n}:8001" for n in (1, 2, 4)}


@pytest.mark.parametrize("routers", [{}, {"router": ["n1", "n2"]}])
def test_a_timer_needs_no_yes_when_a_replaced_router_host_returns(routers):
    hosts = serving(3, {"vllm": ["n1", "n2"], "spare": ["n3"]} | routers)
    kill(hosts, "n1")
    hosts.do("present", use_spares=True)
    hosts.dead = set()
    hosts.starts()
    assert not any(hosts.do("present", use_spares=True).needs_consent for _ in range(2))
    assert hosts.starts() == []


def test_a_drained_host_that_runs_nothing_is_remembered_until_down():
    hosts = serving(2, {"vllm": ["n1"], "spare": ["n2"]}, replicas=1)
    hosts.do("drain", matched=("n1",), yes=True)
    hosts.do("present", use_spares=True)
    hosts.dead = {"n2"}
    hosts.do("present", use_spares=True)
    assert (hosts.planned.request.unreplaced, hosts["n1"].running) == (("n2",), {})
    hosts.dead = set()
    hosts.do("absent")
    hosts.do("present")
    assert hosts.having("serve") == ["n1"]


def test_a_dead_engine_with_no_record_is_not_taken_for_a_misspelt_one():
    hosts = serving(3, replicas=3)
    for host in hosts.values():
        del host.disk[cluster_record.FILE]
    hosts.dead = {"n3"}
    with pytest.raises(InputError, match="If it is on n3, use --limit"):
        hosts.command("drain", only_engine="engine-3")
