"""16 conversations of 6 turns on two real vLLM replicas: the default routing, beside round robin."""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import BIN, holds, run
from tests import lab
from tests.in_lab.conversations import replay
from tests.in_lab.real_vllm import vllm_inventory

ROUTINGS = {"by conversation": [], "round robin": ["--policy", "round_robin"]}


def main() -> int:
    results = {}
    with (
        lab.running(hosts=["podman", "podman"], images=["vllm", "router"]) as cluster,
        tempfile.TemporaryDirectory() as folder,
    ):
        logged = {host.name: ["--enable-log-requests"] for host in cluster.hosts}
        for name, arguments in ROUTINGS.items():
            inventory = vllm_inventory(
                cluster, Path(folder), arguments=logged, replicas=2, router_args=arguments
            )
            run([BIN / "k3prov", "apply", "-i", inventory, "--yes", "--out", folder])
            results[name] = found = replay(
                cluster, f"http://{cluster.hosts[0].address}:8000/v1", "none", name
            )
            print(
                f"{name}: {found.stayed:.0%} of follow-ups stayed, and the busier engine took "
                f"{found.busiest:.0%}. {found.hits:,.0f} hits of {found.queries:,.0f} tokens "
                f"({found.hits / found.queries:.0%}). First token of a follow-up: "
                f"{found.follow_up_ttft_s:.2f} s",
                flush=True,
            )
    ours, theirs = results.values()
    print(f"that first token, against round robin: {ours.follow_up_ttft_s / theirs.follow_up_ttft_s:.2f} x")
    stays = holds("follow-ups that reach their engine", 100 * ours.stayed, 90, "%", at_least=True)
    return int(not (holds("requests on the busier engine", 100 * ours.busiest, 65, "%") and stays))


if __name__ == "__main__":
    sys.exit(main())
