"""The decisions of a rollout: consent, locking, the order of its steps, and when it is rolled back."""

import json
import time

import pytest
import yaml
from ansible_collections.k3prov.cluster.plugins.modules import change, services

from k3prov.common import paths
from k3prov.ops.deploy.rollout import plan_rollout
from tests.ops.deploy.simulated import BAD, Hosts
from tests.ops.deploy.test_change import ALL, NEW, serving

LOCK = "/var/lib/k3prov/lock.json"


def apply(hosts, settings, **options):
    return hosts.drive(hosts.state(plan_rollout(hosts.cluster(**settings)), **options))


def locked(hosts):
    return [name for name, host in hosts.items() if LOCK in host.disk]


def lock_as_another_run(host):
    host.disk[LOCK] = json.dumps({"who": "ann@far", "machine": "far", "pid": 7, "until": time.time() + 900})


def test_a_first_launch_stops_nothing_and_does_not_say_so():
    hosts = Hosts(2)
    assert not apply(hosts, {}).needs_consent
    assert [step.title for step in hosts.steps] == [
        "Lock the first host",
        "Lock the other hosts",
        "Record the deployment on its hosts",
        "Mark the hosts as changing",
        "Write the files",
        "Start the engines",
        "Wait for the engines to answer",
        "Record the launch as good",
        "Unlock the hosts",
    ]


def test_a_rolling_update_drains_each_replica_and_tests_the_first():
    hosts = serving()
    apply(hosts, NEW)
    replica = "guard begin deregister drain recheck drain write start wait"
    assert " ".join(step.name for step in hosts.steps) == (
        f"lock lock mark {replica} canary register save {replica} register save unlock"
    )
    assert (hosts.having("--new"), locked(hosts)) == (ALL, [])


def test_only_a_rollout_that_interrupts_needs_consent():
    hosts = serving()
    rollout = plan_rollout(hosts.cluster(**NEW))
    assert [hosts.state(rollout, yes=yes).needs_consent for yes in (False, True)] == [True, False]
    unchanged = hosts.state(plan_rollout(hosts.cluster()))
    assert (unchanged.idle, unchanged.needs_consent) == (True, False)


@pytest.mark.parametrize("fault", ["exit", "canary"])
def test_a_failed_batch_is_rolled_back_and_no_later_one_begins(fault):
    hosts = serving()
    hosts.canary_passes = fault != "canary"
    state = apply(hosts, NEW if fault == "canary" else {"extra_args": [BAD]})
    assert (bool(state.undo_causes), state.failures, state.batch_number) == (True, {}, 0)
    assert (hosts.starts(), hosts.having("serve"), hosts.having("--new")) == (["n1", "n2"], ALL, [])
    assert (len(hosts["n1"].workers), locked(hosts), plan_rollout(hosts.cluster()).batches) == (2, [], ())


def test_a_failure_in_the_last_batch_is_rolled_back_and_unlocked_too():
    hosts = serving(2, replicas=1)
    state = apply(hosts, {"extra_args": [BAD]})
    assert (bool(state.undo), hosts.having("serve"), locked(hosts)) == (True, ["n1", "n2"], [])


def test_no_rollback_leaves_the_failed_launch_and_unlocks():
    hosts = serving()
    state = apply(hosts, {"extra_args": [BAD]}, no_rollback=True)
    assert (state.undo, hosts.having("serve"), locked(hosts)) == (None, ["n3", "n4"], [])


def test_a_lock_on_any_host_stops_the_rollout_before_a_change_unless_it_is_taken_over():
    hosts = serving()
    lock_as_another_run(hosts["n3"])
    state = apply(hosts, NEW)
    assert (state.locked_by.who, state.batch_number, state.undo) == ("ann@far", None, None)
    assert (list(state.failures), hosts.starts(), locked(hosts)) == (["n3"], [], ["n3"])
    state = apply(hosts, NEW, take_over=True)
    assert (state.locked_by, hosts.having("--new"), locked(hosts)) == (None, ALL, [])


def test_a_run_that_has_lost_the_lock_does_not_roll_back():
    hosts = serving()
    hosts.after_request = lambda: "vllm" in hosts["n1"].running or lock_as_another_run(hosts["n1"])
    state = apply(hosts, NEW)
    assert (state.errors[0].document, state.undo) == ({"locked_by": "ann@far"}, None)
    assert "read_revisions" not in [step.name for step in hosts.steps]


def test_a_broken_spare_is_left_out_and_a_broken_rank_stops_the_rollout():
    hosts = serving(5, {"vllm": ALL, "spare": ["n5"]})
    hosts["n5"].broken = True
    state = apply(hosts, NEW)
    assert (state.failed_spares, hosts.having("--new")) == (
        {"n5": "n5 could not be changed: disk full."},
        ALL,
    )
    hosts["n4"].broken = True
    assert (list(apply(hosts, {}).failures), hosts.having("--new")) == (["n4"], ALL)


def test_the_modules_document_every_step_and_argument_of_a_rollout():
    hosts, sent = serving(hf_token="old"), set()
    for host in hosts.values():
        host.run = lambda request, secrets, run=host.run: sent.update(request) or run(request, secrets)
    apply(hosts, {"extra_args": [BAD], "hf_token": "new"})
    documented = yaml.safe_load(services.DOCUMENTATION)["options"]
    accepted = {name: kind for kind, names in services._OPTIONS.items() for name in names.split()}
    assert {name: option["type"] for name, option in documented.items()} == accepted | {"secrets": "dict"}
    assert "restore_secrets" in sent and sent <= accepted.keys()
    steps = {step.name for step in hosts.steps} - {"guard", "recheck", "drain", "wait", "canary"}
    assert steps <= set(yaml.safe_load(change.DOCUMENTATION)["options"]["step"]["choices"])
    assert hosts["n1"].disk[paths.SECRETS] == "HF_TOKEN=old\n"


def test_a_launch_that_served_is_not_rolled_back_when_one_host_cannot_save_it():
    hosts = serving()
    run = hosts["n2"].run
    hosts["n2"].run = lambda request, secrets: (
        {"error": "full"} if "finish" in request else run(request, secrets)
    )
    state = apply(hosts, NEW)
    assert (list(state.failures), state.undo, hosts.having("--new")) == (["n2"], None, ["n1", "n2"])
    assert (hosts["n1"].starts.count("vllm"), locked(hosts)) == (1, [])
    hosts["n2"].run = run
    hosts.starts()
    apply(hosts, NEW)
    assert (hosts.starts(), hosts.having("--new")) == (["n3", "n4"], ALL)


def test_a_wait_that_ends_without_a_result_fails_its_batch():
    hosts = serving()
    state = hosts.state(plan_rollout(hosts.cluster(**NEW)))
    state.select_batch(0)
    state.monitor_of("engines", 0).answers = dict.fromkeys(state.batch.phases[0].servers, "Paris")
    state.end_wait("")
    assert not state.failures
    state.select_batch(1)
    state.end_wait("Timed out after 5 seconds.")
    assert state.errors[0].headline.endswith("ended early: Timed out after 5 seconds.")
    assert state.should_undo and state.skips("save", "n3")


def test_a_spare_that_was_left_out_is_unlocked():
    hosts = serving(5, {"vllm": ALL, "spare": ["n5"]})
    state = hosts.state(plan_rollout(hosts.cluster(**NEW)))
    hosts.after_request = lambda: LOCK in hosts["n5"].disk and state.record("write", "n5", {"error": "full"})
    assert (list(hosts.drive(state).failed_spares), locked(hosts)) == (["n5"], [])
