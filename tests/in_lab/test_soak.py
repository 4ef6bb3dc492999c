"""Random operations and faults on three engines under load. K3PROV_SOAK_SEED chooses another sequence."""

import os
import time
from random import Random

import pytest

from tests.in_lab.asking import constant_load
from tests.in_lab.recovering import eventually, run_of
from tests.in_lab.replicas import marks
from tests.in_lab.soak import faults
from tests.in_lab.soak.deployment import Deployment
from tests.in_lab.soak.operations import OPERATIONS
from tests.in_lab.support import booted
from tests.support import k3prov_json

pytestmark = pytest.mark.slow
SEED = int(os.environ.get("K3PROV_SOAK_SEED", "1"))
STEPS = [*OPERATIONS * 2, *faults.FAULTS * 2]


def cause(fault, deployment, status, random):
    """Returns when it began and when the engine stopped getting requests, unless no host could be spared."""
    routed = deployment.routed_hosts()
    serving = {e["hosts"][0] for e in status["engines"].values() if e["state"] == "serving"}
    # The only router is on n1.
    hosts = [h for h in routed if h.name in serving and (fault, h.name) != (faults.reboot, "n1")]
    if len(serving) < 2 or not hosts:
        return None
    host, began = random.choice(hosts), time.monotonic()
    launch = run_of(host)
    fault(host)
    if fault is faults.truncate_the_state:
        return (0, 0)
    eventually(lambda: host not in deployment.routed_hosts() or run_of(host) not in ("", launch), [host])
    return began, time.monotonic()


def checked_status(deployment):
    """An engine may come back while `status` runs, so clients look before it and after it."""
    before, status, after = deployment.answering_hosts(), deployment.status(), deployment.answering_hosts()
    states = {engine["hosts"][0]: engine["state"] for engine in status["engines"].values()}
    serving = {host for host, state in states.items() if state == "serving"}
    assert before and after, "no engine serves"
    assert before & after <= serving <= before | after, (before, states, after)
    assert not status["ok"] or set(states.values()) <= {"serving", "drained"}, states
    return status


def test_forty_operations_and_faults_lose_only_requests_on_a_killed_engine(tmp_path):
    random, outages, times, count = Random(SEED), [], [], 0
    with booted(*["podman"] * 4, images=("standin", "router", "gateway")) as cluster:
        deployment = Deployment(cluster, tmp_path)
        deployment.run("apply")
        pending, status, began = random.sample(STEPS, len(STEPS)), deployment.status(), time.monotonic()

        def unexcused():
            lost = [request for request in list(times) if request.error]
            on_killed = (r for r in lost for start, end in outages if r.began <= end and r.ended >= start)
            return set(lost) - {request for request in on_killed if "HTTPError 503" not in request.error}

        with constant_load(deployment.endpoint, seconds=3, key=lambda: deployment.key, log=times):
            while pending:
                step = pending.pop(0)
                print(f"{time.monotonic() - began:5.0f} s {step.__name__}", flush=True)
                if step in OPERATIONS:
                    step(deployment, status, random)
                elif outage := cause(step, deployment, status, random):
                    outages.append(outage)
                else:
                    # It needs a second engine.
                    deployment.run("resume", "--yes"), deployment.run("apply", "--yes")
                    pending.insert(0, step)
                    assert (count := count + 1) < len(STEPS)
                status = checked_status(deployment)
                print("       ", {name: (e["hosts"][0], e["state"]) for name, e in status["engines"].items()})
                assert unexcused() == set()

            deployment.engines = 3
            assert all(deployment.run(command, "--yes") for command in ("resume", "apply"))
        assert unexcused() == set()

        status = checked_status(deployment)
        hosts = [engine["hosts"][0] for engine in status["engines"].values()]
        assert (status["ok"], len(deployment.answering_hosts()), status["damaged"]) == (True, 3, {})
        assert marks(cluster, hosts) == [[f"--mark-{deployment.mark}"]] * 3
        assert not k3prov_json("apply", "-i", deployment.inventory)["changed"]
        print(
            f"seed {SEED}: {len(STEPS) - len(outages)} operations, {len(outages)} faults, commands "
            f"{dict(deployment.outcomes)}, {time.monotonic() - began:.0f} s, {len(times)} requests, "
            f"{sum(bool(request.error) for request in times)} lost, all on a killed engine"
        )
