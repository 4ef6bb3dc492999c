"""History, logs, damaged watchdog files, drop-ins and the lock's lease, under real systemd."""

import json
import os
import signal as signals
import subprocess

import pytest

from k3prov.render.watchdog import FOLDER, STATUS_FILE
from tests import lab
from tests.in_lab.recovering import BRISK, eventually, note, post, reaches, reboot, run_of, signal
from tests.in_lab.support import booted, standin_inventory
from tests.support import BIN, k3prov, k3prov_json

pytestmark = pytest.mark.slow
GROUPS = {"vllm": ["n1", "n2", "n3", "n4"], "router": ["n3"]}
SETTINGS = BRISK | {"replicas": 2, "group": ["text"]}


@pytest.fixture(scope="module")
def cluster():
    with booted(*["podman"] * 4, images=("standin", "router")) as hosts:
        yield hosts


@pytest.fixture(scope="module")
def inventory(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("upkeep")
    path = standin_inventory(cluster, folder, GROUPS, **SETTINGS)
    k3prov("apply", "-i", path, cwd=folder)
    reaches("serving", cluster.hosts)
    return path


def engine_port(host):
    return json.loads(host.run("cat /etc/k3prov/deployment.json").stdout)["services"]["vllm"]["http_port"]


def completes(host):
    return post(host, "/v1/completions", {"model": lab.MODEL_ID, "prompt": "Hi"}, engine_port(host))[0] == 200


def logs(inventory, *flags):
    return k3prov_json("logs", "-i", inventory, *flags)["lines"]


def test_logs_hide_probes_and_keep_to_the_selection(cluster, inventory, tmp_path):
    head = cluster.host("n1")
    assert completes(head)
    assert post(head, "/v1/completions?k3prov=probe", {"model": "other"}, engine_port(head))[0] == 404
    probes = "journalctl -u k3prov-vllm -n 12 -o cat | grep -cE '(probe HTTP/1.1|HTTP/1.0)\" 200'"
    eventually(lambda: head.run(probes).stdout == "12\n", [head])
    selection = ("--engine", "engine-1", "--service", "vllm")
    lines = logs(inventory, *selection, "-n", "2")
    assert {(line["host"], line["service"]) for line in lines} == {("n1", "vllm"), ("n2", "vllm")}
    assert [line["text"].partition(" - ")[2] for line in lines if line["host"] == "n1"] == [
        '"POST /v1/completions HTTP/1.1" 200',
        '"POST /v1/completions?k3prov=probe HTTP/1.1" 404',
    ]
    everything = "\n".join(line["text"] for line in logs(inventory, "--since", "1h", "--probes"))
    assert all(part in everything for part in ("/health HTTP/1.0", "/metrics?k3prov", "startup complete"))
    assert logs(inventory, *selection, "--since", "1s") == []

    with (tmp_path / "followed").open("w") as file:
        argv = [BIN / "k3prov", "logs", "-f", "-i", inventory, *selection, "--since", "1s"]
        process = subprocess.Popen(argv, stdout=file, start_new_session=True)
    try:

        def shows_a_new_request():
            post(head, "/followed", {}, engine_port(head))
            return (tmp_path / "followed").read_text().count("/followed") > 6

        eventually(shows_a_new_request, [head], 90)
    finally:
        os.killpg(process.pid, signals.SIGINT)
        process.wait(30)
    assert all("/followed" in line for line in (tmp_path / "followed").read_text().splitlines()[:-1])


def test_a_head_with_an_emptied_status_recovers_and_history_lists_the_restarts(cluster, inventory):
    head, _ = pair = cluster.hosts[:2]
    head.run(f": > {STATUS_FILE}")
    eventually(lambda: note(head).get("state") == "serving", pair, 20)
    head.run(f"systemctl stop k3prov-watchdog; : > {STATUS_FILE}")
    reboot(head)
    reaches("serving", pair, restarts=1)
    assert completes(head)

    router = cluster.host("n3")
    signal(router, "STOP", "router")
    eventually(lambda: router.run("cat /var/lib/k3prov/history/restarts.jsonl").stdout, [router])
    entries = [e for e in k3prov_json("history", "-i", inventory)["entries"] if e["kind"] == "restart"]
    assert [(entry["action"], entry["result"], entry["why"]) for entry in entries] == [
        ("restart engine-1", "recovered", "n1: the host rebooted"),
        ("restart router on n3", "restarted", "it was frozen"),
    ]


def test_apply_repairs_the_watchdog_and_leaves_a_drop_in_and_the_engines(cluster, inventory):
    head, drop_in = cluster.host("n1"), "/etc/systemd/system/k3prov-vllm.service.d/site.conf"
    head.run(f"mkdir {os.path.dirname(drop_in)}; printf '[Service]\\nNice=3\\n' > {drop_in}")
    head.run(f": > {FOLDER}/config.json; systemctl restart k3prov-watchdog")
    runs = [run_of(host) for host in cluster.hosts]
    k3prov("apply", "-i", inventory, cwd=inventory.parent)
    assert ([run_of(host) for host in cluster.hosts], bool(run_of(head, "watchdog"))) == (runs, True)
    assert k3prov_json("status", "-i", inventory)["drift"]["drop_ins"] == {"n1": [drop_in]}


def test_the_lock_is_renewed_on_every_host_during_the_canarys_group(cluster, inventory, tmp_path):
    """n4 is no part of the first batch, so only the smoke test renews its lock."""
    (tmp_path / "sitecustomize.py").write_text("import k3prov.ops.deploy.lock as lock\nlock.RENEW_S = 3\n")
    slow = json.dumps({"k3prov_extra_env": {"STANDIN_REQUEST_S": "8"}})
    argv = [BIN / "k3prov", "apply", "-i", inventory, "--yes", "-e", slow]
    other, leases = cluster.host("n4"), set()
    before = run_of(other)
    with subprocess.Popen(argv, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}) as process:

        def has_moved_on():
            leases.add(other.run("cat /var/lib/k3prov/lock.json").stdout)
            return process.poll() is not None or run_of(other) != before

        eventually(has_moved_on, [other], 600)
    assert process.returncode == 0
    assert len(leases - {""}) >= 5, leases
