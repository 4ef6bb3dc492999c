"""The site rules for every model."""

import pytest

from tests.plan.clusters import args, config, env, plan, routed_to
from tests.recipes.files import write_recipe

PD = {"prefill": 2, "decode": 4}
PORTS = {"rdma_ports": ("mlx5_0:1", "mlx5_4:1")}
NVLINK = ("NCCL_MNNVL_ENABLE", "NCCL_CUMEM_ENABLE", "NCCL_NVLS_ENABLE")


@pytest.fixture
def recipe(tmp_path):
    return lambda **model: write_recipe(tmp_path, model)


def test_own_address():
    assert [env(plan(), host)["VLLM_HOST_IP"] for host in ("n1", "n2")] == ["192.0.2.1", "192.0.2.2"]


def test_ready_timeout():
    assert env(plan("mi355x", 1))["VLLM_ENGINE_READY_TIMEOUT_S"] == "3600"
    made = plan("gb300", 4, replicas=2, ready_timeout=7200, router_args=("--policy", "random"))
    assert env(made)["VLLM_ENGINE_READY_TIMEOUT_S"] == "7200"
    assert args(made, service="router")["--worker-startup-timeout-secs"] == "7200"


def test_no_fixed_internal_port(recipe):
    assert "VLLM_PORT" not in env(plan(recipe=recipe(base_env={"VLLM_PORT": "8000"})))


def test_listen_on_ipv6():
    made = plan("gb300", 4, replicas=2, nodes={f"n{n}": {"address": f"2001:db8::{n}"} for n in range(1, 5)})
    assert (args(made)["--host"], args(made, "n2")["--master-addr"]) == ("::", "2001:db8::1")
    assert routed_to(made) == ["[2001:db8::1]:8001", "[2001:db8::3]:8001"]
    assert "bind [::]:8000" in made.hosts["n1"]["router"].files["haproxy.cfg"]
    assert made.endpoint == "http://[2001:db8::1]:8000/v1"


def test_nvlink_between_hosts():
    assert [env(plan())[name] for name in NVLINK] == ["1", "1", "1"]
    assert [env(plan("gb300", PD), "p1")[name] for name in NVLINK] == ["1", "1", "0"]
    assert not set(NVLINK) & set(env(plan(interconnect="rdma")))


def test_no_nvlink_allreduce():
    made = plan("b300", 2, recipe="kimi-k3-release")
    assert env(made)["VLLM_ALLREDUCE_USE_FLASHINFER"] == "0"
    assert config(made, "--compilation-config") == {"pass_config": {"fuse_allreduce_rms": False}}


@pytest.mark.parametrize(
    ("hardware", "strategy"), [("gb300", "tp"), ("b300", "tp_pp"), ("b300", "dep"), ("mi355x", "tp")]
)
def test_allreduce_is_left_alone_where_tp_stays_on_nvlink_or_amd(hardware, strategy):
    made = plan(hardware, 2, recipe="kimi-k3-release", strategy=strategy)
    assert not {"VLLM_ALLREDUCE_USE_FLASHINFER", "--compilation-config"} & {c.key for c in made.changes}


@pytest.mark.parametrize("name", ["--compilation-config", "-cc", "--compilation_config"])
def test_one_json_value(name):
    made = plan(extra_args=(name, '{"cudagraph_mode":"NONE"}'))
    assert config(made, name) == {"cudagraph_mode": "NONE", "pass_config": {"fuse_allreduce_rms": False}}
    assert not any("." in key for key in args(made))


def test_the_users_key_wins_a_merge_in_either_form():
    made = plan(extra_args=("-cc", '{"pass_config":{"fuse_allreduce_rms":true}}'))
    assert config(made, "-cc") == {"pass_config": {"fuse_allreduce_rms": True}}
    words = ("-cc.cudagraph_mode=NONE", "-cc.custom_ops+", "a,b")
    made = plan("mi355x", 1, recipe="kimi-k3-release", extra_args=words)
    merged = {"cudagraph_mode": "NONE", "custom_ops": ["+fused_rms_norm_gated", "a", "b"]}
    assert config(made, "--compilation-config") == merged


