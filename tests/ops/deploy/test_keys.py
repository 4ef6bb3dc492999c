"""Changes of k3prov_api_keys, on simulated hosts."""

import pytest

from k3prov.ops.deploy import rollback
from k3prov.ops.deploy.rollout import plan_rollout
from k3prov.plan.gateway.keys import OWNERS_FILE
from tests.ops.deploy.simulated import BAD, Hosts, KilledError
from tests.ops.deploy.test_change import ALL, NEW, serving

A, AB = {"a": "key-of-a"}, {"a": "key-of-a", "b": "key-of-b"}


def anywhere(hosts, key):
    return any(key in text for host in hosts.values() for text in host.disk.values())


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize("shared", [None, "shared"])
def test_adding_changing_and_revoking_only_reload_the_gateway(shared, replicas):
    hosts = serving(2, replicas=replicas, api_key=shared, api_keys=None if shared else A)
    for keys in (AB, {"a": {"key": "new", "max_concurrent": 3}}, None if shared else A):
        rollout = plan_rollout(hosts.cluster(api_keys=keys))
        changed = {host: (diff.stop, diff.reload) for host, diff in rollout.diffs.items() if diff}
        assert (changed, rollout.interrupts) == ({"n1": ((), ("gateway",))}, ())
        hosts.run(rollout)
        assert not plan_rollout(hosts.cluster(api_keys=keys)).batches
    assert (hosts.starts(), anywhere(hosts, "key-of-b")) == ([], False)


def test_the_first_key_restarts_no_engine_behind_a_router():
    hosts = serving()
    hosts.apply(api_keys=A)
    assert (hosts.starts(), "firewall" in hosts["n3"].running) == ([], True)


def test_the_shared_key_is_given_up_one_engine_at_a_time():
    hosts = serving(api_key="shared", api_keys=A)
    rollout = plan_rollout(hosts.cluster(api_key=None))
    assert [batch.engines for batch in rollout.batches if batch.engines] == [("engine-1",), ("engine-2",)]


@pytest.mark.parametrize("after", [{"api_keys": A}, {"api_keys": None, "api_key": "shared"}])
def test_a_rollback_goes_to_the_launch_before_with_todays_keys(after):
    hosts = serving(api_keys=AB, api_key=after.get("api_key"))
    hosts.apply(**NEW)
    hosts.apply(**NEW, **after)
    hosts.run(rollback.roll_back(hosts.snapshots(), None, 60))
    assert (hosts.having("--new"), anywhere(hosts, "key-of-b")) == ([], False)
    assert not plan_rollout(hosts.cluster(**after)).batches


@pytest.mark.parametrize("more", [{}, {"gateway_max_body_mib": 9}, {"replicas": 4}, {"api_key": None}])
def test_a_key_is_revoked_first_and_stays_so_when_the_launch_is_rolled_back(more):
    hosts = serving(api_keys=AB, api_key="shared")
    state = hosts.drive(hosts.state(plan_rollout(hosts.cluster(api_keys=A, extra_args=[BAD], **more))))
    assert (state.batch_number, bool(state.undo)) == (1, True)
    assert ("key-of-a" in hosts["n1"].disk[OWNERS_FILE], anywhere(hosts, "key-of-b")) == (True, False)


@pytest.mark.parametrize(
    ("history", "said"),
    [
        ([{"api_keys": A}, {}], "would lack k3prov_api_keys"),
        ([{}, {"api_keys": AB}, {"api_keys": A}], "anyone would get in"),
        ([{"api_key": "key-of-b"}, {"api_keys": AB}, {"api_keys": A}], "another k3prov_api_key"),
    ],
)
def test_a_rollback_that_would_change_who_gets_in_is_refused(history, said):
    hosts = Hosts(4, replicas=2)
    for settings in history:
        hosts.apply(**settings)
    with pytest.raises(rollback.RefusedError, match=said):
        rollback.roll_back(hosts.snapshots(), None, 60)


def test_the_keys_move_with_the_gateway():
    hosts = serving(4, {"vllm": ALL, "router": ["n1"]}, api_keys=A, api_key="shared")
    hosts.groups = {"vllm": ALL, "router": ["n2"]}
    hosts.apply()
    assert [OWNERS_FILE in hosts[host].disk for host in ("n1", "n2")] == [False, True]
    with pytest.raises(rollback.RefusedError, match="on n1 that would lack"):
        rollback.roll_back(hosts.snapshots(), None, 60)


def test_keys_that_an_interrupted_change_wrote_are_loaded_by_the_next():
    hosts = serving(api_keys=AB)
    hosts.kill_at = ("save", 0)
    with pytest.raises(KilledError):
        hosts.apply(api_keys=A)
    assert "gateway" in plan_rollout(hosts.cluster(api_keys=A)).diffs["n1"].reload
