"""`diagnose` and `logs -f` on an engine of two stand-in ranks."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.in_lab.support import booted, standin_inventory
from tests.shared import ROOT
from tests.support import BIN, k3prov, k3prov_json

pytestmark = pytest.mark.slow

TOKEN = "hf_s3cr3t_token"


@pytest.fixture(scope="module")
def hosts():
    with booted("docker", "podman") as cluster:
        yield cluster


@pytest.fixture
def cluster(hosts, tmp_path):
    yield hosts
    k3prov("down", "-i", standin_inventory(hosts, tmp_path))


def named(inventory, expect, field="causes"):
    return [
        (cause["id"], cause["host"])
        for cause in k3prov_json("diagnose", "-i", inventory, expect=expect)[field]
    ]


def until(holds, seconds=120):
    end = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < end, "it did not come in time"
        time.sleep(0.5)


def prints(cluster, host, text):
    """As the rank would."""
    cluster.run(
        host, f"{cluster.host(host).kind} exec -i k3prov-vllm sh -c 'cat > /proc/1/fd/1'", stdin=f"{text}\n"
    )


def test_a_failed_launch_is_diagnosed_by_apply_and_afterwards(cluster, tmp_path):
    inventory = standin_inventory(
        cluster, tmp_path, extra_env={"STANDIN_FAIL": "exit", "STANDIN_FAIL_RANK": "1"}
    )
    (cause,) = k3prov_json("apply", "-i", inventory, expect=1)["causes"]
    assert (cause["host"], "STANDIN_FAIL=exit" in cause["line"]) == ("n2", True)
    assert named(inventory, 1) == [(cause["id"], "n2")]


def test_a_killed_rank_is_named_and_so_is_a_host_that_is_gone(cluster, tmp_path):
    inventory = standin_inventory(cluster, tmp_path, watchdog=False)
    k3prov("apply", "-i", inventory)
    assert named(inventory, 0) == []
    cluster.run("n2", "podman kill k3prov-vllm")
    assert named(inventory, 1) == [("process-killed", "n2")]
    inventory.write_text(
        inventory.read_text().replace(cluster.host("n2").address, "127.0.0.1\n      ansible_port: 1")
    )
    assert named(inventory, 1) == [("host-unreachable", "n2")]


@contextmanager
def following(folder, name, *argv):
    with (folder / name).open("w") as output:
        pipes = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(
            list(map(str, argv)),
            start_new_session=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **pipes,
        )
    try:
        yield (folder / name).read_text
    finally:
        os.killpg(process.pid, signal.SIGINT)
        process.wait(30)
        print((folder / name).read_text()[-3000:])


def test_logs_are_followed_and_a_recovered_failure_is_explained(cluster, tmp_path):
    inventory = standin_inventory(cluster, tmp_path, hf_token=TOKEN, watchdog_backoff=0)
    k3prov("apply", "-i", inventory)
    by_playbook = [BIN / "ansible-playbook", ROOT / "playbooks/logs.yml", "-e", "k3prov_follow=true"]
    with (
        following(tmp_path, "cli", BIN / "k3prov", "logs", "-f", "-i", inventory) as cli,
        following(tmp_path, "playbook", *by_playbook, "-i", inventory) as playbook,
    ):
        until(lambda: all("n2  watchdog" in read() for read in (cli, playbook)))
        prints(cluster, "n2", f"first {TOKEN}")
        prints(cluster, "n1", "second")
        prints(cluster, "n2", "third: CUDA out of memory")
        for read in (cli, playbook):
            until(lambda read=read: "third" in read() and "second" in read())
            ours = [
                line.split()[1:5]
                for line in read().splitlines()
                if line.split()[3:4] in (["first"], ["second"])
            ]
            assert ours == [["n2", "vllm", "first", "<hidden>"], ["n1", "vllm", "second"]]
        cluster.run("n2", "podman kill k3prov-vllm")
        until(lambda: "n1  watchdog  serving" in cli().partition("third")[2])
    until(lambda: subprocess.run(["pgrep", "-f", str(inventory)], capture_output=True).returncode == 1, 20)
    assert named(inventory, 0, "earlier") == [("gpu-out-of-memory", "n2")]
