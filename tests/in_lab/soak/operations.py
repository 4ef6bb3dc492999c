"""What operators do. Each takes the deployment, its last status and the random generator."""

import time

from tests.in_lab.interrupting import stopped_at

KILLED_AT = (
    "Remove the engines from",
    "Wait for running requests",
    "Start the engines",
    "Add the engines to",
)


def any_engine(status, random):
    return random.choice(sorted(status["engines"]))


def apply_a_change(deployment, status, random):
    deployment.mark += 1
    deployment.run("apply", "--yes")


def apply_again(deployment, status, random):
    deployment.run("apply", "--yes")


def canary(deployment, status, random):
    deployment.mark += 1
    deployment.run("apply", "--canary", "1", "--yes")


def roll_back(deployment, status, random):
    deployment.run("rollback", "--yes")


def restart(deployment, status, random):
    deployment.run("restart", "--engine", any_engine(status, random), "--yes")


def drain(deployment, status, random):
    deployment.run("drain", "--engine", any_engine(status, random), "--reason", "the soak")


def resume(deployment, status, random):
    deployment.run("resume", "--yes")


def use_spares(deployment, status, random):
    deployment.run("apply", "--use-spares", "--yes")


def scale(deployment, status, random):
    before, deployment.engines = deployment.engines, 5 - deployment.engines
    if not deployment.run("apply", "--yes"):
        deployment.engines = before


def take_one_down(deployment, status, random):
    """A script's `down` does not ask, so it is given only an engine that others can stand in for."""
    serving = [name for name, engine in status["engines"].items() if engine["state"] == "serving"]
    if len(serving) > 1:
        deployment.run("down", "--engine", random.choice(sorted(serving)))
    deployment.run("apply", "--yes")


def rotate_the_key(deployment, status, random):
    number = int(deployment.key.rpartition("-")[2]) + 1
    old, new = deployment.keys, {f"team-{number}": f"sk-soak-{number}"}
    deployment.keys = old | new
    if not deployment.run("apply", "--yes"):
        deployment.keys = old
        return
    deployment.key, deployment.keys = f"sk-soak-{number}", new
    time.sleep(1)  # a client may just have read the old one
    deployment.run("apply", "--yes")


def kill_an_apply(deployment, status, random):
    if len(deployment.routed_hosts()) < 2:
        return apply_again(deployment, status, random)
    deployment.mark += 1
    with stopped_at(random.choice(KILLED_AT), deployment.inventory):
        return None


OPERATIONS = (
    *(apply_a_change, apply_again, canary, roll_back, restart, restart, drain, drain, resume, resume),
    *(use_spares, scale, take_one_down, rotate_the_key, kill_an_apply),
)
