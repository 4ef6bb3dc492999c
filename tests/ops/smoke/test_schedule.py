"""Renewals of the lock between a smoke run's steps, and during them."""

import threading

import pytest

from k3prov.ops.smoke import schedule
from k3prov.ops.smoke.schedule import SmokeSchedule, max_items

STEPS = [{"step": name, "host": "n1"} for name in ("connect", "run", "finish")]


def visits(locked, interval, job, on_renewal=lambda: None):
    """As the role's loop runs them."""
    plan, seen = SmokeSchedule(STEPS, locked, interval), []
    for _ in range(max_items(STEPS, locked)):
        step = plan.next_step()
        seen.append(step["host"] if step["step"] == "renew" else step["step"])
        if step["step"] == "finish":
            return seen
        if step["step"] == "run":
            plan.run(step, job)
        elif step["step"] == "renew":
            on_renewal()
    raise AssertionError(f"the loop ended early: {seen}")


@pytest.mark.parametrize("locked", [[], ["n1", "n2"]])
def test_a_short_run_renews_each_host_once_and_without_a_lock_none(locked):
    assert visits(locked, 60, lambda: None) == [*locked, "connect", "run", "finish"]


def test_every_host_is_renewed_again_and_again_while_one_group_runs():
    renewals, runs = threading.Semaphore(0), []

    def group():
        runs.append([renewals.acquire(timeout=30) for _ in range(8)])

    seen = visits(["n1", "n2"], 0.01, group, renewals.release)
    assert runs == [[True] * 8]
    assert seen.count("n1") == seen.count("n2") >= 4


def test_a_group_that_outlasts_the_rounds_still_ends_within_the_loop(monkeypatch):
    monkeypatch.setattr(schedule, "MAX_ROUNDS", 3)
    ended = []
    seen = visits(["n1"], 0.01, lambda: ended.append(threading.Event().wait(0.5)))
    assert (seen.count("n1"), ended) == (3, [False])


def test_a_groups_exception_reaches_the_task():
    with pytest.raises(ZeroDivisionError):
        visits(["n1"], 60, lambda: 1 / 0)
