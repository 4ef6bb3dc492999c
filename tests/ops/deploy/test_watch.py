import json

import pytest

from k3prov.common import paths
from k3prov.common.text import printable
from k3prov.facts import manifest
from k3prov.facts.observe import Answer, observe
from k3prov.facts.recording import ReadError
from k3prov.ops.deploy.monitor import FAILURE_LOG_LINES, LOG_LINES, LaunchMonitor
from k3prov.ops.deploy.phases import phases
from k3prov.report.failure import launch_failure
from k3prov.report.logs import logs_report
from k3prov.report.status import status_report
from tests.ops.deploy.support import deploy, set_units
from tests.support import cluster_of, machines

LOADING, ANSWERED = Answer("loading", "nothing listens yet"), Answer("answered", " Paris.")


class Scripted:
    """A host that gives these answers in turn, and then the last one for ever."""

    def __init__(self, made, *answers):
        self.made, self.answers, self.secrets, self.lost = made, list(answers), {"KEY": "s3cr3t-key"}, False
        self.journal = []

    def read(self, wanted):
        if self.lost:
            raise ReadError("No route to host")
        return self.made.recording

    def ask(self, address, port, model, timeout):
        return self.answers.pop(0) if len(self.answers) > 1 else self.answers[0]

    def prints(self, *lines, at=200):
        entries = [
            {"MESSAGE": line, "_BOOT_ID": "b", "__MONOTONIC_TIMESTAMP": time, "__REALTIME_TIMESTAMP": time}
            for time, line in enumerate(lines, start=at)
        ]
        self.journal += [json.dumps(entry) + "\n" for entry in entries]
        for count in (LOG_LINES, FAILURE_LOG_LINES):
            self.made.answers(manifest.journal("vllm", count), "".join(self.journal[-count:]))


@pytest.fixture
def pair():
    hosts = deploy(machines("gb300", 2))
    return cluster_of(hosts, ready_timeout=600), Scripted(hosts["n1"], LOADING), Scripted(hosts["n2"])


def wait(cluster, head, follower):
    """The playbook's loop, on a clock that only the pauses move."""
    phase = phases(cluster, ["n1", "n2"])[0]
    watch, now, remotes = LaunchMonitor(phase, started=0), 0, {"n1": head, "n2": follower}
    for look in range(phase.max_polls):
        now += watch.pause
        host = phase.hosts[look % len(phase.hosts)]
        watch.update(
            host,
            observe(remotes[host], log_lines=watch.log_lines, servers=watch.servers_to_prompt(host)),
            now,
        )
        if watch.done:
            return watch, now
    pytest.fail("the loop ran out before the watch was done")


def test_only_a_completion_ends_the_wait(pair):
    cluster, head, follower = pair
    head.answers = [LOADING, Answer("silent", ""), Answer("error", "HTTP 500"), ANSWERED]
    watch, _ = wait(cluster, head, follower)
    assert (watch.ready, watch.answers, watch.polls, watch.prompt_timeout) == (True, {"n1": " Paris."}, 7, 40)


def test_a_followers_exit_ends_the_wait_at_once_with_the_log_of_this_run(pair):
    cluster, head, follower = pair
    follower.prints("an earlier run", at=50)
    follower.prints(list(b"10%\r\x1b[31m99%\x1b[0m"), "bad key s3cr3t-key")
    set_units(follower.made, vllm="failed")
    watch, now = wait(cluster, head, follower)
    report = launch_failure(cluster, watch, now)
    assert (now, report.status) == (0, 1)
    assert "vllm on n2 exited with status 1. Its log ends:\n    99%\n    bad key <hidden>\n" in printable(
        report.text
    )


def test_the_rank_that_exited_first_is_blamed(pair):
    cluster, head, follower = pair
    follower.prints("out of memory", at=200)
    head.prints("connection reset by peer", at=300)
    for remote in (head, follower):
        set_units(remote.made, vllm="failed")
    report = launch_failure(cluster, *wait(cluster, head, follower))
    assert [failure["host"] for failure in report.document["failures"]] == ["n2", "n1"]


