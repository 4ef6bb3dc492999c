"""What is asked, and what is recorded, of a deployment on made-up hosts."""

import json
from dataclasses import asdict, replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from k3prov.agent.weights.store import Entry
from k3prov.common.errors import InputError
from k3prov.inventory.values import SMOKE_GROUPS
from k3prov.ops.smoke import provenance
from k3prov.ops.smoke.deployment import as_deployed, as_planned, command_of
from k3prov.ops.smoke.targets import HostPort, NoTargetError, select_targets
from k3prov.render.units import quote_argument
from tests.ops.smoke.support import deployed
from tests.support import cluster_of, machines

COMMIT = "0123456789" * 4


def stops_of(cluster, engine=None):
    return {target.name: target for target in select_targets(cluster, engine)[1]}


def asked(target):
    return [group for group in target.groups if group not in target.skip]


@given(st.lists(st.text(st.sampled_from('a "\\%$\n\t{}n;é'), max_size=8), min_size=1, max_size=5))
def test_a_unit_gives_back_the_command_that_went_in(words):
    unit = "[Service]\nExecStart=" + " \\\n    ".join(map(quote_argument, words)) + "\nExecStop=x\n"
    assert command_of(unit) == tuple(words)


def test_one_engine_is_the_endpoint_and_every_rank_is_watched():
    cluster = deployed("h200", 2)
    (target,) = stops_of(cluster).values()
    assert (target.url, target.hosts) == (cluster.plan.endpoint, ("n1", "n2"))
    assert target.servers == (HostPort("n1", "127.0.0.1", 8000),)
    assert asked(target) == list(SMOKE_GROUPS)
    assert as_deployed(cluster) == as_planned(cluster)


def test_behind_a_router_each_engine_is_asked_on_its_own_host():
    endpoint, first, second = stops_of(deployed("gb300", 4, replicas=2)).values()
    assert (first.host_port, first.hosts) == (HostPort("n1", "127.0.0.1", 8001), ("n1", "n2"))
    assert (second.host_port, second.hosts) == (HostPort("n3", "127.0.0.1", 8001), ("n3", "n4"))
    assert endpoint.servers == (first.host_port, second.host_port)
    assert asked(second) == asked(endpoint)


def test_every_router_is_asked():
    groups = {"vllm": ["n1", "n2"], "router": ["n2", "n1"]}
    targets = stops_of(deployed("mi355x", 2, groups, replicas=2))
    assert targets["endpoint"].host_port.host == "n2"
    assert asked(targets["router on n1"]) == ["text"]


def test_prefill_and_decode_engines_alone_are_asked_only_for_text():
    groups = {"prefill": ["n1", "n2"], "decode": ["n3", "n4", "n5", "n6"]}
    endpoint, *engines = stops_of(deployed("gb300", 6, groups, group=["long_text"])).values()
    assert asked(endpoint) == ["long_text"]
    assert {target.host_port.host for target in engines} >= {"n1", "n3"}
    assert all(asked(target) == ["text"] for target in engines)


@pytest.mark.parametrize(
    ("settings", "group", "why"),
    [
        ({"features": ["text_only", "tool_calling"]}, "vision", "text_only"),
        ({"extra_args": ["--limit-mm-per-prompt", '{"image": 0}']}, "vision", "allows no image"),
        ({"extra_args": ["--limit_mm_per_prompt.image=0"]}, "vision", "allows no image"),
        ({"features": ["reasoning"]}, "tool_calls", "tool_calling"),
    ],
)
def test_a_group_is_skipped_by_what_runs_and_not_by_the_inventory(settings, group, why):
    skip = stops_of(deployed("gb300", 2, now={}, **settings))["endpoint"].skip
    assert list(skip) == [group, *["tool_choice"] * (group == "tool_calls")]
    assert why in skip[group]
    assert stops_of(deployed("gb300", 2, now=settings))["endpoint"].skip == {}


