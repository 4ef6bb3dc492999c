"""A rolling change of prefill and decode, behind the real HAProxy and vllm-router."""

import pytest

from tests.in_lab.asking import constant_load, rotation
from tests.in_lab.recovering import run_of
from tests.in_lab.replicas import ROUTED, flags, marks
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

POOLS = {"prefill": ["n1", "n2"], "decode": ["n3", "n4"]}


@pytest.mark.slow
def test_a_rolling_change_loses_no_request(tmp_path):
    with booted("podman", "podman", "podman", "docker", images=("standin", "router")) as cluster:
        inventory, front = standin_inventory(cluster, tmp_path, POOLS, **ROUTED), cluster.host("n1")
        endpoint = k3prov_json("apply", "-i", inventory)["endpoint"]
        before = [run_of(front, service) for service in ("router", "balancer")]
        with constant_load(endpoint, seconds=5, clients=8) as outcomes:
            report = k3prov("apply", "-i", inventory, *flags("--mark"), "--yes", timeout=900).stdout
        assert (len(outcomes) > 16, [outcome for outcome in outcomes if outcome]) == (True, []), report
        assert marks(cluster, ("n1", "n2", "n3", "n4")) == [["--mark"]] * 4
        assert [run_of(front, service) for service in ("router", "balancer")] == before
        assert len(rotation(front)) == 4
        k3prov("smoke", "-i", inventory, "--group", "text")
