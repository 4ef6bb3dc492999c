"""Before an engine is drained, another must be taking requests."""

import pytest

from k3prov.common import paths
from k3prov.report.change import consent_report
from tests.ops.deploy.simulated import KilledError
from tests.ops.deploy.test_change import NEW, serving


def replicas(count=2, **settings):
    hosts = serving(count, replicas=count, **settings)
    hosts.fewest_serving = count
    return hosts


def killed_at(hosts, step, **settings):
    hosts.kill_at = (step, 0)
    with pytest.raises(KilledError):
        hosts.do("present", **settings)


def states(hosts):
    return [engine["state"] for engine in hosts.status().document["engines"].values()]


@pytest.mark.parametrize("goal", ["restart", "drain", "absent"])
def test_an_engine_that_a_killed_apply_left_off_the_list_is_put_back_first(goal):
    hosts = replicas()
    killed_at(hosts, "drain", **NEW)
    assert (states(hosts), hosts.status().status) == (["unlisted", "serving"], 1)
    hosts.do(goal, only_engine="engine-2")
    assert (hosts.fewest_serving, states(hosts)[0]) == (1, "serving")


def test_the_engine_that_gets_no_requests_restarts_first():
    hosts = replicas()
    hosts["n1"].workers.remove("http://192.0.2.2:8001")
    for goal, settings in (("restart", {}), ("present", NEW)):
        batches = hosts.command(goal, **settings).rollout.batches
        assert [batch.engines for batch in batches] == [("engine-2",), ("engine-1",)]


def test_a_launch_that_failed_smoke_is_never_put_back():
    hosts = replicas()
    hosts.canary_passes = False
    hosts.drive(hosts.command("present", **NEW, no_rollback=True))
    state = hosts.command("restart", only_engine="engine-2", yes=True)
    assert (state.needs_consent, state.rollout.last_engines) == (True, ("engine-2",))


def test_yes_does_not_cover_the_last_engine_of_several():
    hosts = replicas()
    hosts["n1"].running.pop("vllm")
    state = hosts.command("present", **NEW, only_engine="engine-2", yes=True)
    report = consent_report(state.hosts, state.rollout, needs_outage=state.needs_outage)
    assert state.needs_consent and "--allow-outage" in report.text.rpartition("\n\n")[2]
    assert not hosts.command(
        "present", **NEW, only_engine="engine-2", yes=True, allow_outage=True
    ).needs_consent
    # The whole apply starts the dead one first.
    hosts.do("present", **NEW)
    assert hosts.fewest_serving == 1


@pytest.mark.parametrize(("count", "settings"), [(1, NEW), (2, {"api_key": "another-key"})])
def test_yes_covers_an_outage_that_no_order_could_avoid(count, settings):
    assert not replicas(count, api_key="first-key").command("present", **settings, yes=True).needs_consent


def test_each_pool_needs_an_engine_of_its_own():
    groups = {"prefill": ["n1", "n2"], "decode": ["n3", "n4"]}
    hosts = serving(4, groups, replicas=2)
    hosts.do("drain", only_engine="prefill-1")
    assert hosts.command("restart", only_engine="prefill-2").needs_outage
    assert not hosts.command("restart", only_engine="decode-1").needs_outage


def test_it_waits_for_the_other_engine_and_gives_up_with_nothing_changed():
    hosts = replicas()
    state, disk = hosts.command("present", **NEW, only_engine="engine-1"), dict(hosts["n1"].disk)
    launch = hosts["n2"].running.pop("vllm")
    hosts.drive(state)
    assert "engine-1 was not stopped" in state.errors[0].headline
    assert (state.undo, hosts["n1"].disk.keys(), hosts.having("--new")) == (None, disk.keys(), [])
    assert (hosts["n1"].events[-1]["result"], paths.WATCHDOG in hosts["n1"].running) == ("failed", True)

    hosts["n2"].running["vllm"] = launch
    state = hosts.command("present", **NEW, only_engine="engine-1")
    del hosts["n2"].running["vllm"]
    hosts.while_waiting = lambda: hosts["n2"].running.update(vllm=launch)
    assert (hosts.drive(state).errors, hosts.having("--new"), hosts.fewest_serving) == ([], ["n1"], 1)


def test_an_engine_takes_requests_again_if_the_other_dies_during_its_drain():
    hosts, seen = replicas(), []
    launch = hosts["n2"].running["vllm"]

    def dies():
        seen.append(("drain", len(hosts["n1"].workers)))
        if len(seen) == 1:
            del hosts["n2"].running["vllm"]

    def recovers():
        seen.append(("wait", len(hosts["n1"].workers)))
        hosts["n2"].running["vllm"] = launch

    hosts.while_draining, hosts.while_waiting = dies, recovers
    hosts.do("restart", only_engine="engine-1")
    assert seen == [("drain", 1), ("wait", 2), ("drain", 1)]


def test_down_drains_one_engine_and_leaves_the_gateway_its_secrets():
    hosts = replicas(api_key="first-key")
    hosts.do("absent", only_engine="engine-1")
    assert " ".join(step.name for step in hosts.steps) == (
        "log guard deregister drain recheck drain stop_watchdog remove log"
    )
    assert paths.SECRETS in hosts["n1"].disk and "vllm" not in hosts["n1"].running
    hosts.do("absent", only_engine="engine-2")
    assert not [path for path in hosts["n2"].disk if path.startswith((paths.CONFIG, paths.STATE_DIR))]


def test_down_asks_only_on_a_terminal():
    hosts = replicas()
    asks = [hosts.command("absent", **flags).needs_consent for flags in ({}, {"confirm": True})]
    assert asks == [False, True]
    assert not hosts.command("absent", confirm=True, yes=True).needs_consent


def test_an_engine_that_was_down_when_it_was_read_is_drained_all_the_same():
    hosts = replicas()
    del hosts["n2"].running["vllm"]
    first, _ = hosts.command("present", **NEW).rollout.batches
    assert (first.interrupts, first.drains, list(first.guard.checks)) == (False, ("n2",), ["n1"])


@pytest.mark.parametrize("other", ["removed", "unreachable"])
def test_down_does_not_wait_for_an_engine_that_is_gone(other):
    hosts = replicas()
    if other == "removed":
        hosts.do("absent", only_engine="engine-2")
    else:
        hosts.dead = {"n2"}
    assert hosts.command("absent", only_engine="engine-1").rollout.batches[0].guard.checks == {}


def test_under_prefill_decode_nothing_waits_for_an_engine_that_the_router_cannot_list_yet():
    hosts = serving(3, {"prefill": ["n1"], "decode": ["n2"], "spare": ["n3"]}, replicas=1)
    hosts.groups = {"prefill": ["n1"], "decode": ["n3"], "spare": ["n2"]}
    state = hosts.command("present")
    assert state.needs_consent and not any(batch.guard.checks for batch in state.rollout.batches)
