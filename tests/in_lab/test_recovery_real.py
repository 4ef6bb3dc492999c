"""Real vLLM as DP2, whose ranks run apart: the head goes on answering while the follower is frozen."""

import pytest

from tests import lab
from tests.in_lab.recovering import answers, reaches, signal
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov

SETTINGS = {
    "image": lab.VLLM_IMAGE,
    "container_args": list(lab.VLLM_CONTAINER_ARGS),
    "strategy": "multi_node_tp_dp",
    "ready_timeout": 900,
    "watchdog_interval": 5,
    "watchdog_stall": 40,
    "watchdog_backoff": 0,
}


@pytest.mark.slow
@pytest.mark.parametrize(("blow", "reason"), [("KILL", "n2: k3prov-vllm exited"), ("STOP", "rank 1 is hung")])
def test_it_serves_again_after_its_follower_is_killed_or_frozen(engine, blow, reason):
    head, follower = engine
    before = reaches("serving", engine)["restarts"]
    signal(follower, blow)
    said = reaches("serving", engine, restarts=before + 1, seconds=900)
    assert reason in said["reason"]
    assert said["sane"] == said["launch"]
    assert answers(head, timeout=120)
    assert "Application startup complete" in head.run(f"cat {said['logs']}").stdout


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    with booted("docker", "podman", images=("vllm",)) as cluster:
        k3prov(
            "apply",
            "-i",
            standin_inventory(cluster, tmp_path_factory.mktemp("real"), **SETTINGS),
            timeout=1200,
        )
        yield cluster.hosts
