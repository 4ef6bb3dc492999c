"""A deployment owns its hosts, whatever the inventory calls them."""

import pytest

from k3prov.common import paths
from k3prov.facts import cluster_record
from k3prov.facts.deployed import SAVED_STATE, needs_saved_state, saved_state
from k3prov.ops.deploy.rollback import RefusedError
from tests.ops.deploy.test_change import ALL, NEW, serving

SECOND = {"vllm": ["n3", "n4"]}


def as_second_inventory(hosts, groups=SECOND, **settings):
    """It has only the hosts of its groups."""
    hosts.groups, hosts.settings = groups, hosts.settings | {"replicas": 1} | settings
    hosts.outside = set(hosts) - {host for members in groups.values() for host in members}


@pytest.mark.parametrize("name", ["test", None])
@pytest.mark.parametrize("goal", ["present", "restart", "rollback", "absent", "drain"])
def test_no_command_touches_the_host_of_another_name(goal, name):
    hosts = serving(name="prod")
    as_second_inventory(hosts, name=name)
    with pytest.raises(RefusedError, match=r"deployment\.owner: the deployment prod has n3, n4"):
        hosts.command(goal, matched=("n3",))
    assert hosts.status().document["mismatches"] == ["the deployment prod has n3, n4"]


def test_naming_and_renaming_a_deployment_restarts_nothing():
    hosts = serving()
    hosts.do("drain", only_engine="engine-2")
    for settings in ({"name": "prod"}, {"name": "eu", "waive": ["deployment.owner"]}):
        state = hosts.do("present", **settings)
        assert (state.rollout.batches, state.needs_consent) == ((), False)
    assert hosts.command("present", name="eu").idle
    assert list(hosts.status(name="eu").document["drained"]) == ["n3", "n4"]


def test_a_deployment_with_no_record_needs_no_change():
    hosts = serving()
    for host in hosts.values():
        del host.disk[cluster_record.FILE]
    assert hosts.command("present").idle


@pytest.mark.parametrize("has_record", [True, False])
@pytest.mark.parametrize(
    ("groups", "names", "addresses"),
    [
        (SECOND, ("n1",), ("192.0.2.1",)),
        ({"vllm": ["n1", "n2"]}, ("n3",), ("192.0.2.3",)),
        ({"vllm": ["n4"]}, ("n1", "n3"), ("192.0.2.1", "n3")),
    ],
)
def test_without_names_a_change_that_cuts_off_other_hosts_needs_a_yes(groups, names, addresses, has_record):
    hosts = serving(api_key="first-key")
    for host in hosts.values() if not has_record else ():
        del host.disk[cluster_record.FILE]
    as_second_inventory(hosts, groups)
    state = hosts.command("present")
    assert (state.rollout.cut_off, state.needs_consent) == (names if has_record else addresses, True)


def test_the_owner_may_drop_its_own_hosts():
    hosts = serving(name="prod")
    as_second_inventory(hosts, {"vllm": ["n1", "n2"]})
    assert hosts.command("present").rollout.cut_off == ()


def test_status_fails_once_a_second_inventory_has_taken_an_engine():
    hosts = serving()
    as_second_inventory(hosts, port=8001)
    hosts.do("present")
    as_second_inventory(hosts, {"vllm": ALL}, replicas=2, port=8000)
    report = hosts.status()
    assert report.status == 1
    assert (
        "n3, n4: deployed for http://192.0.2.3:8001/v1, and not for http://192.0.2.1:8000/v1"
        in report.headline
    )


def test_status_fails_when_the_inventory_has_other_engines():
    report = serving().status(replicas=4)
    assert (
        report.status == 1
        and "an engine runs on n1 and n2, and the inventory has one on n1" in report.headline
    )


@pytest.mark.parametrize(
    "names", [{"n2": "b"}, {"n1": "a", "n2": "b", "n3": "c", "n4": "d"}, {"n1": "n2", "n2": "n1"}]
)
@pytest.mark.parametrize("settings", [{}, {"watchdog": False}])
def test_renaming_hosts_changes_nothing_and_rollback_still_works(names, settings):
    hosts = serving(**settings)
    hosts.do("present", **NEW)
    hosts.rename(**names)
    status = hosts.status(**NEW)
    assert hosts.command("present", **NEW).idle and status.status == 0
    assert status.document["engines"]["engine-1"]["hosts"] == tuple(hosts)[:2]
    hosts.do("restart")
    assert hosts.command("present", **NEW).idle

    hosts.do("rollback")
    assert hosts.having("--new") == [] and hosts.command("present").idle
    # With the next launch the files get the new names, and the saved revision keeps the old.
    hosts.do("present", **NEW)
    hosts.do("rollback")
    assert hosts.having("--new") == [] and hosts.command("present").idle and hosts.status().status == 0


def test_after_a_rename_the_gateway_reloads_and_the_earlier_revision_stays():
    hosts = serving(api_key="first-key")
    hosts.do("present", **NEW)
    hosts.starts()
    hosts.rename(n1="a", n3="c")
    assert not hosts.do("present", **NEW).needs_consent and hosts.starts() == []
    hosts.do("rollback")
    assert hosts.having("--new") == []


def test_a_renamed_host_stays_drained():
    hosts = serving()
    hosts.do("drain", matched=("n4",))
    hosts.rename(n4="d")
    assert hosts.command("present").idle and list(hosts.status().document["drained"]) == ["d"]


@pytest.mark.parametrize("goal", ["present", "restart", "rollback"])
def test_a_truncated_state_file_is_named_and_written_again(goal):
    hosts = serving()
    host, whole = hosts["n1"], hosts["n1"].disk[paths.DEPLOYMENT_FILE]
    host.disk[paths.DEPLOYMENT_FILE] = whole[:40]
    recording = host.show().recording
    assert needs_saved_state(recording)
    host.disk[SAVED_STATE] = saved_state(
        recording, [revision.files for revision in host.revisions().values()]
    )
    report = hosts.status()
    assert (report.status, report.document["damaged"]) == (0, {"n1": (paths.DEPLOYMENT_FILE,)})
    assert "did not finish" not in report.text
    hosts.do(goal)
    assert (host.disk[paths.DEPLOYMENT_FILE], hosts.starts()) == (whole, ALL if goal == "restart" else [])


@pytest.mark.parametrize("name", ["cluster", "launches"])
def test_other_damaged_state_is_named_and_written_again(name):
    hosts, path = serving(name="prod"), f"{paths.STATE_DIR}/{name}.json"
    hosts["n3"].disk[path] = ""
    assert hosts.status().document["damaged"] == {"n3": (path,)}
    hosts.do("present")
    assert (hosts.status().document["damaged"], hosts.starts()) == ({}, [])


def test_a_second_inventory_does_not_name_an_unnamed_deployment_unasked():
    hosts = serving(3, replicas=3)
    hosts.do("drain", only_engine="engine-3", name="test")
    assert hosts.status().document["name"] is None
    as_second_inventory(hosts, {"vllm": ["n1", "n2"]}, replicas=2, name="test")
    state = hosts.command("present", only_engine="engine-1")
    assert (state.rollout.cut_off, state.needs_consent) == (("n3",), True)
