"""prepare --rolling on a serving cluster, in order. The engines, GPUs and driver packages are stand-ins."""

import json
import time

import pytest

from k3prov.common import paths
from k3prov.facts import manifest
from k3prov.ops.prepare.nvidia import DEFAULT
from tests.in_lab import repository, vendor
from tests.in_lab.asking import chat, constant_load
from tests.in_lab.replicas import HOSTS, ROUTED, launches
from tests.in_lab.support import booted, standin_inventory
from tests.in_lab.test_prepare import NOT_IN_THE_LAB, sh
from tests.support import k3prov, k3prov_json, playbook

pytestmark = pytest.mark.slow
UPGRADE = ("--rolling", "--drivers", "-e", f"prepare_nvidia_driver={vendor.NEWEST}")
DROP_IN = f"{paths.unit_file('vllm')}.d/fail.conf"


@pytest.fixture(scope="module")
def cluster():
    with booted("podman", "podman", "podman", images=("standin", "router")) as running:
        yield running


@pytest.fixture(scope="module")
def write(cluster, tmp_path_factory):
    with repository.served(cluster) as site:
        mirrors = {"cuda": f"{site}/cuda", "container_toolkit": f"{site}/toolkit"}
        settings = ROUTED | {"hardware": "h200", "mirrors": mirrors, "waive": [*NOT_IN_THE_LAB, "image.gpus"]}
        settings["ulimits"] = {}  # lab hosts cannot raise them
        yield lambda router, **more: standin_inventory(
            cluster,
            tmp_path_factory.mktemp("prod"),
            {"vllm": list(HOSTS), "router": [router]},
            **settings,
            **more,
        )


@pytest.fixture(scope="module")
def inventory(cluster, write):
    for host in HOSTS:
        sh(cluster, host, f"echo h200 > {vendor.HARDWARE}")
    path = write("n3")
    k3prov("prepare", "-i", path, "--drivers", "--reboot", "--yes")
    k3prov("apply", "-i", path)
    return path


def drivers(cluster):
    return [sh(cluster, host, f"cat {manifest.NVIDIA_MODULE}").split()[-1] for host in HOSTS]


def states(inventory):
    engines = k3prov_json("status", "-i", inventory)["engines"]
    return [engines[name]["state"] for name in sorted(engines)]


def turns(document):
    return [(turn["name"], turn["state"]) for turn in document["rolling"]]


def test_a_drain_or_a_repair_that_fails_stops_it_before_the_next_engine(cluster, inventory):
    command = ("prepare", "-i", inventory, "--rolling", "--drivers", "--reboot", "--yes")
    command += ("-e", "prepare_nvidia_driver=590.1.1")  # the repository has no such version
    lock = {"who": "other@there", "machine": "there", "pid": 1, "until": time.time() + 600}
    cluster.run("n1", f"cat > {paths.STATE_DIR}/lock.json", stdin=json.dumps(lock))
    before = launches(cluster)

    locked = k3prov_json(*command, expect=1)
    assert (locked["changed"], locked["left_drained"], launches(cluster)) == (False, [], before)
    assert "`k3prov drain` reported:\n    other@there" in locked["error"]

    sh(cluster, "n1", f"rm {paths.STATE_DIR}/lock.json")
    stopped = k3prov_json(*command, expect=1)
    assert "590.1.1" in stopped["hosts"]["n1"]["error"]
    assert (states(inventory), launches(cluster)[1]) == (["drained", "serving"], before[1])
    k3prov("resume", "-i", inventory)


def test_an_upgrade_stops_at_a_failed_launch_and_the_next_run_finishes_it(cluster, inventory):
    command, before = ("prepare", "-i", inventory, *UPGRADE), launches(cluster)
    assert "Pass --reboot" in k3prov_json(*command, "--yes", expect=1)["obstacles"][0]
    assert turns(k3prov_json(*command, "--reboot", "--check")) == [("engine-1", "due"), ("engine-2", "due")]
    assert launches(cluster) == before
    fault = "[Service]\nExecStartPre=/bin/false\n"
    cluster.run("n1", f"install -D -m 644 /dev/stdin {DROP_IN}", stdin=fault)

    with constant_load(f"http://{cluster.host('n3').address}:8000/v1", seconds=3) as outcomes:
        stopped = k3prov_json(*command, "--reboot", "--yes", expect=1)
        assert "`k3prov resume` reported:" in stopped["error"]
        assert (turns(stopped), stopped["left_drained"]) == (
            [("engine-1", "failed"), ("engine-2", "due")],
            ["n1"],
        )
        assert (drivers(cluster), launches(cluster)[1]) == ([vendor.NEWEST, DEFAULT], before[1])
        reason = k3prov_json("status", "-i", inventory)["drained"]["n1"]["reason"]
        assert reason == f"k3prov prepare --rolling, to NVIDIA driver {vendor.NEWEST}"

        sh(cluster, "n1", f"rm {DROP_IN} && systemctl daemon-reload")
        flags = (f"-ek3prov_{name}=true" for name in ("rolling", "drivers", "reboot", "yes"))
        assert "Resumed engine-1, engine-2." in playbook("prepare", inventory, *flags).stdout

    assert outcomes and [outcome for outcome in outcomes if outcome] == []
    assert (drivers(cluster), states(inventory)) == ([vendor.NEWEST] * 2, ["serving"] * 2)
    assert k3prov("history", "-i", inventory).stdout.count(reason) >= 4
    again = k3prov_json(*command)
    assert (again["changed"], again["rolling"]) == (False, [])


@pytest.mark.parametrize("router_args", [[], ["--log-level", "info"]], ids=["haproxy", "vllm-router"])
def test_the_only_router_reboots_last_and_only_when_allowed(cluster, inventory, write, router_args):
    k3prov("down", "-i", inventory)
    shared = write("n1", router_args=router_args)
    k3prov("apply", "-i", shared)
    for host in HOSTS:  # as after an unattended upgrade of the packages
        sh(cluster, host, f"sed -i s/{vendor.NEWEST}/{DEFAULT}/ {manifest.NVIDIA_MODULE}")
    command = ("prepare", "-i", shared, "--rolling", "--reboot", "--yes")

    (obstacle,) = k3prov_json(*command, expect=1)["obstacles"]
    assert "router or gateway on n1" in obstacle

    assert turns(k3prov_json(*command, "--allow-outage")) == [("engine-2", "done"), ("engine-1", "done")]
    assert (drivers(cluster), states(shared)) == ([vendor.NEWEST] * 2, ["serving"] * 2)
    assert "Paris" in chat(f"http://{cluster.host('n1').address}:8000/v1")
