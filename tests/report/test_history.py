"""`history`, from the hosts' logs to its report."""

import json
import os
import time
from dataclasses import asdict, replace

import pytest

from k3prov.agent.watchdog.status import Status
from k3prov.common import paths
from k3prov.common.codec import decode, encode
from k3prov.facts import manifest
from k3prov.facts.change_log import DONE, ROLLED_BACK, ChangeEvent
from k3prov.facts.event_logs import read_command, read_event_logs
from k3prov.facts.recording import Recording, Unavailable
from k3prov.inventory.settings import Options
from k3prov.ops.deploy.lock import holder_for_process
from k3prov.ops.status.probe import status_request
from k3prov.report.history import history_report
from tests.support import cluster_of, k3prov_json, machines, playbook

NOON = 1772366400  # 2026-03-01 12:00 UTC
INVENTORY = cluster_of(machines("gb300", 2)).inventory
APPLY = ChangeEvent(
    "a", "apply", "ada@ops", message="More sequences", changes=("engine-1: 64 -> 128",), pid=7
)
HOLDER = holder_for_process(os.getpid())


def change(at, event=APPLY, **fields):
    return json.dumps({"format": 1, "at": NOON + at, **asdict(event), **fields})


def restart(at, restart_id, result):
    fields = {"service": "vllm", "engine": "engine-1", "reason": "n2: the host rebooted"}
    return json.dumps({"format": 1, "at": NOON + at, "id": restart_id, "result": result, **fields})


def host(changes=(), restarts=(), ahead=0, **state):
    outputs = {
        read_command(paths.CHANGE_LOG): "\n".join(changes),
        read_command(paths.RESTART_LOG): "\n".join(restarts),
        manifest.UNITS: "Id=k3prov-watchdog.service\nActiveState=active\n",
        manifest.CLOCK: f"{NOON + ahead}.0\n",
    }
    commands = {command: {"rc": 0, "stdout": text} for command, text in outputs.items()}
    commands[manifest.CLOCK]["between"] = [NOON, NOON]
    files = {f"{paths.STATE_DIR}/{name}.json": json.dumps(value) for name, value in state.items()}
    return decode(encode(read_event_logs(Recording(files, commands), {"KEY": 's3cr3t"key'})))


def report(*hosts, **options):
    probed = {f"n{number}": logs for number, logs in enumerate(hosts, start=1)}
    return history_report(replace(INVENTORY, options=Options(**options)), probed)


def results(*hosts, **options):
    return [entry["result"] for entry in report(*hosts, **options).document["entries"]]


def test_a_run_is_one_entry_whatever_the_clocks_and_whichever_host_saw_it_end():
    ended = change(3600 + 95, result=ROLLED_BACK, error="engine-1 did not start", revision=4)
    restarts = [restart(600, "r", "restarting"), restart(642, "r", "recovered")]
    shown = report(host([change(0)], restarts), host([change(3600), ended], ahead=3600))
    assert shown.text.splitlines() == [
        "TIME                  WHO       RESULT       TOOK        WHAT",
        "2026-03-01T12:00:00Z  ada@ops   rolled back  1 min 35 s  apply",
        "    Why: More sequences",
        "    Revision: 4",
        "    engine-1: 64 -> 128",
        "    Error: engine-1 did not start",
        "2026-03-01T12:10:00Z  watchdog  recovered    42 s        restart engine-1",
        "    Why: n2: the host rebooted",
        "",
        "n2's clock is 60 min 00 s ahead of this machine's. Its times are corrected.",
        "",
        "1 change and 1 restart.",
    ]
    assert [entry["hosts"] for entry in shown.document["entries"]] == [("n1", "n2"), ("n1",)]


@pytest.mark.parametrize(
    ("lock", "ahead", "result"),
    [
        ({}, 0, "running"),
        ({"until": time.time() - 3000}, -7200, "running"),
        ({"until": time.time() - 1}, 0, "interrupted"),
        ({"who": "bob@ops"}, 0, "interrupted"),
        ({"pid": 1}, 0, "interrupted"),
    ],
)
def test_only_the_last_run_of_the_locks_holder_is_running(lock, ahead, result):
    runs = [change(at, id=str(at), who=HOLDER.who, pid=HOLDER.pid) for at in (0, 60)]
    held = asdict(HOLDER) | {"until": time.time() + 900} | lock
    assert results(host(runs, ahead=ahead, lock=held)) == ["interrupted", result]


def test_a_killed_run_is_interrupted_before_its_lease_ends():
    killed = replace(HOLDER, pid=2**22 + 1, until=time.time() + 900)
    assert results(host([change(0, who=killed.who, pid=killed.pid)], lock=asdict(killed))) == ["interrupted"]


def test_a_restart_says_how_it_ended():
    ends = [("1", "restarting"), ("2", "gave up"), ("2", "restarting")]
    status = json.loads(Status(launch="A", round="2", state="loading").dumps())
    restarts = [restart(at, *end) for at, end in enumerate(ends)]
    assert results(host(restarts=restarts, watchdog=status)) == ["not recovered", "gave up", "restarting"]


def test_damaged_lines_and_a_lost_host_hide_nothing_else():
    damaged = [change(0)[:40], "[]", "7", '{"at": 1}', change(0, who=3), change(float("nan")), change(1e30)]
    good = ["\0\0" + change(0), change(5, result=DONE, from_a_later_version=1)]
    shown = report(host([*damaged, *good]), Unavailable("No route to host"))
    assert (shown.status, [entry["result"] for entry in shown.document["entries"]]) == (0, ["done"])
    assert (shown.document["damaged"], shown.document["errors"]) == ({"n1": 7}, {"n2": "No route to host"})
    assert "n2 could not be read" in shown.text
    assert report(Unavailable("No route to host")).status == 1


def test_a_users_text_stays_on_its_line_and_secrets_are_hidden():
    shown = report(host([change(0, who="a\nb", message='\x1b[2J{{ x }}\r\n2026 \u202e\ud800s3cr3t"key')]))
    assert shown.text.splitlines()[1:3] == [
        "2026-03-01T12:00:00Z  a b  interrupted  -     apply",
        "    Why: {{ x }} 2026 <hidden>",
    ]
    assert "s3cr3t" not in shown.as_json()


def test_since_and_lines_narrow_it_and_an_empty_history_is_said_plainly():
    logs = host([change(at, id=str(at)) for at in (0, 60, 120)])
    assert (len(results(logs, since=f"@{NOON + 60}")), report(logs, lines=1).document["older"]) == (2, 2)
    assert report(logs, since="-1s").headline == "Nothing has changed or restarted since then."
    assert report(host()).headline == "There is no history."


def test_no_recording_reads_the_logs():
    for wanted in (manifest.full_manifest("a/b", None), status_request("a/b", None)):
        assert not [
            item for item in (*wanted.files, *wanted.commands) if "history" in item or "jsonl" in item
        ]


@pytest.mark.recorded
def test_recorded_hosts_have_none():
    assert k3prov_json("history", "-i", "demo")["entries"] == []
    assert "These hosts are recordings" in playbook("history", "inventories/demo").stdout