def test_rdma_ports():
    made = plan("h200", 2, node=PORTS, nodes={"n2": {"gid_index": 3}})
    assert env(made)["NCCL_IB_HCA"] == "=mlx5_0:1,mlx5_4:1"
    assert [env(made, host).get("NCCL_IB_GID_INDEX") for host in ("n1", "n2")] == [None, "3"]
    for other in (plan("h200", 2), plan("b300", 1, node=PORTS), plan(node=PORTS)):
        assert "NCCL_IB_HCA" not in env(other)


@pytest.mark.parametrize(
    ("dmabuf", "peermem", "value"),
    [(False, True, "0"), (False, False, None), (True, True, None), (None, True, None)],
)
def test_peermem_fallback(dmabuf, peermem, value):
    assert (
        env(plan("h200", 2, node={"dmabuf": dmabuf, "peermem": peermem})).get("NCCL_DMABUF_ENABLE") == value
    )


@pytest.mark.parametrize("hardware", ["h200", "gb300"])
def test_kv_transfer_transport(hardware):
    variables = env(plan(hardware, PD, node=PORTS), "d2")
    assert (variables["UCX_TLS"], variables["UCX_NET_DEVICES"]) == ("rc,cuda_copy", "mlx5_0:1,mlx5_4:1")


def test_kv_transfer_transport_is_only_for_nixl_on_nvidia_with_rdma():
    assert "UCX_TLS" not in env(plan("mi355x", PD, node=PORTS), "d1")
    assert "UCX_TLS" not in env(plan("b300", PD, interconnect="tcp"), "d1")
    assert "UCX_TLS" not in env(plan("h200", 2, kv_offload="simple"))


def test_fixed_segments_for_connectors(recipe):
    name = "PYTORCH_CUDA_ALLOC_CONF"
    assert name in env(plan("h200", 2, recipe="kimi-k3-release"))
    assert name not in env(plan("h200", 2, recipe="kimi-k3-release", kv_offload="simple"))
    mixed = recipe(base_env={name: "max_split_size_mb:64,expandable_segments:True"})
    assert env(plan("h200", PD, recipe=mixed), "p1")[name] == "max_split_size_mb:64"


def test_boolean_lazy_offload():
    extra = config(plan(kv_offload="simple"), "--kv-transfer-config")["kv_connector_extra_config"]
    assert extra["lazy_offload"] is False


def test_headless_followers(recipe):
    made = plan("cpu", 3, recipe=recipe(base_args=["--data-parallel-start-rank", "0"]), strategy="tp_dp")
    seen = [
        (args(made, h).get("--headless"), args(made, h).get("--data-parallel-start-rank")) for h in made.hosts
    ]
    assert seen == [(None, None), (True, "1"), (True, "2")]
    assert [made.hosts[host]["vllm"].http_port for host in made.hosts] == [8000, None, None]


def test_hybrid_hosts_serve(recipe):
    made = plan("gb300", 2, recipe=recipe(base_args=["--headless"]), strategy="dep")
    assert "--headless" not in args(made, "n2")
    assert routed_to(made) == ["192.0.2.1:8001", "192.0.2.2:8001"]


def test_turning_hybrid_balancing_off_leaves_one_server():
    made = plan("gb300", 4, strategy="dep", extra_args=("--no-data-parallel-hybrid-lb",))
    assert args(made, "n2")["--headless"] is True
    assert "router" not in made.hosts["n1"]


def test_hybrid_needs_data_parallel():
    made = plan("gb300", PD, each={"decode": {"strategy": "tp"}})
    assert not {"--data-parallel-hybrid-lb", "--all2all-backend"} & set(args(made, "d1"))


def test_split_glued_flags(recipe):
    assert args(plan(recipe=recipe(base_args=["--max-model-len auto"])))["--max-model-len"] == "auto"


def test_another_model_gets_none_of_k3s_rules(recipe):
    made = plan("b300", 1, recipe=recipe(), kv_cache_dtype="fp8")
    assert {change.key for change in made.changes} == {"VLLM_HOST_IP", "VLLM_ENGINE_READY_TIMEOUT_S"}
