"""Which flags are tried, in what container, and what real vLLM says of them."""

import pytest

from k3prov.stage.image.flags import trials
from tests import lab
from tests.lab import environments
from tests.shared import left_out
from tests.support import cluster_of, machines, run

# As the CUDA build finds itself in a container that has no GPU.
NO_DEVICE = "import vllm.platforms as p; p.current_platform = p.interface.UnspecifiedPlatform()\n"


def test_one_container_tries_every_command_of_a_pool():
    hosts = machines("h200", 4)
    (trial,) = trials(cluster_of(hosts, replicas=2), hosts)
    assert sorted(host for own in trial.commands.values() for host in own) == list(hosts)
    assert {command[:2] for command in trial.commands} == {("vllm", "serve")}
    assert trials(cluster_of(hosts, check_flags=False), hosts) == []


def test_the_container_gets_the_mounts_but_no_gpu_port_or_secret():
    own = ["--gpus=all", "--privileged", "-v", "/t:/t", "--env=A=b", "--network", "host"]
    cluster = cluster_of(machines("h200", 2), container_args=own, hf_token="hf_secret")
    request = trials(cluster, ["n1"])[0].request()
    words = request["arguments"][:-1]
    assert "/t:/t" in request["volumes"] and "A=b" in words
    assert {word for word in words if word.startswith("-")} == {"--env", "--network", "--entrypoint", "-c"}
    assert words[words.index("--network") + 1] == "none"


@pytest.mark.lab
@pytest.mark.slow
def test_real_vllm_names_each_bad_flag_and_takes_the_plan():
    if reason := lab.unavailable():
        left_out(reason)
    (trial,) = trials(cluster_of(machines("h200", 2)), ["n1", "n2"])
    head, bad = next(iter(trial.commands)), ["--no-such-flag", "--max-num-seqs=many", "--enable-log-outputs"]
    trial.commands |= {(*head, flag): ["n9"] for flag in bad}
    request = trial.request()
    program = f"{NO_DEVICE}exec({request['arguments'][-1]!r})"
    output = run(environments.vllm() / "bin/python", "-c", program, stdin=request["input"]).stdout
    for flag, line in zip(bad, trial.refusals(output), strict=True):
        assert line.startswith("n9: ") and flag.partition("=")[0] in line
