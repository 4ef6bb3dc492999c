"""Status under real systemd: its figures, a full queue, and a changed inventory."""

import http.client
import json
from contextlib import closing

import pytest

from tests import lab
from tests.in_lab.support import booted, standin_inventory
from tests.lab.shell import wait_until
from tests.support import k3prov, k3prov_json


@pytest.mark.slow
def test_a_busy_engine_serves_and_a_changed_flag_is_drift(tmp_path):
    with booted("podman", "podman") as cluster:
        inventory = standin_inventory(cluster, tmp_path, extra_args=["--max-num-seqs=1"])
        k3prov("apply", "-i", inventory, cwd=tmp_path)
        document = k3prov_json("status", "-i", inventory)
        engine = document["engines"]["engine-1"]
        assert (engine["state"], engine["restarts"], engine["drift"]) == ("serving", 0, [])
        assert 0 < engine["uptime_s"] < 900
        assert (document["lock"], document["unfinished"]) == (None, [])

        with closing(http.client.HTTPConnection(cluster.hosts[0].address, 8000)) as client:
            body = {"model": lab.MODEL_ID, "prompt": "Hi", "standin_seconds": 300, "stream": True}
            body |= {"max_tokens": 1500, "ignore_eos": True}
            client.request("POST", "/v1/completions", json.dumps(body), {"Content-Type": "application/json"})
            metrics = "curl -s localhost:8000/metrics | grep -q 'num_requests_running.* 1'"
            assert wait_until(lambda: cluster.run("n1", metrics).returncode == 0, 30)
            document = k3prov_json("status", "-i", inventory, "-e", "k3prov_max_model_len=1024")
        engine = document["engines"]["engine-1"]
        assert (engine["state"], engine["load"]["running"], engine["drift"]) == ("serving", 1, ["n1", "n2"])
        assert [row["host"] for row in document["services"] if row["detail"].startswith("busy")] == ["n1"]
