"""The life of a deployment with the stand-in engine, on three hosts that the tests share."""

import json
import urllib.error

import pytest

from tests import lab
from tests.in_lab.asking import chat, engine, unit
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

PAIR = {"vllm": ["n1", "n2"]}
KEYED = {"router_image": lab.ROUTER_IMAGE, "gateway_image": lab.GATEWAY_IMAGE, "api_key": "s3cr3t-key"}


@pytest.fixture(scope="module")
def hosts():
    with booted("docker", "podman", "podman", images=("standin", "router", "gateway")) as cluster:
        yield cluster


@pytest.fixture
def cluster(hosts, tmp_path):
    yield hosts
    k3prov("down", "-i", standin_inventory(hosts, tmp_path))
    for host in hosts.hosts:
        left = f"systemctl list-units -a --no-legend 'k3prov-*'; {host.kind} ps -aq; ls -d /etc/k3prov"
        assert hosts.run(host.name, left).stdout == ""


def test_text_and_secrets_arrive_whole_by_sudo_and_a_change_needs_a_yes(cluster, tmp_path):
    awkward = ['it\'s "quoted" $HOME ${X} %n 100% \\n `id` ; # ü', "two\nlines", ";"]
    key = 's3cr3t $% "key" #1'
    inventory = standin_inventory(
        cluster,
        tmp_path,
        PAIR,
        {"ansible_user": lab.OPERATOR},
        api_key=key,
        gateway_image=lab.GATEWAY_IMAGE,
        extra_args=[word for index, text in enumerate(awkward) for word in (f"--note-{index}", text)],
        extra_env={"AWKWARD": awkward[0]},
    )
    refused = k3prov("apply", "-i", inventory, expect=1).stdout
    assert "host.root" in refused
    assert "No host was changed" in refused

    applied = k3prov("apply", "-i", inventory, "-b", "-vvv")
    address = cluster.host("n1").address
    assert f"ssh -N -L 8000:{address}:8000 {lab.OPERATOR}@{address}" in applied.stdout
    assert "Paris" in chat(f"http://{address}:8000/v1", key)
    seen = engine(cluster, "n1", key)
    assert [seen["argv"][seen["argv"].index(f"--note-{index}") + 1] for index in range(3)] == awkward
    assert (seen["env"]["AWKWARD"], seen["env"]["GLOO_SOCKET_IFNAME"]) == (awkward[0], lab.INTERFACE)
    for host in ("n1", "n2"):
        public = "cat /proc/*/cmdline /etc/systemd/system/k3prov-* /etc/k3prov/*.json; journalctl"
        assert "s3cr3t" not in cluster.run(host, public).stdout + applied.stdout + applied.stderr
        assert cluster.run(host, "stat -c %a:%U /etc/k3prov/secrets.env").stdout == "600:root\n"

    before = unit(cluster, "n2", "vllm", "InvocationID")
    rotate = ["apply", "-i", inventory, "-b", "-e", "k3prov_api_key=another-key"]
    assert k3prov_json(*rotate, expect=1)["interrupts"] == ["engine-1"]
    assert "2 hosts would change" in k3prov(*rotate, "--check").stdout
    assert unit(cluster, "n2", "vllm", "InvocationID") == before
    assert k3prov_json(*rotate, "--yes")["hosts"]["n2"]["services"] == {"vllm": "restarted"}
    assert "Paris" in chat(f"http://{address}:8000/v1", "another-key")


def test_one_bad_host_keeps_every_host_unchanged(cluster, tmp_path):
    inventory = standin_inventory(cluster, tmp_path, PAIR, runtime="docker")
    findings = k3prov_json("apply", "-i", inventory, expect=1)["findings"]
    assert [(found["host"], found["id"]) for found in findings if found["status"] == "fail"] == [
        ("n2", "runtime.engine")
    ]
    assert cluster.run("n1", "ls -d /etc/k3prov /etc/systemd/system/k3prov-*").stdout == ""


