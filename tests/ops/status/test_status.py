"""Status, from recordings of deployed hosts to its report."""

import json
import os
import time
from dataclasses import asdict, replace

import pytest

from k3prov.agent.watchdog.status import Status
from k3prov.common import paths
from k3prov.facts import manifest, read_facts
from k3prov.facts.answer import REPLY
from k3prov.facts.observe import parse_observation
from k3prov.facts.recording import Unavailable
from k3prov.ops.deploy.lock import holder_for_process
from k3prov.ops.status.probe import FOR_CHECKS, UPTIME, status_request, uptime_of
from k3prov.render.files import host_files
from k3prov.report.status import status_report
from tests.ops.deploy.support import deploy, set_units
from tests.scenarios import closed_port
from tests.support import cluster_of, k3prov_json, machines, recorded_inventory

MODEL = "moonshotai/Kimi-K3"
METRICS = "vllm:num_requests_running 3.0\nvllm:num_requests_waiting 7.0\nvllm:kv_cache_usage_perc 0.42"
METRICS += "\nvllm:prefix_cache_hits_total 900.0\nvllm:prefix_cache_queries_total 1000.0"
METRICS += """
vllm:request_success_total{finished_reason="stop"} 96.0
vllm:request_success_total{finished_reason="error"} 1.0
http_requests_total{handler="/v1/chat/completions",method="POST",status="5xx"} 4.0
http_requests_total{handler="/v1/chat/completions",method="POST",status="4xx"} 9.0
http_requests_total{handler="/health",method="GET",status="5xx"} 50.0
vllm:time_to_first_token_seconds_count{engine="0"} 80.0
vllm:time_to_first_token_seconds_sum{engine="0"} 20.0"""
LOAD = {
    "running": 3,
    "waiting": 7,
    "kv_cache_usage": 0.42,
    "prefix_cache_hits": 900,
    "prefix_cache_queries": 1000,
    "requests": 100,
    "errors": 4,
    "first_tokens": 80,
    "first_token_s": 20,
}


class Unasked:
    secrets = {}  # noqa: RUF012


def replies(made, service, outcome="answered", **more):
    made.answers(REPLY + service, json.dumps({"outcome": outcome, "text": " Paris", **more}))


def watchdog_says(made, **note):
    made.files[f"{paths.STATE_DIR}/watchdog.json"] = Status(launch="a", **note).dumps()
    made.files.setdefault(paths.unit_file("watchdog"), "")


@pytest.fixture
def hosts():
    """Two engines of two trays, behind a router on n1."""
    hosts = deploy(machines("gb300", 4), replicas=2)
    for name, made in hosts.items():
        units = [paths.service_of(path) for path in made.files if path.startswith(paths.UNITS)]
        set_units(made, **dict.fromkeys(units, "active"))
        made.files[UPTIME] = f"{90_000 + int(name[1])}.25 1.0\n"
        replies(made, "vllm", metrics=METRICS)
        replies(made, "router")
    return hosts


def status(hosts, lost=(), groups=None, **settings):
    def seen(made):
        found = parse_observation(Unasked, made.recording, status_request(MODEL, None), 0)
        facts = replace(read_facts(made.recording, MODEL, None), secrets_current=True)
        return replace(found, uptime_s=uptime_of(made.recording), facts=facts)

    inventory = cluster_of(hosts, groups, **({"replicas": 2} | settings)).inventory
    found = {
        name: Unavailable("No route to host") if name in lost else seen(made) for name, made in hosts.items()
    }
    return status_report(inventory, found)


def test_each_engine_has_its_figures(hosts):
    watchdog_says(hosts["n3"], state="serving", restarts=2, reason="vllm exited on n4")
    set_units(hosts["n3"], vllm="active", watchdog="active")
    report = status(hosts)
    engine = report.document["engines"]["engine-2"]
    assert (engine["state"], engine["uptime_s"], engine["restarts"], engine["drift"]) == (
        "serving",
        90_003,
        2,
        (),
    )
    assert (engine["load"], engine["prefix_cache_hit_rate"]) == (LOAD, 0.9)
    assert "engine-2 serving 1 d 1 h 2 3 7 42%" in " ".join(report.text.split())
    assert "engine-2: its last failure: vllm exited on n4" in report.text
    assert (report.status, report.document["lock"], report.document["unfinished"]) == (0, None, [])


@pytest.mark.parametrize(("busy", "state"), [(True, "serving"), (False, "not answering")])
def test_a_queued_completion_is_no_fault_while_the_metrics_move(hosts, busy, state):
    replies(hosts["n1"], "vllm", "silent", busy=busy)
    replies(hosts["n1"], "router", "silent")
    report = status(hosts)
    rows = {row["service"]: row["state"] for row in report.document["services"] if row["host"] == "n1"}
    assert (rows["vllm"], rows["router"], report.status) == (state, state, not busy)


def test_drift_names_the_service_and_is_no_failure(hosts):
    hosts["n4"].files[paths.unit_file("vllm")] += "Nice=3\n"
    report = status(hosts)
    assert report.document["drift"]["hosts"] == {"n1": (), "n2": (), "n3": (), "n4": ("vllm",)}
    assert [engine["drift"] for engine in report.document["engines"].values()] == [(), ("n4",)]
    assert ("Not as planned: vllm on n4." in report.text, report.status) == (True, 0)


