"""prepare on recorded hosts shows its list and changes nothing."""

from tests.ops.deploy.support import deploy
from tests.ops.prepare.support import run_system, with_driver, without_toolkit
from tests.support import k3prov, k3prov_json, machines, playbook, recorded_inventory


def test_the_list_is_shown_and_nothing_is_done_even_with_yes(tmp_path):
    hosts = machines("h200", 2)
    with_driver(hosts["n2"], "570.86.15")
    without_toolkit(hosts["n2"])
    flags = ("--yes", "--drivers", "--limit", "n2", "-e", "prepare_nvidia_driver=580.95.05")
    document = k3prov_json("prepare", "-i", recorded_inventory(tmp_path, hosts), *flags, expect=1)
    repairs = {repair["id"]: repair for repair in document["hosts"]["n2"]["repairs"]}
    assert (document["recorded"], document["changed"], list(document["hosts"])) == (True, False, ["n2"])
    assert (repairs["driver"]["state"], repairs["reboot"]["reason"]) == ("due", "needs --reboot")
    assert "nvidia-open=580.95.05-*" in repairs["driver"]["packages"]


def test_tags_narrow_the_repairs_and_the_findings(tmp_path):
    hosts = machines("h200", 1)
    with_driver(hosts["n1"], "570.86.15")
    without_toolkit(hosts["n1"])
    command = ("prepare", "-i", recorded_inventory(tmp_path, hosts), "--drivers")
    repairs = {}
    for tag in ("nvidia", "container_runtime"):
        document = k3prov_json(*command, "--tags", tag, expect=1)
        repairs[tag] = {repair["id"] for repair in document["hosts"]["n1"]["repairs"]}
        assert document["roles"] == [tag]
        assert ("driver.version" in [finding["id"] for finding in document["findings"]]) == (tag == "nvidia")
    assert {"driver", "reboot"} <= repairs["nvidia"]
    assert "toolkit" in repairs["container_runtime"]
    assert not repairs["nvidia"] & repairs["container_runtime"]


def test_a_wrong_mirror_is_wrong_input():
    said = k3prov("prepare", "-i", "demo", "-e", '{"k3prov_mirrors": {"cuda": "{x}"}}', expect=2).stderr
    assert "k3prov_mirrors (on tray-01): cuda must be" in said


def test_the_playbook_refuses_an_unknown_system(tmp_path):
    hosts = machines("mi355x", 1)
    run_system(hosts["n1"], "sles", "15.6")
    said = playbook("prepare", recorded_inventory(tmp_path, hosts), expect=2).stdout
    assert "n1: prepare does not support sles 15.6 on x86_64" in said
    assert "changed=0" in said


ROLLING = ("--rolling", "--drivers", "--reboot", "-e", "prepare_nvidia_driver=595.91.07")


def test_rolling_lists_the_order_and_refuses_changes_that_are_not_applied(tmp_path):
    hosts = deploy(machines("b300", 2), replicas=2)
    command = ("prepare", "-i", recorded_inventory(tmp_path, hosts, replicas=2), *ROLLING)
    order = k3prov_json(*command, "--allow-outage")["rolling"]
    assert [(turn["name"], turn["outage"]) for turn in order] == [("engine-2", False), ("engine-1", True)]

    refused = k3prov_json(*command, "--engine", "engine-2", "-e", "k3prov_max_model_len=4096", expect=1)
    assert list(refused["hosts"]) == ["n2"] and "needs_yes" not in refused
    assert "changes for engine-2 that are not applied" in refused["obstacles"][0]


def test_a_yes_does_not_cover_the_only_engine(tmp_path):
    inventory = recorded_inventory(tmp_path, deploy(machines("h200", 2)))
    (obstacle,) = k3prov_json("prepare", "-i", inventory, *ROLLING, "--yes", expect=1)["obstacles"]
    assert obstacle.startswith("No other engine can take the requests")


def test_rolling_is_narrowed_by_engine_and_not_by_limit():
    assert "--engine" in k3prov("prepare", "-i", "demo", "--rolling", "--limit", "tray-01", expect=2).stderr
    assert "needs --rolling" in k3prov("prepare", "-i", "demo", "--engine", "engine-1", expect=2).stderr