def test_an_engine_that_was_just_replaced_is_asked_as_planned():
    cluster = deployed("gb300", 4, now={"replicas": 2, "port": 9000}, replicas=2)
    (target,) = stops_of(cluster, cluster.plan.engines[1].name).values()
    assert (target.host_port, target.groups) == (HostPort("n3", "127.0.0.1", 8000), ("text",))
    with pytest.raises(InputError, match="smoke_engine"):
        select_targets(cluster, "nowhere")


def test_an_engine_whose_host_is_silent_is_not_passed_over():
    cluster = deployed("mi355x", 2, replicas=2)
    cluster = replace(cluster, facts={"n1": cluster.facts["n1"]}, unreachable={"n2": "timed out"})
    assert [target.host_port.host for target in stops_of(cluster).values()] == ["n1", "n1", "n2"]


def test_bare_hosts_have_nothing_to_ask():
    with pytest.raises(NoTargetError, match="k3prov apply"):
        select_targets(cluster_of(machines("h200", 2)))


def record(cluster, **said):
    return provenance.provenance(cluster, as_deployed(cluster), {"n1": said}, {"KEY": "s3cret-value"})


def test_the_record_is_of_what_runs():
    settings = {"max_model_len": 4096, "rust_frontend": True, "extra_env": {"NOTE": "a s3cret-value"}}
    cluster = deployed("h200", 2, now={"max_model_len": 8192, "rust_frontend": False}, **settings)
    lines = ["INFO Initializing a V1 LLM engine (v0.27.1) with config", "INFO Using V2 Model Runner"]
    digests = ["mirror.example/other@sha256:bb", "docker.io/vllm/vllm-openai@sha256:aa"]
    found = record(cluster, lines=lines, digests=digests, image_id="cc", commit=COMMIT)
    assert (found.image, found.image_digest) == ("vllm/vllm-openai:kimi-k3", "sha256:aa")
    assert (found.vllm_version, found.weights_revision) == ("0.27.1", COMMIT)
    assert (found.driver, found.cuda, found.rocm) == ("580.105.08", "13.0", None)
    assert (found.gpu_model, found.interconnect, found.strategy) == ("NVIDIA H200", "rdma", "multi_node_tp")
    assert (found.model_runner_v2, found.rust_frontend) == (True, True)
    for number, rank in enumerate(found.ranks):
        assert "--max-model-len 4096" in " ".join(rank.argv)
        assert f"--node-rank {number}" in " ".join(rank.argv)
        assert rank.env["NOTE"] == "a <hidden>"


def test_what_the_hosts_did_not_tell_is_not_made_up():
    found = record(deployed("mi355x", 1, model_path="/srv/k3"))
    assert (found.image_digest, found.vllm_version, found.weights_revision) == (None, None, None)
    assert (found.rocm, found.cuda) == ("7.0.2", None)
    assert record(deployed("h200", 2, now={"strategy": "tep"})).strategy is None


def test_a_plain_folder_has_the_revision_that_was_staged_into_it():
    cluster = deployed("mi355x", 1, model_path="/srv/k3")
    entry = Entry("moonshotai/Kimi-K3", COMMIT, *["/srv/k3"] * 3, "/", False, True, 1, 1, "", "")
    cluster.deployed("n1").state_files["weights"] = json.dumps({"format": 1, "entries": [asdict(entry)]})
    assert record(cluster).weights_revision == COMMIT


def test_memory_is_that_of_the_worst_rank():
    launches = {
        "n1": {
            "lines": ["GPU KV cache size: 1,450,000 tokens", "Model loading took 96.5 GiB memory and 9 s"]
        },
        "n2": {"lines": ["GPU KV cache size: 55,377 tokens, Maximum", "Model loading took 98.0 GiB memory"]},
    }
    assert provenance.memory_usage(launches) == provenance.MemoryUsage(55_377, 98.0)
    assert provenance.memory_usage({"n1": {}}) == provenance.MemoryUsage(None, None)
