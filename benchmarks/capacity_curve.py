"""A real capacity curve: vLLM on one lab host's CPU, at three lengths and at one that cannot start.

The report is left in the folder given as the argument, or in k3prov-out.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import lab

LENGTHS = "1K,2K,4K,16K"  # the model's context is 8K
LOAD = ("--concurrency", "1,4", "--rounds", "1", "--input-len", "10%", "--output-len", "16")
SETTINGS = {
    "k3prov_hardware": "cpu",
    "k3prov_recipe": str(lab.RECIPE),
    "k3prov_container_args": lab.VLLM_CONTAINER_ARGS,
    "k3prov_ready_timeout": 900,
    "k3prov_max_tokens": 48,
    "k3prov_share": 0.25,
    "k3prov_fresh": True,
}


def main(out: Path) -> int:
    with lab.running(hosts=["podman"], images=["vllm"]) as cluster, tempfile.TemporaryDirectory() as folder:
        inventory, hosts = Path(folder, "hosts.yml"), {host.name: host.variables for host in cluster.hosts}
        inventory.write_text(json.dumps({"vllm": {"hosts": hosts, "vars": SETTINGS}}))
        argv = ["capacity", "-i", str(inventory), "--max-model-len", LENGTHS, "--out", str(out), *LOAD]
        (out / "capacity.json").unlink(missing_ok=True)
        # A model this small fails some groups, so the exit status says little.
        subprocess.run([sys.executable, "-m", "k3prov", *argv], stdin=subprocess.DEVNULL, check=False)
    report = json.loads((out / "capacity.json").read_text())
    speeds = {
        point["max_model_len"]: [load["output_tokens_per_s"] for load in point["loads"]]
        for point in report["points"]
        if point["started"]
    }
    whole = {length: both for length, both in speeds.items() if len(both) == 2 and all(both)}
    for length, (one, four) in whole.items():
        print(f"{length:>6,} tokens: four at once give {four / one:4.2f} x the throughput of one")
    return int(len(whole) != 3 or not report["restored"])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1] if len(sys.argv) > 1 else "k3prov-out")))
