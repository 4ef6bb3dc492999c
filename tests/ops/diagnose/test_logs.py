"""What `logs` selects and hides. A script stands in for journalctl; the lab has the real one."""

import json
import os
import time
from dataclasses import replace

import pytest

from k3prov.agent import journal
from k3prov.agent.access_log import is_passed_probe
from k3prov.common.errors import InputError
from k3prov.facts.observe import observe
from k3prov.facts.recording import Unavailable
from k3prov.inventory.settings import Options
from k3prov.ops.diagnose.follow import lines_of
from k3prov.ops.diagnose.logs import read_logs, selected_hosts
from tests.ops.deploy.support import deploy
from tests.support import k3prov, machines

PREFIX = "(APIServer pid=1) INFO:     10.0.0.1:41822 - "
PROBE = PREFIX + '"GET /metrics?k3prov=probe HTTP/1.1" 200 OK'


@pytest.mark.parametrize(
    ("request_text", "hidden"),
    [
        ('"GET /health HTTP/1.0" 200 OK', True),
        ('"POST /v1/completions?k3prov=probe HTTP/1.1" 200 OK', True),
        ('"\x1b[1mGET /metrics?k3prov=probe HTTP/1.1\x1b[0m" \x1b[32m200 OK\x1b[0m', True),
        ('"GET /health HTTP/1.0" 503 Service Unavailable', False),
        ('"POST /v1/completions?k3prov=probe HTTP/1.1" 500 Internal Server Error', False),
        ('"POST /v1/completions HTTP/1.1" 200 OK', False),
        ('"POST /v1/completions HTTP/1.0" 200 OK', False),
        ('"GET /health HTTP/1.1" 200 OK', False),
        ('"GET /metrics HTTP/1.1" 200 OK', False),
    ],
)
def test_only_a_probe_that_passed_is_hidden(request_text, hidden):
    assert is_passed_probe(PREFIX + request_text) == hidden


class Host:
    """Every unit's log has three lines, an hour apart, and 50 probes after each."""

    secrets = {"KEY": "s3cr3t-key"}  # noqa: RUF012

    def __init__(self, made):
        self.made = made

    def read(self, _):
        return self.made.recording

    def run(self, _module, **arguments):
        if "lines" in arguments:
            return {"services": journal.last_entries(**arguments)}
        return journal.new_entries(**arguments | {"wait": 0})


@pytest.fixture(scope="module")
def hosts():
    return {name: Host(made) for name, made in deploy(machines("gb300", 4), replicas=2).items()}


@pytest.fixture
def journalctl(tmp_path, monkeypatch):
    entries = [
        {"MESSAGE": text, "__REALTIME_TIMESTAMP": int((time.time() - hours * 3600) * 1e6) + number}
        | {"_BOOT_ID": "b", "__MONOTONIC_TIMESTAMP": 1, "__CURSOR": "c", "UNIT": "k3prov-vllm.service"}
        for hours, line in ((2, "first"), (1, "second"), (0, "third s3cr3t-key"))
        for number, text in enumerate([line, *[PROBE] * 50])
    ]
    (tmp_path / "log").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    script = tmp_path / "journalctl"
    script.write_text(
        f'#!/bin/sh\ncase "$*" in *--reverse*) tac {tmp_path}/log;; *) cat {tmp_path}/log;; esac\n'
    )
    script.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return script


@pytest.mark.parametrize(
    ("options", "texts"),
    [
        (Options(lines=2), ["second", "third <hidden>"]),
        (Options(lines=2, probes=True), [PROBE, PROBE]),
        (Options(since="-600s"), ["third <hidden>"]),
        (Options(since="-600s", probes=True), ["third <hidden>", *[PROBE] * 50]),
    ],
)
def test_the_last_lines_are_lines_to_show(hosts, journalctl, options, texts):
    assert [line.text for line in read_logs(hosts["n1"], options, False).logs["vllm"]] == texts


def test_following_repeats_nothing_and_keeps_to_the_selection(hosts, journalctl):
    options = Options(since="-5400s", service=("vllm",))
    seen, polls = read_logs(hosts["n1"], options, False), iter([True, False] * 2)
    for start in (seen, replace(seen, logs={})):
        batches = lines_of(hosts["n1"], start, polls.__next__, options)
        assert [text for batch in batches for _, _, text in batch] == ["second", "third <hidden>"]


def test_a_search_that_runs_out_of_time_says_so(hosts, journalctl, monkeypatch):
    monkeypatch.setattr(journal, "SEARCH_S", -1)
    (line,) = read_logs(hosts["n1"], Options(), False).logs["vllm"]
    assert "older lines are left out" in line.text


def test_a_user_who_sees_no_journal_is_told(hosts, journalctl):
    journalctl.write_text(
        "#!/bin/sh\necho 'Hint: You are currently not seeing messages from other users' >&2\n"
    )
    assert read_logs(hosts["n1"], Options(), False).logs["vllm"] == Unavailable(journal.DENIED)


def test_an_engine_has_its_hosts_and_none_of_the_endpoints_services(hosts, journalctl):
    first, second = Options(only_engine="engine-1"), Options(only_engine="engine-2")
    assert set(read_logs(hosts["n1"], first, False).logs) == {"lmcache", "vllm", "watchdog"}
    assert read_logs(hosts["n1"], second, False).logs == {}
    assert list(read_logs(hosts["n1"], Options(service=("k3prov-Router.service",)), False).logs) == ["router"]
    seen = {name: observe(host) for name, host in hosts.items()} | {"n4": Unavailable("down")}
    assert [selected_hosts(options, seen) for options in (first, second)] == [["n1", "n2"], ["n3", "n4"]]
    assert selected_hosts(second, seen | {"n3": Unavailable("down")}) == ["n3", "n4"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (Options(only_engine="engine-3"), "Choose from: engine-1, engine-2"),
        (Options(service=("vlm",)), "Did you mean vllm"),
        (Options(service=("router",), only_engine="engine-1"), "part of no engine"),
    ],
)
def test_a_wrong_name_is_wrong_input(hosts, options, message):
    with pytest.raises(InputError, match=message):
        selected_hosts(options, {name: observe(host) for name, host in hosts.items()})


@pytest.mark.recorded
@pytest.mark.parametrize(
    ("flag", "message"),
    [("--since=soon", "such as 10m"), ("--since=", "is empty"), ("--service=vlm", "Did you mean vllm")],
)
def test_the_command_exits_2(flag, message):
    assert message in k3prov("logs", "-i", "demo", flag, expect=2).stderr
