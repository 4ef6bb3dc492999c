"""Logs with the lines that Slurm adds to them."""

import pytest

from tests.ops.diagnose.support import DEAD, OOM, PEER, causes, loads, raised, reported, serves, stops


def _cancelled(reason=""):
    return [
        "srun: Job step aborted: Waiting up to 32 seconds for job step to finish.",
        f"slurmstepd-n1: error: *** STEP 2.6 ON n1 CANCELLED AT 2026-08-05T07:00:30{reason} ***",
    ]


@pytest.mark.parametrize("reason", ["", " DUE TO JOB REQUEUE", " DUE to SIGNAL Terminated"])
def test_a_cancelled_job_has_no_cause_even_if_a_rank_had_to_be_killed(reason, tmp_path):
    follower = [*loads(), *_cancelled(reason), *raised(PEER, at=31), "srun: error: n2: task 0: Killed"]
    assert causes(tmp_path, n1=[*serves(), *_cancelled(reason), *stops(30)], n2=follower) == []


def test_the_time_limit_comes_before_the_errors_that_it_causes(tmp_path):
    head = [*serves(), *_cancelled(" DUE TO TIME LIMIT"), *stops(30), *raised(DEAD, at=31)]
    assert causes(tmp_path, n1=head, n2=[*loads(), *raised(PEER, at=31)]) == [("slurm-time-limit", "n1")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("srun: error: n2: task 0: Exited with exit code 137", "process-killed"),
        ("srun: error: n2: task 0: Killed", "process-killed"),
        ("slurmstepd: error: Detected 1 oom_kill event in StepId=2.6.", "host-out-of-memory"),
    ],
)
def test_a_killed_follower_is_the_cause_and_not_the_head_that_was_stopped_for_it(line, cause, tmp_path):
    head = [*serves(), *raised(PEER, at=29), *_cancelled()]
    assert causes(tmp_path, n1=head, n2=[*loads(), line]) == [(cause, "n2")]


def test_a_failed_import_is_the_cause_and_not_the_lines_after_it(tmp_path):
    lines = [
        "slurmstepd: error: pyxis: child 15352 failed with error code: 1",
        "slurmstepd: error: pyxis: failed to import docker image",
        "slurmstepd: error: pyxis: couldn't start container",
        "srun: error: n1: task 0: Exited with exit code 1",
    ]
    assert causes(tmp_path, n1=lines) == [("pyxis-import-failed", "n1")]


def test_in_one_file_for_all_ranks_srun_names_the_node(tmp_path):
    labelled = [f"{rank}: {line}" for rank in (0, 1) for line in loads()]
    assert causes(tmp_path, job=[*labelled, "srun: error: n2: task 1: Killed"]) == [("process-killed", "n2")]


def test_an_exit_code_yields_to_the_error_before_it_or_quotes_the_last_line(tmp_path):
    exited = "srun: error: n1: task 0: Exited with exit code 1"
    assert causes(tmp_path, n1=[*loads(), *raised(OOM, at=9), exited]) == [("gpu-out-of-memory", "n1")]
    (cause,) = reported(tmp_path, "pyxis: couldn't start container: failed", exited)
    assert cause["line"] == "pyxis: couldn't start container: failed"