def test_a_ranks_exit_is_seen_with_one_fork_and_the_next_apply_recovers(cluster, tmp_path):
    inventory = standin_inventory(cluster, tmp_path, ready_timeout=3000)
    fault = json.dumps({"k3prov_extra_env": {"STANDIN_FAIL": "exit", "STANDIN_FAIL_RANK": 2}})
    failed = k3prov("apply", "-i", inventory, "-e", fault, "-f", "1", expect=1).stdout
    assert "vllm on n3 exited with status 1" in failed
    assert "RuntimeError: Engine core initialization failed" in failed
    assert k3prov_json("status", "-i", inventory, expect=1)["engines"]["engine-1"]["state"] == "failed"
    assert "RuntimeError" in k3prov("logs", "-i", inventory, "--limit", "n3").stdout
    assert "Paris" in k3prov_json("apply", "-i", inventory, "--yes")["answer"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"extra_env": {"STANDIN_FAIL": "error"}}, "cannot complete a prompt: HTTP 500"),
        ({"extra_env": {"STANDIN_FAIL": "empty"}}, "the completion is empty"),
        ({"extra_env": {"STANDIN_FAIL": "hang"}, "ready_timeout": 5}, "within k3prov_ready_timeout, 5 s"),
        ({"image": "localhost/absent:1"}, "cannot pull localhost/absent:1"),
        ({"container_args": ["--no-such-option"]}, "exited with status 125"),
    ],
)
def test_a_launch_without_a_completion_fails(settings, said, cluster, tmp_path):
    inventory = standin_inventory(cluster, tmp_path, {"vllm": ["n1"]}, **settings)
    assert said in k3prov_json("apply", "-i", inventory, expect=1)["error"]


def test_the_router_spreads_requests_over_two_replicas(cluster, tmp_path):
    settings = {"replicas": 2} | KEYED
    inventory = standin_inventory(cluster, tmp_path, PAIR, **settings)
    endpoint = k3prov_json("apply", "-i", inventory)["endpoint"]
    assert endpoint == f"http://{cluster.host('n1').address}:8000/v1"
    before = [engine(cluster, host, "s3cr3t-key")["requests"] for host in ("n1", "n2")]
    assert all("Paris" in chat(endpoint, "s3cr3t-key") for _ in range(20))
    served = [
        engine(cluster, host, "s3cr3t-key")["requests"] - n
        for host, n in zip(("n1", "n2"), before, strict=True)
    ]
    assert sum(served) >= 20  # the watchdogs send some too
    assert min(served) >= 9
    with pytest.raises(urllib.error.HTTPError, match="401"):
        chat(endpoint)
    for host, service in (("n1", "vllm"), ("n1", "router"), ("n1", "gateway"), ("n2", "vllm")):
        assert_limits_lifted(cluster.host(host), service)


def assert_limits_lifted(host, service):
    """Open files are as many as a unit may have. A lab host may lack the cgroup controller for tasks."""
    shown = (
        f"{host.kind} inspect --format '{{{{.State.Pid}}}} {{{{.HostConfig.PidsLimit}}}}' k3prov-{service}"
    )
    pid, tasks = host.run(shown).stdout.split()
    allowed = host.run("systemd-run --quiet --pipe sh -c 'ulimit -Hn'").stdout.strip()
    assert host.run(f"grep 'open files' /proc/{pid}/limits").stdout.split()[3:5] == [allowed, allowed]
    assert tasks in ("-1", "0", "<nil>")
    assert host.run(f"cat /proc/{pid}/root/sys/fs/cgroup/pids.max").stdout in ("max\n", "")


def test_prefill_and_decode_start_before_their_router_and_answer_through_it(cluster, tmp_path):
    groups = {"prefill": ["n1"], "decode": ["n2"], "router": ["n3"]}
    settings = {"extra_env": {"STANDIN_LOAD_S": 4}} | KEYED
    inventory = standin_inventory(cluster, tmp_path, groups, **settings)
    assert k3prov_json("apply", "-i", inventory)["endpoint"] == f"http://{cluster.host('n3').address}:8000/v1"
    # Only a request through the router makes one engine prefill for the other.
    assert (
        engine(cluster, "n1", "s3cr3t-key")["prefills"] == engine(cluster, "n2", "s3cr3t-key")["decodes"] == 1
    )
    started = {
        host: int(unit(cluster, host, service, "ExecMainStartTimestampMonotonic")) / 1e6
        for host, service in (("n1", "vllm"), ("n2", "vllm"), ("n3", "router"))
    }
    assert started["n3"] > max(started["n1"], started["n2"]) + 4
