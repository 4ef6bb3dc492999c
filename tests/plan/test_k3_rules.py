"""The site rules for Kimi K3."""

import pytest

from tests.plan.clusters import args, config, env, ids, plan
from tests.recipes.files import write_recipe

RELEASE = "kimi-k3-release"
PD = {"prefill": 2, "decode": 4}
FIRST, SWITCH, CHOICE = (
    "AITER_SITUV2_A8W4",
    "VLLM_ROCM_USE_AITER_MOE_SITUV2_A8W4",
    "VLLM_ROCM_USE_AITER_MOE_SITUV2",
)


@pytest.mark.parametrize(
    ("hardware", "link", "all2all", "moe"),
    [
        ("gb300", "nvlink", "flashinfer_nvlink_one_sided", "deep_gemm_mega_moe"),
        ("gb300", "rdma", "deepep_v2", None),
        ("b300", "rdma", "deepep_v2", None),
        ("b300", "tcp", None, None),
        ("h200", "rdma", "deepep_v2", "marlin"),
        ("mi355x", "rdma", None, None),
    ],
)
@pytest.mark.parametrize("recipe", ["kimi-k3", RELEASE])
def test_all2all_backend_and_mega_moe(recipe, hardware, link, all2all, moe):
    alone = args(plan(hardware, 4, recipe=recipe, strategy="dep", interconnect=link))
    pooled = args(plan(hardware, PD, recipe=recipe, interconnect=link), "d1")
    for flags in (alone, pooled):
        assert flags.get("--all2all-backend") == all2all
        assert flags.get("--moe-backend") in ({moe} if moe else {None, "auto"})


def test_no_mega_moe_for_nvfp4():
    assert "--moe-backend" not in args(plan("gb300", 4, recipe=RELEASE, strategy="dep", variant="nvfp4"))


def test_trtllm_moe_for_tp():
    for made, host in ((plan(), "n1"), (plan(recipe=RELEASE), "n1"), (plan("gb300", PD), "p1")):
        assert args(made, host)["--moe-backend"] == "flashinfer_trtllm"
    assert args(plan("mi355x", 1))["--moe-backend"] == "auto"
    assert args(plan(extra_args=("--moe_backend", "auto"))).get("--moe-backend") is None


def test_fp8_prefill_query():
    added = {"use_prefill_query_quantization": True, "mla_prefill_backend": "TRTLLM_RAGGED"}
    assert "--attention-config" not in args(plan("gb300", PD), "d1")
    assert config(plan("gb300", PD, kv_cache_dtype="fp8_e4m3"), "--attention-config", "d1") == added
    made = plan(extra_args=("-ac", '{"mla_prefill_backend":"flashinfer"}'))
    assert config(made, "-ac") == added | {"mla_prefill_backend": "flashinfer"}


def test_no_tail_fusion_on_hopper():
    name = "VLLM_ENABLE_K3_LATENT_MOE_TAIL_FUSION"
    assert (name in env(plan("h200", 2)), name in env(plan())) == (False, True)


def test_flashmla_on_hopper():
    assert args(plan("h200", 2))["--attention-backend"] == "FLASHMLA"
    assert "--attention-backend" not in args(plan())


@pytest.mark.parametrize("recipe", ["kimi-k3", RELEASE])
def test_one_attention_backend(recipe):
    made = plan("h200", 2, recipe=recipe, extra_args=("-ac.backend", "TRITON_MLA"))
    assert "--attention-backend" not in args(made)


def test_hopper_headroom():
    flags = args(plan("h200", 2))
    assert (flags["--gpu-memory-utilization"], flags["--max-num-batched-tokens"]) == ("0.97", "4096")
    roomy = plan("h200", 2, strategy="tp_pp", image="vllm/vllm-openai:v0.27.1")
    assert args(roomy)["--gpu-memory-utilization"] == "0.95"


def test_context_that_fits():
    assert args(plan("h200", 2))["--max-model-len"] == "32768"
    assert args(plan())["--max-model-len"] == "1000000"
    asked = plan("h200", 2, max_model_len=131072)
    assert (args(asked)["--max-model-len"], ids(asked)) == ("131072", {"plan.fit"})
    left_to_vllm = plan("h200", 2, extra_args=("--max-model-len", "-1"))
    assert (args(left_to_vllm)["--max-model-len"], ids(left_to_vllm)) == ("-1", set())


def test_sequences_that_fit():
    # A real TP16 launch had 161 blocks, and a request's state takes three.
    assert int(args(plan("h200", 2))["--max-num-seqs"]) == pytest.approx(161 / 3, rel=0.15)
    assert args(plan("h200", 2, recipe=RELEASE))["--max-num-seqs"] == "5"
    asked = plan("h200", 2, extra_args=("--max-num-seqs", "256"))
    assert (args(asked)["--max-num-seqs"], ids(asked)) == ("256", {"plan.setting"})
    assert not ids(plan("h200", 2, extra_args=("--max-num-seqs", "128")))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {FIRST: "1"}),
        ({"aiter_a8w4": False}, {FIRST: "0"}),
        (
            {"aiter_a8w4": False, "image": "mirror.example/rocm@sha256:ab"},
            {FIRST: "0", SWITCH: "0", CHOICE: "a16w4"},
        ),
        ({"recipe": RELEASE}, {FIRST: "1", SWITCH: "1"}),
        ({"recipe": RELEASE, "aiter_a8w4": False}, {FIRST: "0", SWITCH: "0"}),
        ({"image": "rocm:v0.28.0"}, {SWITCH: "1"}),
        ({"image": "rocm:v0.31.0"}, {CHOICE: "a8w4"}),
        ({"image": "rocm:nightly"}, {FIRST: "1", SWITCH: "1", CHOICE: "a8w4"}),
        ({"recipe": "kimi-k3-stable"}, {CHOICE: "a8w4"}),
        ({"recipe": "kimi-k3-stable", "image": "rocm:v0.29.0"}, {SWITCH: "1"}),
        ({"image": "rocm:v0.32.0"}, {CHOICE: "a8w4"}),
        ({"image": "rocm:v0.32.0", "aiter_a8w4": False}, {CHOICE: "a16w4"}),
        ({"image": "rocm:mine", "aiter_a8w4": True}, {FIRST: "1", SWITCH: "1", CHOICE: "a8w4"}),
    ],
)
def test_aiter_variable_of_image(settings, expected):
    variables = env(plan("mi355x", 1, **settings))
    assert {name: value for name, value in variables.items() if "SITUV2" in name} == expected
    assert variables["VLLM_ROCM_USE_AITER"] == "1"


def test_k3_is_known_by_its_model_id(tmp_path):
    made = plan(recipe=write_recipe(tmp_path, {"model_id": "moonshotai/Kimi-K3"}))
    assert (args(made)["--moe-backend"], made.fit.weights_gib_per_gpu) == ("flashinfer_trtllm", 191.8)
    other = plan(recipe=write_recipe(tmp_path, {"model_id": "moonshotai/Kimi-K30"}))
    assert ("--moe-backend" in args(other), other.fit.verdict) == (False, "unknown")
