from dataclasses import replace

import pytest

from k3prov.common import paths
from k3prov.facts import manifest, read_facts
from k3prov.facts.deployed import read_deployed
from k3prov.facts.observe import Observation
from k3prov.ops.deploy.rollout import plan_rollout
from k3prov.ops.status.drift import drift_of
from tests.ops.deploy.support import deploy
from tests.support import cluster_of, machines

DROP_IN = f"{paths.unit_file('vllm')}.d/limits.conf"


@pytest.mark.parametrize("has_plan", [True, False])
def test_a_drop_in_is_listed_and_changes_nothing_else(has_plan):
    """n1 is like a recording of an earlier release, which lacks the command."""
    hosts = deploy(machines("gb300", 2))
    before = plan_rollout(cluster_of(hosts)).diffs
    hosts["n2"].answers(manifest.DROP_INS, f"{DROP_IN}\n")
    hosts["n2"].files[DROP_IN] = "[Service]\nNice=3\n"
    cluster, observations = cluster_of(hosts), {}
    for name, made in hosts.items():
        facts = replace(read_facts(made.recording, "moonshotai/Kimi-K3", None), secrets_current=True)
        deployed = read_deployed(made.recording)
        observations[name] = Observation(deployed, True, {}, {}, facts=facts if has_plan else None)
    drift = drift_of(cluster.inventory, observations)
    assert (drift.drop_ins, drift.hosts["n2"]) == ({"n2": (DROP_IN,)}, () if has_plan else None)
    assert plan_rollout(cluster).diffs == before
