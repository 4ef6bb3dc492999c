"""Which hosts get compile caches from which, and the calls that it takes, on made-up hosts."""

import json
from dataclasses import replace

import pytest

from k3prov.agent.compile_cache.layout import COPY_RECORD
from k3prov.common import paths
from k3prov.common.stepper import Stepper
from k3prov.facts import manifest
from k3prov.facts.history import HISTORY_FILE
from k3prov.facts.manifest import Manifest
from k3prov.facts.pins import Pins, pins_file
from k3prov.facts.recording import ReadError
from k3prov.ops.stage import compile_cache
from k3prov.ops.stage.compile_cache.coordinator import CacheResult, copy_caches
from k3prov.ops.stage.compile_cache.matching import planned_copies
from k3prov.report import DONE, Report
from k3prov.report.compile_cache import with_compile_caches
from tests.ops.deploy.support import deploy, set_units
from tests.ops.stage.image.fleet import IMAGE, digest, image_id
from tests.support import cluster_of, machines

ENGINES = ["n1", "n2", "n3", "n4"]
GROUPS = {"vllm": ENGINES, "spare": ["n5"]}


def pin(hosts, build, image=IMAGE, architecture="arm64"):
    pins = Pins(build, {f"{image} {architecture}": f"digest {digest(build)} id {image_id(build)}"})
    for made in hosts.values():
        made.files[pins_file("image")] = pins.dumps()


def fill(hosts, *names):
    for name in names:
        hosts[name].answers(manifest.COMPILE_CACHE, ".")


@pytest.fixture
def hosts():
    """Two engines of two trays, which have compiled, and a spare."""
    hosts = machines("gb300", 5)
    pin(hosts, 1)
    fill(deploy(hosts, GROUPS, replicas=2), *ENGINES)
    return hosts


def cluster(hosts, groups=GROUPS, **settings):
    return cluster_of(hosts, groups, **{"replicas": 2} | settings)


def sources(hosts, groups=GROUPS, **settings):
    return {
        copy.host: list(copy.sources.values()) for copy in planned_copies(cluster(hosts, groups, **settings))
    }


def change_output(made, command, old, new):
    assert old in made.commands[command]["stdout"]
    made.answers(command, made.commands[command]["stdout"].replace(old, new))


def test_a_spare_takes_from_one_host_for_each_rank(hosts):
    assert sources(hosts) == {"n5": ["n1", "n2"]}


def test_a_host_that_leaves_its_engine_still_serves_its_successor(hosts):
    hosts["n2"].answers(manifest.COMPILE_CACHE, "")
    assert sources(hosts, {"vllm": ["n1", "n2", "n3", "n5"], "spare": ["n4"]}) == {"n5": ["n1", "n4"]}


def test_under_pd_it_takes_from_both_pools():
    hosts, groups = machines("gb300", 5), {"prefill": ["n1", "n2"], "decode": ["n3", "n4"], "spare": ["n5"]}
    pin(hosts, 1)
    fill(deploy(hosts, groups), *ENGINES)
    assert sources(hosts, groups, replicas=None) == {"n5": ENGINES}


@pytest.mark.parametrize("fault", ["driver", "GPU", "architecture", "image", "launching", "empty"])
def test_a_peer_that_differs_or_has_not_served_is_passed_over(hosts, fault):
    peer, unit, nvidia = hosts["n1"], paths.unit_file("vllm"), cluster(hosts).facts["n1"].nvidia
    if fault == "driver":
        change_output(peer, manifest.NVIDIA_SMI, nvidia.driver, "590.1.2")
    elif fault == "GPU":
        change_output(peer, manifest.NVIDIA_SMI, nvidia.gpus[0].name, "NVIDIA GB200")
    elif fault == "architecture":
        peer.answers(manifest.MACHINE, "x86_64")
    elif fault == "image":
        peer.files[unit] = peer.files[unit].replace(digest(1), digest(2))
    elif fault == "launching":
        peer.files[HISTORY_FILE] = json.dumps({"format": 1, "launches": [], "unsettled": True})
    else:
        peer.answers(manifest.COMPILE_CACHE, rc=1)
    assert sources(hosts, hardware="gb300")["n5"] == ["n2", "n3"]


def test_amd_hosts_with_the_kernels_own_driver_match_by_kernel():
    hosts, groups = machines("mi355x", 3), {"vllm": ["n1"], "spare": ["n2", "n3"]}
    pin(hosts, 1, cluster_of(hosts, groups).services("n1")["vllm"].image, "amd64")
    fill(deploy(hosts, groups), "n1")
    for made in hosts.values():
        del made.files[manifest.AMDGPU_VERSION]
        made.commands.pop(manifest.AMD_SMI_VERSION, None)
    hosts["n3"].files[manifest.KERNEL] = "6.17.0-1-generic\n"
    assert sources(hosts, groups, replicas=None) == {"n2": ["n1"]}


@pytest.mark.parametrize(
    "settings",
    [
        {"stage_compile_caches": False},
        {"only_engine": "engine-1"},
        {"container_args": ["--volume", "/srv/cache:/root/.cache/vllm"]},
    ],
)
def test_settings_that_leave_the_spare_alone(hosts, settings):
    assert not compile_cache.pending(cluster(hosts, **settings))