def test_the_first_exception_is_found_far_up_the_log_of_a_rank_that_still_runs(pair):
    cluster, head, follower = pair
    traceback = "Traceback (most recent call last):"
    survived, worker = "(Worker pid=9) WARNING 12-25 [a.py:1] ", "(Worker pid=9) ERROR 12-25 [b.py:2] "
    follower.prints(survived + traceback, survived + "ImportError: optional", at=110)
    cause = worker + "RuntimeError: out of memory"
    follower.prints(worker + traceback, worker + "    raise ValueError(x)", cause, *["noise"] * 300, at=200)
    head.prints(traceback, "vllm.EngineDeadError: see above", *["shutting down"] * 100, at=600)
    set_units(head.made, vllm="inactive")
    report = launch_failure(cluster, *wait(cluster, head, follower))
    assert report.document["first_exception"] == {"in": "vllm on n2", "line": cause}
    assert cause in report.text


def test_a_healthy_server_that_cannot_complete_fails_early(pair):
    cluster, head, follower = pair
    head.answers = [Answer("error", "HTTP 500: EngineDeadError")]
    watch, now = wait(cluster, head, follower)
    assert now < 15
    assert (
        "cannot complete a prompt: HTTP 500: EngineDeadError" in launch_failure(cluster, watch, now).headline
    )


def test_a_host_may_be_out_of_reach_for_a_minute(pair):
    cluster, head, follower = pair
    follower.lost = True
    watch, now = wait(cluster, head, follower)
    assert 60 < now < 70
    assert "n2 cannot be reached: No route to host" in launch_failure(cluster, watch, now).headline


def test_the_timeout_shows_where_every_rank_stands(pair):
    cluster, head, follower = pair
    follower.prints("waiting for the head")
    watch, now = wait(cluster, head, follower)
    report = launch_failure(cluster, watch, now)
    assert 600 < now < 605
    assert "k3prov_ready_timeout, 10 min 00 s" in report.headline
    assert "vllm on n2 is still loading. Its log ends:\n    waiting for the head" in report.text


@pytest.mark.parametrize(
    ("answer", "follower_is", "state"),
    [
        (ANSWERED, "active", "serving"),
        (LOADING, "active", "loading"),
        (Answer("silent", "no completion in 20 s"), "active", "not answering"),
        (ANSWERED, "failed", "failed"),
        (ANSWERED, "inactive", "stopped"),
        (ANSWERED, "lost", "unreachable"),
    ],
)
def test_an_engine_is_as_well_as_its_worst_rank(pair, answer, follower_is, state):
    cluster, head, follower = pair
    head.answers, follower.lost = [answer], follower_is == "lost"
    set_units(follower.made, vllm=follower_is)
    seen = {"n1": observe(head, servers=("vllm",)), "n2": observe(follower, servers=("vllm",))}
    report = status_report(cluster.inventory, seen)
    assert report.document["engines"]["engine-1"]["state"] == state
    assert report.status == (state != "serving")


def test_logs_are_merged_by_time(pair):
    cluster, head, follower = pair
    head.prints("first", at=200)
    head.prints("third", at=400)
    follower.prints("second", at=300)
    seen = {"n1": observe(head, log_lines=LOG_LINES), "n2": observe(follower, log_lines=LOG_LINES)}
    lines = logs_report(cluster.inventory, seen).document["lines"]
    assert [(line["host"], line["text"]) for line in lines] == [
        ("n1", "first"),
        ("n2", "second"),
        ("n1", "third"),
    ]


def status_of(hosts, **settings):
    seen = {
        name: observe(Scripted(made, ANSWERED), servers=("vllm", "router")) for name, made in hosts.items()
    }
    return status_report(cluster_of(hosts, **settings).inventory, seen)


def test_engines_without_their_router_are_not_serving():
    hosts = deploy(machines("b300", 2), replicas=2)
    assert status_of(hosts, replicas=2).status == 0
    del hosts["n1"].files[paths.unit_file("router")]
    set_units(hosts["n1"], vllm="active")
    assert status_of(hosts, replicas=2).headline == "Not all is serving (n1: not deployed)."


def test_a_rank_whose_head_has_left_is_not_serving():
    hosts = deploy(machines("b300", 2))
    deploy({"n1": hosts["n1"]})
    assert status_of(hosts).document["engines"] == {
        "engine-1": {"state": "not deployed", "hosts": ("n1", "n2"), "image": "vllm/vllm-openai:kimi-k3"}
    }
