"""`stage` over SSH, with real systemd, containers and Hugging Face's client."""

import hashlib
import os
import signal
import socket
import subprocess

import pytest

from k3prov.common import paths
from tests import lab
from tests.in_lab.releases import release
from tests.in_lab.support import booted, standin_inventory
from tests.lab import hub as hubs
from tests.ops.stage.weights.rig import fill, until
from tests.support import BIN, k3prov, k3prov_json

pytestmark = pytest.mark.slow

FILES = hubs.checkpoint(shards=4, size=4 * 10**6)
SHARD = "model-00002-of-00004.safetensors"
SIZE = sum(map(len, FILES.values()))
TOKEN = "s3cr3t-hub-token"
SHARED = "/mnt/shared"
FORGET = f"rm -rf {paths.STATE_DIR}/weights* {paths.HF_CACHE}"
LEFT = (
    "ls -d /run/k3stage-weights; ss -Hltn sport = :8873; "
    "systemctl list-units --all --no-legend 'k3stage-w*'; ENGINE ps -aq --filter name=k3stage-hub"
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    shared = fill(tmp_path_factory.mktemp("shared"), FILES)
    shared.chmod(0o755)
    with booted("docker", "podman", "podman", shared={SHARED: shared}) as hosts:
        yield hosts


@pytest.fixture
def hub(cluster):
    for host in cluster.hosts:
        host.run(FORGET)
    with hubs.serving(lab.MACHINE_ADDRESS) as served:
        served.commit, served.token = served.publish(lab.MODEL_ID, FILES), TOKEN
        yield served


def inventory_of(cluster, folder, hub, **settings):
    groups = {"vllm": ["n1", "n2"], "spare": ["n3"]}
    usual = {"strategy": "multi_node_tp", "hf_endpoint": hub.url, "hf_token": TOKEN}
    return standin_inventory(cluster, folder, groups, **usual | settings)


def left_on(host):
    return host.run(LEFT.replace("ENGINE", host.kind)).stdout


def holds(host, folder):
    sums = "".join(f"{hashlib.sha256(content).hexdigest()}  {name}\n" for name, content in FILES.items())
    return host.run(f"cd {folder} && sha256sum --check", stdin=sums).returncode == 0


def test_kills_and_a_closed_laptop_end_in_an_engine_that_serves_offline(cluster, hub, tmp_path):
    inventory, (n1, n2, n3) = inventory_of(cluster, tmp_path, hub), cluster.hosts
    folder = f"{paths.cached_model(lab.MODEL_ID)}/snapshots/{hub.commit}"
    hub.gate.clear()
    with subprocess.Popen(
        [BIN / "k3prov", "stage", "-i", inventory], stdout=subprocess.PIPE, text=True
    ) as first:
        until(lambda: n3.run(f"find {paths.HF_CACHE} -path '*/incoming-*' -size +1M").stdout, 400)
        os.kill(first.pid, signal.SIGINT)
        assert "stage again to follow" in first.communicate()[0]
    assert TOKEN not in n1.run("ps -eo args; journalctl").stdout
    with socket.create_connection((n1.address, 8873), 5) as outsider:
        assert outsider.recv(1) == b""

    # The downloader is killed, and with it goes all that it had opened. The next host takes over.
    n1.run("systemctl kill --signal KILL k3stage-weights")
    until(lambda: left_on(n1) == "")
    assert n1.run(f"test -e {folder}/{SHARD}").returncode == 1
    hub.gate.set()
    until(lambda: left_on(n2) == left_on(n3) == "", 300)
    assert holds(n2, folder) and holds(n3, folder)

    hub.sent.clear()
    assert k3prov_json("apply", "-i", inventory)["ok"]
    assert holds(n1, folder) and not hub.sent and not any(map(left_on, cluster.hosts))
    seen = n1.run(f"curl -s http://{n1.address}:8000/standin").stdout
    assert f'"{folder}"' in seen and '"HF_HUB_OFFLINE": "1"' in seen
    for host in (n1, n2):
        assert "Read-only" in host.run(f"{host.kind} exec k3prov-vllm touch {folder}/{SHARD}").stderr
        assert host.run(f"{host.kind} exec k3prov-vllm sh -c 'mkdir $VLLM_CACHE_ROOT'").returncode == 0
        assert host.run("test -d /var/cache/k3prov/vllm").returncode == 0

    # The branch moves. No shard is read, which would give it a new atime, and nothing changes.
    hub.publish(lab.MODEL_ID, hubs.checkpoint(seed=1))
    hub.requests.clear()
    for host in cluster.hosts:
        host.run(f"touch -a -d @1000 {folder}/*")
    assert not k3prov_json("apply", "-i", inventory)["changed"]
    again = k3prov_json("stage", "-i", inventory)
    assert not again["changed"] and again["hosts"]["n3"]["weights"][0]["status"] == "verified"
    assert {
        line
        for host in cluster.hosts
        for line in host.run(f"stat -L -c %X {folder}/*.safetensors").stdout.split()
    } == {"1000"}
    assert hub.requests == []
    text = k3prov("stage", "-i", inventory, "--verify", "--limit", "n3").stdout
    assert "read 16.0 MB" in text and n3.run(f"stat -L -c %X {folder}/{SHARD}").stdout.strip() != "1000"
    k3prov("down", "-i", inventory)


def test_the_hubs_client_downloads_once_the_image_is_staged_and_a_full_disk_is_named(cluster, hub, tmp_path):
    settings = {
        "model_path": "/data/k3",
        "waive": ["disk.space"],
        "extra_env": {"HF_XET_HIGH_PERFORMANCE": "1"},
    }
    inventory, (n1, n2, n3) = inventory_of(cluster, tmp_path, hub, **settings), cluster.hosts
    for host in cluster.hosts:
        host.run(f"rm -f {paths.STATE_DIR}/image-pins.json")
    n1.run("mkdir -p /data/k3; tc qdisc add dev eth0 root tbf rate 16mbit burst 64kb latency 50ms")
    n2.run("mkdir -p /data && mount -t tmpfs -o size=20m tmpfs /data && mkdir /data/k3")
    n3.run("mkdir -p /data && mount -t tmpfs -o size=8m tmpfs /data && mkdir /data/k3")
    argv = [BIN / "k3prov", "stage", "-i", inventory]
    # n2 has room at first, and then something else takes it.
    n2.run(
        "systemd-run sh -c 'until [ $(du -sk /data | cut -f 1) -gt 500 ]; do sleep 0.1; done; "
        "head -c 10M /dev/zero > /data/other'"
    )
    done = subprocess.run(argv, capture_output=True, text=True)
    n1.run("tc qdisc del dev eth0 root")
    assert done.returncode == 1, done.stderr
    assert "FAIL  n2  the disk under /data/k3 is full" in done.stdout, done.stdout
    assert "FAIL  n3  HuggingFaceTB/SmolLM2-135M-Instruct needs 16.2 MB more under /data/k3" in done.stdout
    assert not any(map(left_on, cluster.hosts))
    n2.run("rm /data/other")
    n3.run("mount -o remount,size=20m /data")
    assert k3prov_json("stage", "-i", inventory)["ok"]
    assert all(holds(host, "/data/k3") for host in cluster.hosts)
    assert sum(hub.sent.values()) == SIZE


def test_what_0851f87_staged_is_neither_read_nor_copied_and_fills_a_new_host_over_another_network(
    cluster, hub, tmp_path
):
    (n1, n2, n3), folder = cluster.hosts, f"{paths.cached_model(lab.MODEL_ID)}/snapshots/{hub.commit}"
    inventory = inventory_of(cluster, tmp_path, hub)
    release("0851f87", tmp_path / "first")("stage", "-i", inventory, "--limit", "n1,n2")
    hub.requests.clear()
    for host in (n1, n2):
        host.run(f"touch -a -d @1000 {folder}/*")
    again = k3prov_json("stage", "-i", inventory, "--limit", "n1,n2")["hosts"]
    assert [host["weights"][0]["status"] for host in again.values()] == ["verified"] * 2
    assert n1.run(f"stat -L -c %X {folder}/{SHARD}").stdout == "1000\n"

    for host in cluster.hosts:
        host.run(f"ip address add 10.214.0.{host.number}/24 dev eth0").check_returncode()
    n3.run("nft add table t; nft 'add chain t o { type filter hook output priority 0; }'")
    n3.run(f"nft add rule t o ip daddr {{ {n1.address}, {n2.address} }} reject").check_returncode()
    inventory = inventory_of(cluster, tmp_path, hub, stage_network="10.214.0.0/24")
    hosts = k3prov_json("stage", "-i", inventory)["hosts"]
    n3.run("nft delete table t")
    assert [(host["read_bytes"], host["copied_bytes"]) for host in hosts.values()] == [
        (0, 0),
        (0, 0),
        (0, SIZE),
    ]
    assert holds(n3, folder) and hosts["n3"]["copied_from"] == ["n1", "n2"] and hub.requests == []


def test_a_read_only_shared_folder_is_hashed_once_and_a_missing_mount_is_an_error(cluster, hub, tmp_path):
    inventory = inventory_of(cluster, tmp_path, hub, model_path=SHARED)
    hosts = k3prov_json("stage", "-i", inventory)["hosts"].values()
    assert sorted(host["read_bytes"] for host in hosts) == [0, 0, SIZE]
    assert all(host["weights"][0]["shared"] and host["weights"][0]["status"] == "verified" for host in hosts)
    cluster.run("n2", f"umount {SHARED}")
    cluster.run("n3", f"umount {SHARED}; {FORGET}; echo 'nas:/k3 {SHARED} nfs noauto' >> /etc/fstab")
    findings = k3prov_json("stage", "-i", inventory, expect=1)["findings"]
    assert {each["host"] for each in findings if each["id"] == "weights.mount"} == {"n2", "n3"}
    assert not hub.sent and cluster.run("n2", f"ls -A {SHARED}").stdout == ""
