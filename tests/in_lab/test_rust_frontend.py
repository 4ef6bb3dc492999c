"""Real vLLM with its Rust frontend, as hybrid DP on two hosts behind the real router.

A canary names its rank only where a host has several, and the lab has room for three. So the head has rank 0,
and the follower has 1 and 2, which Python's frontend would call 0 and 1.
"""

from tests.in_lab.real_vllm import metrics, total, vllm_inventory
from tests.in_lab.recovering import answers, eventually, note, reaches, run_of
from tests.in_lab.support import booted
from tests.support import k3prov_json

HYBRID = ["--data-parallel-hybrid-lb", "--data-parallel-size", "3"]
ARGUMENTS = {"n1": HYBRID, "n2": [*HYBRID, "--data-parallel-size-local", "2"]}
SETTINGS = {
    "strategy": "multi_node_tp_dp",
    "rust_frontend": True,
    "waive": ["plan.parallel"],  # which wants as many ranks on each host
    "watchdog_interval": 5,
    "watchdog_stall": 45,
    "watchdog_backoff": 600,  # The test ends before a second load.
}
PORT = 8001
CANARIES = 5


def completed(head, follower):
    """By each rank. While the test sends nothing, only canaries add to them."""
    pages = [metrics(head, PORT), *[metrics(follower, PORT)] * 2]
    return [total(page, "vllm:request_success_total", engine=rank) for rank, page in enumerate(pages)]


def test_the_watchdog_leaves_it_alone_and_still_finds_a_frozen_follower(tmp_path):
    with booted("docker", "podman", images=("vllm", "router")) as cluster:
        head, follower = hosts = cluster.hosts
        inventory = vllm_inventory(cluster, tmp_path, arguments=ARGUMENTS, **SETTINGS)
        (times,) = k3prov_json("apply", "-i", inventory, timeout=1500)["launch_times"].values()
        assert 0 < times["loading_s"] + times["warmup_s"] < times["total_s"]
        runs = [run_of(host) for host in hosts]
        for host in hosts:
            assert "vllm-rs" in host.run(f"ss -Hltnp sport = :{PORT}").stdout
        assert answers(head, timeout=120)

        wanted = [count + CANARIES for count in completed(*hosts)]
        eventually(lambda: all(map(float.__ge__, completed(*hosts), wanted)), hosts, 300)
        for host in hosts:
            page, said = metrics(host, PORT), note(host)
            asked = {"name": "http_requests_total", "handler": "/v1/completions"}
            assert total(page, **asked) == total(page, **asked, status="2xx") >= CANARIES
            assert (said["state"], said["restarts"], said["waiting"]) == ("serving", 0, "")
            assert said["sane"] == said["launch"]
        assert k3prov_json("status", "-i", inventory)["ok"]
        assert [run_of(host) for host in hosts] == runs

        # Its frontend and its other rank go on answering, so only a canary for this rank can tell.
        frozen = follower.run("pid=$(pgrep -f '^VLLM::EngineCore_DP2') && kill -STOP $pid")
        assert frozen.returncode == 0, frozen.stderr
        assert follower.run(f"curl -sf 127.0.0.1:{PORT}/health").returncode == 0
        assert "n2: data-parallel rank 2 is hung" in reaches("restarting", hosts, seconds=300)["reason"]
        eventually(lambda: not run_of(head), hosts)