@pytest.mark.parametrize("command", [manifest.NVIDIA_SMI, manifest.USER_ID])
def test_a_spare_without_a_driver_or_without_root_gets_none(hosts, command):
    del hosts["n5"].commands[command]
    assert sources(hosts) == {}


def test_after_an_upgrade_the_first_engines_caches_go_to_the_others(hosts):
    pin(hosts, 2)
    assert sources(hosts) == {}
    for name in ("n1", "n2"):
        hosts[name].files[paths.unit_file("vllm")] = (
            hosts[name].files[paths.unit_file("vllm")].replace(digest(1), digest(2))
        )
    assert sources(hosts) == {name: ["n1", "n2"] for name in ("n3", "n4", "n5")}


def test_a_host_that_lost_its_caches_gets_them_only_while_its_engine_is_stopped(hosts):
    hosts["n4"].answers(manifest.COMPILE_CACHE, "")
    assert list(sources(hosts)) == ["n5"]
    set_units(hosts["n4"], vllm="inactive")
    assert list(sources(hosts)) == ["n4", "n5"]


def test_apply_is_idle_after_one_attempt_until_the_launch_changes_or_the_files_are_gone(hosts):
    def is_due(*starting):
        return compile_cache.is_due(cluster(hosts), starting)

    def record(filled):
        hosts["n5"].files[f"{paths.STATE_DIR}/{COPY_RECORD}"] = json.dumps({"key": key, "filled": filled})

    key = planned_copies(cluster(hosts))[0].key
    assert is_due()
    record(filled=False)
    assert not is_due() and is_due("n5") and compile_cache.pending(cluster(hosts))
    record(filled=True)
    assert is_due()
    fill(hosts, "n5")
    assert not is_due()
    deploy(hosts, GROUPS, replicas=2, max_model_len=4096)
    assert is_due()


def copied(hosts, before, changed=None, lost=(), statuses=None):
    """The results, and each call as its host and operation."""
    stepper, calls = Stepper(copy_caches(before, changed)), []
    while call := stepper.request:
        operation = "read" if isinstance(call.request, Manifest) else call.request["operation"]
        calls.append(f"{call.host} {operation}")
        job = json.loads(call.request["job"]) if operation == "start" else {"key": "", "sources": []}
        if calls[-1] in lost:
            stepper.throw(ReadError("no route to host"))
        elif operation in ("read", "addresses", "stop"):
            stepper.send({"read": hosts[call.host].recording, "addresses": []}.get(operation))
        else:
            ended = {"state": "ended", "copied": dict.fromkeys(job["sources"], 1000)}
            stepper.send(
                (statuses or {}).get(calls[-1]) or (ended if job["key"] is not None else {"state": "serving"})
            )
    return stepper.result, calls


def without(cluster, *names):
    return replace(cluster, facts={name: facts for name, facts in cluster.facts.items() if name not in names})


def test_with_a_limit_only_the_peers_that_are_needed_are_read(hosts):
    assert compile_cache.pending(without(cluster(machines("gb300", 5)), *ENGINES))  # before it has the pins
    limited = without(cluster(hosts), *ENGINES)
    results, calls = copied(hosts, limited, lost=["n2 read"])
    assert results == {"n5": CacheResult(2000, ("n1", "n4"))}
    assert calls == [
        *("n1 read", "n2 read", "n4 read", "n1 addresses", "n4 addresses", "n5 addresses"),
        *("n1 start", "n4 start", "n5 start", "n1 stop", "n4 stop"),
    ]


def test_after_the_first_launch_its_hosts_are_read_again(hosts):
    bare = machines("gb300", 5)
    pin(bare, 1)
    assert copied(hosts, cluster(bare)) == ({}, [])
    assert copied(hosts, cluster(bare), changed=ENGINES)[0] == {"n5": CacheResult(2000, ("n1", "n2"))}
    assert copied(hosts, cluster(hosts), changed=["n1", "n2"])[0]["n5"].copied_from == ("n1", "n2")


@pytest.mark.parametrize(
    ("faults", "copied_from", "error"),
    [
        ({"lost": ["n1 addresses"]}, ("n2",), "from n1: no route to host"),
        ({"lost": ["n1 start"]}, ("n2",), "from n1: no route to host"),
        ({"statuses": {"n1 start": {"state": "ended", "errors": ["taken"]}}}, ("n2",), "from n1: taken"),
        ({"lost": ["n5 addresses"]}, (), "no route to host"),
        ({"lost": ["n5 poll"], "statuses": {"n5 start": {"state": "fetching"}}}, (), "no route to host"),
        (
            {"statuses": {f"n5 {call}": {"state": "fetching"} for call in ("start", "poll")}},
            (),
            "not done in 1 s",
        ),
    ],
)
def test_a_failure_is_a_warning_and_every_job_is_stopped(hosts, faults, copied_from, error):
    results, calls = copied(hosts, cluster(hosts, stage_timeout=1), **faults)
    assert results == {"n5": CacheResult(1000 * len(copied_from), copied_from, error)}
    assert all(f"{host} stop" in calls for host in ("n1", "n2") if f"{host} start" in calls)
    assert ("n5 stop" in calls) == ("not done" in error)
    report = with_compile_caches(Report(DONE, "Staged.", "Staged.", {"changed": False}), results)
    assert (report.status, report.document["changed"]) == (DONE, bool(copied_from))
    assert f"WARN  n5  Not all compile caches were copied: {error}." in report.text
