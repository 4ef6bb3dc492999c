"""Compile caches on their way to spares and new hosts, and the launch times in a real journal."""

import shutil
from pathlib import Path

import pytest
import yaml

from k3prov.common import paths
from tests import lab
from tests.in_lab.real_vllm import vllm_inventory
from tests.in_lab.support import booted, standin_inventory
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow
RANK = "vllm/torch_compile_cache/ab12/rank_{}_0/backbone/graph.py"
LEFT_BEHIND = (
    "systemctl list-units --all --no-legend 'k3stage-*'; ls -d /run/k3stage-caches; ss -Hltn sport = :8873"
)


def write(host, *names):
    for name in names:
        host.run(f"echo {host.name} | install -D /dev/stdin {paths.COMPILE_CACHE}/{name}").check_returncode()


def cached(host):
    """By name, the host that wrote each file."""
    return dict(line.split(":") for line in host.run(f"cd {paths.COMPILE_CACHE} && grep -r .").stdout.split())


def test_spares_and_new_hosts_get_every_ranks_caches_and_a_failure_stops_nothing(tmp_path):
    with booted("podman", "podman", "podman", "podman") as cluster:
        n1, n2, n3, n4 = cluster.hosts

        def inventory(vllm, spare):
            path = standin_inventory(
                cluster, tmp_path, {"vllm": vllm, "spare": spare}, strategy="multi_node_tp_pp"
            )
            return "-i", path

        first = inventory(["n1", "n2"], ["n3"])
        write(n1, RANK.format(0), "triton/A/kernel", "vllm/gpu_p2p_access_cache_for_0.json")
        write(n2, RANK.format(1), "triton/A/kernel", "triton/B/kernel")
        write(n3, "triton/B/kernel")
        applied = k3prov_json("apply", *first)
        assert applied["compile_caches"] == {
            "n3": {"copied_bytes": 9, "copied_from": ["n1", "n2"], "error": None}
        }
        shared = {RANK.format(0): "n1", RANK.format(1): "n2", "triton/A/kernel": "n1"}
        assert cached(n3) == shared | {"triton/B/kernel": "n3"}
        assert [host.run(LEFT_BEHIND).stdout for host in (n1, n2, n3)] == [""] * 3

        ((engine, times),) = applied["launch_times"].items()
        assert times["total_s"] > 0 and (times["loading_s"], times["graphs_s"]) == (0, None)
        assert k3prov_json("status", *first)["engines"][engine]["launch_times"] == times
        n2.run("journalctl --rotate; sleep 2; journalctl --vacuum-time=1s").check_returncode()
        assert "launch_times" not in k3prov_json("status", *first)["engines"][engine]

        write(n1, "triton/C/kernel")
        idle = k3prov("apply", *first)
        assert "Nothing had to change" in idle.stdout and "Caches" not in idle.stderr
        assert "copied from a peer" in k3prov("prune", *first, "--check").stdout

        staged = k3prov("stage", *inventory(["n1", "n2"], ["n3", "n4"]), "--limit", "n4")
        assert "Copied 15 B of compile caches from n1, n2" in staged.stdout
        assert cached(n4) == shared | {"triton/B/kernel": "n2", "triton/C/kernel": "n1"}

        write(n2, "triton/D/kernel")
        n1.run(f"systemd-run python3 -m http.server --bind {n1.address} 8873").check_returncode()
        swapped = inventory(["n1", "n3"], ["n2", "n4"])
        applied = k3prov_json("apply", *swapped, "--yes")
        assert (
            applied["serving"]
            and "from n1: cannot listen on port 8873" in applied["compile_caches"]["n3"]["error"]
        )
        assert cached(n3)["triton/D/kernel"] == "n2" and "triton/C/kernel" not in cached(n3)
        assert k3prov_json("apply", *swapped)["compile_caches"] == {}

        k3prov("down", *swapped, "--purge")
        assert n3.run("ls -d /var/*/k3prov /run/k3stage*").stdout == ""


@pytest.mark.skipif(not shutil.which("g++"), reason="vLLM's image borrows this machine's g++")
def test_real_vllm_on_a_spare_builds_no_kernel_that_its_peer_has_built(tmp_path):
    recipe = yaml.safe_load(Path(lab.RECIPE).read_text())
    recipe["model"]["base_args"] = ["--max-model-len", "256", "--load-format", "dummy"]
    recipe["model"]["base_args"] += ["--hf-overrides", '{"num_hidden_layers":2}']
    del recipe["model"]["base_env"]["TORCHDYNAMO_DISABLE"]
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(recipe))
    compiler = [f"--volume=/opt/compiler/{name}:/usr/{name}:ro" for name in ("bin", "include", "lib")]
    settings = {
        "recipe": str(tmp_path / "recipe.yaml"),
        "container_args": [*lab.VLLM_CONTAINER_ARGS, *compiler],
        "check_flags": False,
        "watchdog": False,  # dummy weights answer with noise
    }
    with booted("podman", "podman", images=("vllm",), shared={"/opt/compiler": Path("/usr")}) as cluster:

        def launch(host, spare):
            inventory = vllm_inventory(cluster, tmp_path, {"vllm": [host], "spare": [spare]}, **settings)
            applied = k3prov_json("apply", "-i", inventory, "--yes", timeout=1500)
            (times,) = applied["launch_times"].values()
            print(host, times, applied["compile_caches"])
            built = f"find {paths.COMPILE_CACHE} -name '*.so' -printf '%p %T@\\n' | sort"
            return times, cluster.run(host, built).stdout

        cold, built_by_peer = launch("n1", "n2")
        warm, on_spare = launch("n2", "n1")
        assert on_spare == built_by_peer != ""
        assert 0 < cold["warmup_s"] < cold["total_s"] and warm["graphs_s"] is None
