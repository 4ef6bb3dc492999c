"""A launch's times, from the probe's own script on a stand-in journal."""

import os
import shlex
import subprocess

import pytest

from k3prov.facts import manifest
from k3prov.facts.deployed import Unit
from k3prov.facts.launch_times import LaunchLog, LaunchTimes, launch_times, logged_times, read_launch_log
from k3prov.facts.recording import Recording
from k3prov.report.launch_times import launch_times_text
from tests.shared import shared

RUNNING = Unit("active", started_us=100 * 10**6)
INIT = "init engine (profile, create kv cache, warmup model) took"


def worker(rank, text):
    return f"(Worker_TP{rank} pid={400 + rank}) INFO 08-20 10:07:06 [model_runner.py:1] {text}"


def core(text):
    return f"(EngineCore pid=300) INFO 08-20 10:15:06 [core.py:1] {text}"


@pytest.fixture
def probed(tmp_path):
    """Reads a journal that has a line every 10 s, after systemd's own."""

    def read(*lines, first_at=100, unit=RUNNING):
        entries = ["systemd[1]: Starting k3prov-vllm.service", *(f"k3prov-vllm[7]: {line}" for line in lines)]
        text = "".join(f"[{first_at + 10 * n:12.6f}] {entry}\n" for n, entry in enumerate(entries))
        (tmp_path / "journal").write_text(text)
        for name, script in {"systemctl": "echo 1f2e", "journalctl": f"cat {tmp_path}/journal"}.items():
            (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
            (tmp_path / name).chmod(0o755)
        env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "LC_ALL": "C"}
        output = subprocess.check_output(shlex.split(manifest.LAUNCH_LOG), env=env, text=True)
        return read_launch_log(Recording({}, {manifest.LAUNCH_LOG: {"rc": 0, "stdout": output}}), unit)

    return read


@pytest.mark.parametrize(
    ("line", "times"),
    [
        ("Model loading took 96.5 GiB and 410.250001 seconds", {"loading_s": 410.3}),
        ("Model loading took 96.5 GiB memory and 410.200000 seconds", {"loading_s": 410.2}),
        ("Loading weights took 0.52 seconds", {"loading_s": 0.5}),
        ("torch.compile took 61.20 s in total", {"compiling_s": 61.2}),
        ("[backbone] torch.compile took 61.20 s in total", {"compiling_s": 61.2}),
        ("torch.compile and initial profiling/warmup run together took 9.00 s in total", {"compiling_s": 9}),
        ("JIT kernel warmup finished in 33.10s.", {"compiling_s": 33.1}),
        ("Graph capturing finished in 75 secs, took 1.20 GiB", {"graphs_s": 75}),
        ("Encoder graph capturing finished in 4 secs, took 0.10 GiB (3 graphs)", {"graphs_s": 4}),
        (f"{INIT} 27.37 s", {"warmup_s": 27.4}),
        (f"{INIT} 90.00 s (compilation: 60.00 s)", {"compiling_s": 60, "warmup_s": 30}),
        (
            f"{INIT} 90.00 s (compilation: 70.00 s — language_model: 60.00 s, encoder: 10.00 s)",
            {"compiling_s": 70, "warmup_s": 20},
        ),
        ("Initializing model took 0.143634 seconds", {}),
        ("Reloading and processing weights took 80.00 seconds", {}),
        ("Model loading took 96.5 GiB memory and soon seconds", {}),
    ],
)
def test_each_line_that_vllm_logs(probed, line, times):
    assert logged_times([probed(worker(0, line)).text]) == LaunchTimes(**times)


def test_a_ranks_lines_add_up_and_the_slowest_rank_of_any_host_counts(probed):
    def rank(number, loading, *graphs):
        yield worker(number, f"Loading weights took {loading - 5} seconds")
        yield worker(number, f"Model loading took 96.5 GiB memory and {loading} seconds")
        yield from (worker(number, f"Graph capturing finished in {s} secs, took 1 GiB") for s in graphs)

    compiled = [
        worker(0, "torch.compile took 20.0 s in total"),
        worker(0, "JIT kernel warmup finished in 5.0s."),
    ]
    in_step = [
        line for lines in zip(rank(0, 300, 10, 40), rank(1, 310, 9, 41), strict=True) for line in lines
    ]
    head = probed(*in_step, *compiled, core(f"{INIT} 200 s (compilation: 30 s)"))
    follower = probed(*rank(0, 420, 8, 40))  # with the same process id as a rank of the head
    times = launch_times([head, follower])
    assert times == LaunchTimes(total_s=110, loading_s=420, compiling_s=35, graphs_s=51, warmup_s=114)
    assert launch_times_text({"main": times, "other": LaunchTimes(3, 0)}).split("\n") == [
        "ENGINE  LAUNCH      LOADING     COMPILING  GRAPHS  WARM-UP",
        "main    1 min 50 s  7 min 00 s  35 s       51 s    1 min 54 s",
        "other   3 s         0 s         -          -       -",
    ]
    assert launch_times([head, None]) is None
    assert launch_times([follower]) is None  # still starting


def test_ranks_that_write_at_once_are_not_added_up(probed):
    lines = [worker(rank, "Graph capturing finished in 10 secs, took 1.44 GiB") for rank in range(8)]
    lines[0] = f"Capturing CUDA graphs (FULL):  86%|\r| 6/7 [00:01<00:00,  5.27it/s]{lines[0]}"
    lines[1] = f"(Worker_TP1 pid=401) {lines[6]}"
    lines[2] = lines[2].partition(") ")[2]
    assert [logged_times([probed(*lines * rounds).text]).graphs_s for rounds in (1, 2)] == [10, 20]


@pytest.mark.parametrize(
    "serving",
    [
        "(APIServer pid=1) INFO:     Application startup complete.",
        "(RustFrontend pid=9) INFO OpenAI server is ready to accept requests",
        'INFO:     192.0.2.9:40000 - "GET /health HTTP/1.0" 200 OK',
    ],
)
def test_the_read_ends_where_serving_begins_and_returns_no_other_line(probed, serving):
    log = probed("args: {'api_key': 'secret'}", core(f"{INIT} 5 s"), serving, core(f"{INIT} 900 s"))
    assert launch_times([log]).warmup_s == 5 and len(log.text.split("\n")) == 2


def test_a_rotated_journal_a_stopped_unit_and_an_old_recording_say_nothing(probed):
    assert isinstance(probed(core(f"{INIT} 5 s")), LaunchLog)
    assert probed(core(f"{INIT} 5 s"), first_at=500) is None
    assert probed(core(f"{INIT} 5 s"), unit=Unit("failed", started_us=RUNNING.started_us)) is None
    assert read_launch_log(Recording({}, {}), RUNNING) is None


def test_the_logs_from_the_field(probed):
    logs = [path.read_text() for path in sorted(shared("field/logs").glob("*.log"))]
    loaded = [probed(*log.splitlines()) for log in logs]
    expected = [LaunchTimes(loading_s=410.2 if "Model loading took" in log else None) for log in logs]
    assert [logged_times([log.text]) for log in loaded] == expected and len(set(expected)) == 2
