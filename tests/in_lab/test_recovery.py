"""Engines and routers that come back with no command run. The scenario `recover` has the plain faults."""

import uuid
from dataclasses import replace

import pytest

from k3prov.render.watchdog import FOLDER
from tests import lab
from tests.in_lab.asking import rotation
from tests.in_lab.recovering import (
    BRISK,
    answers,
    cut_off,
    eventually,
    note,
    post,
    reaches,
    reboot,
    run_of,
    signal,
)
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov

PAIR = {"vllm": ["n1", "n2"]}


@pytest.fixture(scope="module")
def cluster():
    with booted("docker", "podman", "podman", images=("standin", "router", "gateway")) as hosts:
        yield hosts


@pytest.fixture
def apply(cluster, tmp_path):
    def command(groups, name="apply", **settings):
        settings = BRISK | {"router_image": lab.ROUTER_IMAGE} | settings
        k3prov(name, "--yes", "-i", standin_inventory(cluster, tmp_path, groups, **settings))

    yield command
    k3prov("down", "-i", standin_inventory(cluster, tmp_path))


def test_a_killed_follower_restarts_an_engine_that_has_a_key(cluster, apply):
    head, follower = pair = cluster.hosts[:2]
    apply(PAIR, api_key="s3cr3t key")
    said = reaches("serving", pair)
    eventually(lambda: note(head)["sane"] == said["launch"], pair)
    runs = {run_of(host) for host in pair}
    signal(follower, "KILL")
    assert "n2: k3prov-vllm exited with status 137" in reaches("serving", pair, restarts=1)["reason"]
    assert not runs & {run_of(host) for host in pair}


@pytest.mark.slow
def test_noise_then_giving_up_then_a_restart_by_hand(cluster, apply):
    head, follower = pair = cluster.hosts[:2]
    apply(PAIR)
    reaches("serving", pair)
    runs, watchdog = [run_of(host) for host in pair], run_of(head, "watchdog")
    apply(PAIR, watchdog_restarts=1)
    assert [run_of(host) for host in pair] == runs
    assert run_of(head, "watchdog") not in ("", watchdog)

    post(head, "/standin", {"fault": "noise"})
    said = reaches("serving", pair, restarts=1)
    assert "n1: the engine answers with noise: '!!!" in said["reason"]
    assert answers(head)
    assert "Connecting to head" in follower.run(f"cat {note(follower)['logs']}").stdout

    post(head, "/standin", {"fault": "die"})
    said = reaches("gave-up", pair)
    assert said["reason"] == "n1: k3prov-vllm exited with status 0"
    assert "EngineDeadError" in head.run(f"cat {said['logs']}").stdout
    eventually(lambda: not run_of(follower), pair)

    apply(PAIR, "restart", watchdog_restarts=1)
    reaches("serving", pair, restarts=0)


@pytest.mark.slow
def test_a_boot_waits_for_the_fabric_and_a_replaced_host_starts_nothing(cluster, apply, tmp_path):
    head, old, spare = cluster.hosts
    apply(PAIR)
    reaches("serving", [head, old])
    # The lab has no fabric, so this host is told that it needs IMEX, and a unit of that name stands in.
    old.run(f"""sed -i 's/"imex": false/"imex": true/' {FOLDER}/config.json""")
    reboot(old)
    eventually(lambda: note(head)["waiting"] == "n2: nvidia-imex is not running", [head, old])
    assert "Connecting to head" not in old.run("journalctl -b -u k3prov-vllm").stdout
    old.run("systemd-run --unit nvidia-imex sleep infinity")
    reaches("serving", [head, old], restarts=1)
    assert answers(head)

    cut_off(old, head, spare)
    inventory = standin_inventory(
        replace(cluster, hosts=(head, spare)), tmp_path, {"vllm": ["n1", "n3"]}, **BRISK
    )
    k3prov("apply", "--yes", "-i", inventory)
    runs = [run_of(head), run_of(spare)]
    reboot(old)  # which also ends the partition
    old.run("systemd-run --unit nvidia-imex sleep infinity")
    eventually(lambda: "runs without this host" in note(old)["waiting"], [old])
    assert [run_of(head), run_of(spare)] == runs
    signal(spare, "KILL")
    reaches("serving", [head, spare], restarts=1)
    assert answers(head)
    assert "Connecting to head" not in old.run("journalctl -b -u k3prov-vllm").stdout


def served(host):
    return int(
        host.run(
            "journalctl -u k3prov-vllm -o cat | grep -v 127.0.0.1 | grep -c 'POST /v1/completions'"
        ).stdout
    )


@pytest.mark.slow
def test_the_router_drops_an_engine_takes_it_back_and_comes_back_itself(cluster, apply):
    front, other = pair = cluster.hosts[:2]
    apply(PAIR, replicas=2)
    reaches("serving", pair)
    steady = run_of(front)

    def spread():
        return all(answers(front, prompt=f"{uuid.uuid4()}") for _ in range(10))

    other.run("systemctl stop k3prov-watchdog")
    signal(other, "KILL")
    assert spread(), "the router should try the other engine"
    eventually(lambda: rotation(front) == [front.address], pair)
    assert run_of(front) == steady

    signal(front, "KILL", "router")
    eventually(lambda: answers(front), pair)
    reboot(front)
    eventually(lambda: answers(front), pair)

    before = served(other)
    other.run("systemctl start k3prov-watchdog")
    eventually(lambda: spread() and served(other) > before, pair)


@pytest.mark.slow
def test_a_prefill_engine_restarts_while_decode_stays_up(cluster, apply):
    decode, *prefill = cluster.hosts
    apply({"prefill": ["n2", "n3"], "decode": ["n1"], "router": ["n1"]})
    reaches("serving", cluster.hosts)
    runs = run_of(decode), run_of(decode, "router")
    signal(prefill[1], "KILL")
    reaches("serving", prefill, restarts=1)
    eventually(lambda: answers(decode), cluster.hosts)
    assert (run_of(decode), run_of(decode, "router")) == runs
