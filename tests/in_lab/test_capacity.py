"""`capacity` with the stand-in engine, whose cache holds 3,000 tokens."""

import json
import signal
import subprocess
import time

import pytest

from tests import lab
from tests.in_lab.support import booted, standin_inventory
from tests.support import BIN, k3prov, k3prov_json, playbook

pytestmark = pytest.mark.slow
KEY = "key-of-the-capacity-test"
UNIT = "cat /etc/systemd/system/k3prov-vllm.service"


@pytest.fixture(scope="module")
def cluster():
    with booted("docker", images=("standin", "gateway")) as hosts:
        yield hosts


def inventory_of(cluster, folder, **more):
    env = {"STANDIN_KV_TOKENS": "3000", "STANDIN_REQUEST_S": "0.4"}
    test = {"group": "text", "concurrency": "1,2", "rounds": 2, "output_len": 8, "out": folder / "out"}
    return standin_inventory(cluster, folder, extra_env=env, gateway_image=lab.GATEWAY_IMAGE, **test | more)


def test_on_bare_hosts_the_playbook_asks_nothing_and_leaves_nothing(cluster, tmp_path):
    playbook("capacity", inventory_of(cluster, tmp_path, api_key=KEY), "-e", "k3prov_max_model_len=1K,4K")
    text = (tmp_path / "out" / "capacity.json").read_text()
    short, long = json.loads(text)["points"]
    assert (short["started"], short["kv_tokens"], short["smoke"]["max_model_len"]) == (True, 3000, 1024)
    loads = [(load["concurrency"], load["completed"], load["error"]) for load in short["loads"]]
    assert loads == [(1, 2, None), (2, 4, None)]
    assert (long["started"], long["loads"]) == (False, [])
    assert "KV cache" in long["error"]
    assert KEY not in text
    left = "systemctl list-units -a --no-legend 'k3*'; docker ps -aq; ls -d /run/k3prov-load"
    assert cluster.run("n1", left).stdout == ""


def test_conversations_are_replayed_and_their_hit_rate_is_read_from_the_engine(cluster, tmp_path):
    inventory = inventory_of(cluster, tmp_path, api_keys={"team": KEY}, group="prefix_cache")
    chat = ("capacity", "-i", inventory, "--max-model-len", "2K", "--workload", "chat", "--turns", "4")
    old_image = json.dumps({"k3prov_extra_env": {"STANDIN_NO_RUST_BENCH": "1"}})
    assert "no multi-turn load generator" in k3prov_json(*chat, "-e", old_image, expect=1)["error"]
    assert cluster.run("n1", UNIT).returncode != 0

    (point,) = k3prov_json(*chat, "--ttft", "30s")["points"]
    assert point["smoke"]["groups"]["prefix_cache"]["status"] == "pass"
    assert [(load["concurrency"], load["completed"]) for load in point["loads"]] == [(1, 4), (2, 8)]
    # Three turns in four find nearly all of their prompt.
    assert [load["cache_hit_rate"] for load in point["loads"]] == pytest.approx([0.73, 0.73], abs=0.03)
    assert point["highest_concurrency"] == 2


def test_it_asks_goes_on_after_an_interrupt_and_puts_back_what_ran(cluster, tmp_path):
    k3prov("apply", "-i", inventory_of(cluster, tmp_path, max_model_len=1500))
    original = cluster.run("n1", UNIT).stdout
    # The inventory has moved on since. What ran is what must come back.
    command = ["capacity", "-i", str(inventory_of(cluster, tmp_path)), "--max-model-len", "1K,2K"]
    assert k3prov_json(*command, expect=1)["needs_yes"]
    assert cluster.run("n1", UNIT).stdout == original

    with subprocess.Popen([BIN / "k3prov", *command, "--yes"], stdin=subprocess.DEVNULL) as first:
        while first.poll() is None and "--max-model-len 2048" not in cluster.run("n1", UNIT).stdout:
            time.sleep(1)
        first.send_signal(signal.SIGINT)
    assert first.returncode == 130
    since = cluster.run("n1", "date +%s").stdout.strip()

    report = k3prov_json(*command, "--yes")
    assert [(point["max_model_len"], len(point["loads"])) for point in report["points"]] == [
        (1024, 2),
        (2048, 2),
    ]
    assert report["points"][0]["smoke"]["started"] < time.strftime("%FT%TZ", time.gmtime(int(since)))
    assert report["restored"]
    assert cluster.run("n1", UNIT).stdout == original
    k3prov("status", "-i", command[2])
    assert {path.name for path in (tmp_path / "out").glob("capacity*")} == {"capacity.json", "capacity.html"}