def test_a_lost_host_makes_no_drift_of_what_the_plan_must_guess(hosts):
    report = status(hosts, lost=["n3"])
    assert not any(report.document["drift"]["hosts"].values())
    assert report.document["drift"]["hosts"]["n2"] == ()
    assert {name: engine["state"] for name, engine in report.document["engines"].items()} == {
        "engine-1": "serving",
        "engine-2": "unreachable",
    }
    assert status(hosts, lost=hosts).document["drift"]["unknown"] == "no host could be read"
    assert status(hosts, lost=hosts).headline.startswith("Not all is serving (n1: unreachable")


@pytest.mark.parametrize(("note", "state"), [("restarting", "restarting"), ("gave-up", "stopped")])
def test_the_watchdog_says_why_ranks_are_down(hosts, note, state):
    watchdog_says(hosts["n3"], state=note, reason="n4 hangs")
    set_units(hosts["n3"], vllm="inactive", watchdog="active")
    report = status(hosts)
    engine = report.document["engines"]["engine-2"]
    assert (engine["state"], "uptime_s" in engine, report.status) == (state, False, 1)
    assert ("the watchdog gave up: n4 hangs" in report.text) == (note == "gave-up")


def test_a_stopped_watchdog_is_named_though_all_serves(hosts):
    set_units(hosts["n4"], vllm="active", watchdog="inactive")
    report = status(hosts)
    assert (report.status, "No watchdog runs on n4" in report.text) == (0, True)


def test_a_router_between_two_exits_has_failed(hosts):
    shown = hosts["n1"].commands[manifest.UNITS]
    router = "Id=k3prov-router.service\nActiveState="
    shown["stdout"] = shown["stdout"].replace(f"{router}active", f"{router}activating\nSubState=auto-restart")
    assert status(hosts).headline == "Not all is serving (n1: failed)."


def test_a_replaced_host_that_returns_as_a_spare_is_not_its_engine():
    old = deploy(machines("gb300", 3), {"vllm": ["n1", "n2"], "spare": ["n3"]})["n2"]
    groups = {"vllm": ["n1", "n3"], "spare": ["n2"]}
    hosts = deploy(machines("gb300", 3), groups) | {"n2": old}
    replies(hosts["n1"], "vllm")
    set_units(old, vllm="failed")
    engine = status(hosts, groups=groups, replicas=1).document["engines"]["engine-1"]
    assert (engine["state"], engine["hosts"]) == ("serving", ("n1", "n3"))


@pytest.mark.parametrize("left", [600, -1])
def test_a_change_is_under_way_or_unfinished(hosts, left):
    holder = replace(holder_for_process(os.getpid()), who="ada@bastion", until=time.time() + left)
    hosts["n2"].files[f"{paths.STATE_DIR}/lock.json"] = json.dumps(asdict(holder))
    hosts["n2"].files[f"{paths.STATE_DIR}/launches.json"] = '{"format": 1, "launches": [], "unsettled": true}'
    report = status(hosts)
    assert (report.document["lock"] or {}).get("who") == ("ada@bastion" if left > 0 else None)
    assert ("ada@bastion" if left > 0 else "The last change on n2 did not finish") in report.text


@pytest.mark.parametrize("hardware", ["gb300", "h200", "mi355x"])
def test_no_plan_rests_on_what_status_leaves_unread(hardware):
    hosts = machines(hardware, 2)
    whole = host_files(cluster_of(hosts), "n2")
    for made in hosts.values():
        made.commands = {
            command: result for command, result in made.commands.items() if command not in FOR_CHECKS
        }
    assert host_files(cluster_of(hosts), "n2") == whole


def test_the_command_works_with_a_broken_recipe_and_a_dead_host(hosts, tmp_path):
    (tmp_path / "broken.yaml").write_text("model: [")
    inventory = recorded_inventory(tmp_path, hosts, replicas=2, recipe="broken.yaml")
    dead = f"ansible_host: 127.0.0.1\n      ansible_port: {closed_port()}"
    text = inventory.read_text()
    inventory.write_text(text.replace("ansible_host: 192.0.2.4\n      k3prov_recording: n4.json", dead))
    document = k3prov_json("status", "-i", inventory, expect=1)
    assert document["engines"]["engine-1"] | {"hosts": None} == {
        "state": "serving",
        "hosts": None,
        "uptime_s": 90_001,
        "load": LOAD,
        "prefix_cache_hit_rate": 0.9,
        "image": "vllm/vllm-openai:kimi-k3",
        "error_rate": 0.04,
        "ttft_s": 0.25,
    }
    assert document["engines"]["engine-2"]["state"] == "unreachable"
    assert "broken.yaml" in document["drift"]["unknown"]


def test_an_engine_has_launch_times_only_if_all_its_hosts_do(hosts):
    log = "[0.1]\n[9.0] Loading weights took {} seconds\n[30.0] init engine (profile) took 4.0 s"
    for name, seconds in (("n1", 5), ("n2", 8), ("n3", 5)):
        hosts[name].answers(manifest.LAUNCH_LOG, log.format(seconds))
    engines = status(hosts).document["engines"]
    times = {"total_s": 30, "loading_s": 8, "compiling_s": None, "graphs_s": None, "warmup_s": 4}
    assert engines["engine-1"]["launch_times"] == times and "launch_times" not in engines["engine-2"]
