"""The estimate of memory, against public logs of 16 H200 GPUs and against arithmetic."""

import json

import pytest

from k3prov.plan.site import ModelFiles
from tests.plan.clusters import finding, ids, plan
from tests.recipes.files import write_recipe

GIB = 2**30
DENSE = {
    "num_hidden_layers": 80,
    "num_attention_heads": 64,
    "num_key_value_heads": 8,
    "hidden_size": 8192,
    "max_position_embeddings": 131072,
}


@pytest.fixture
def other(tmp_path):
    recipe = write_recipe(tmp_path / "recipes")

    def make(config, gib=128, hardware="h200", hosts=1, **settings):
        text = config if isinstance(config, str) else json.dumps(config)
        return plan(hardware, hosts, recipe=recipe, files=ModelFiles(text, gib * GIB), **settings)

    return make


@pytest.mark.parametrize("recipe", ["kimi-k3", "kimi-k3-release"])
@pytest.mark.parametrize(
    ("strategy", "weights", "tokens"),
    [
        ("tp", [129.75], 55_377),
        ("tep", [129.75], 52_428),
        ("tp_dp", [135.69], None),
        ("tp_pp", [96.5, 98], 1_450_000),
    ],
)
def test_measured_on_h200(recipe, strategy, weights, tokens):
    fit = plan(
        "h200", 2, recipe=recipe, strategy=strategy, extra_args=("--gpu-memory-utilization", "0.97")
    ).fit
    for measured in weights:
        assert fit.weights_gib_per_gpu == pytest.approx(measured, rel=0.03)
    assert fit.kv_tokens == pytest.approx(tokens, rel=0.25) if tokens else fit.verdict == "no"


@pytest.mark.parametrize(
    ("hardware", "hosts", "strategy", "nearest"),
    [
        ("h200", 1, "tp", "TP16 on 2 hosts"),
        ("b200", 2, "dep", "TP16 on 2 hosts"),
        ("gb200", 4, "dep", "TP16 on 4 hosts"),
        ("h100", 4, "tp", "TP8 x PP4 on 4 hosts"),
    ],
)
@pytest.mark.parametrize("recipe", ["kimi-k3", "kimi-k3-release"])
def test_what_cannot_fit_is_refused_with_what_can(recipe, hardware, hosts, strategy, nearest):
    made = plan(hardware, hosts, recipe=recipe, strategy=strategy)
    assert (made.fit.verdict, made.fit.kv_tokens) == ("no", 0)
    assert finding(made, "plan.fit").status == "fail"
    assert nearest in finding(made, "plan.fit").fix


def test_the_advice_works():
    assert "k3prov_recipe: kimi-k3-release" in finding(plan("h100", 4), "plan.fit").fix
    assert not ids(plan("h100", 4, recipe="kimi-k3-release", strategy="tp_pp"))
    assert (
        "Set k3prov_max_model_len to 32768" in finding(plan("h200", 2, max_model_len=10**5), "plan.fit").fix
    )
    assert not ids(plan("h200", 2, max_model_len=32768))
    assert "without k3prov_verbatim" in finding(plan("h200", 2, verbatim=True), "plan.fit").fix


def test_verdicts():
    tokens = plan("h200", 2).fit.kv_tokens
    lengths = (tokens // 2, tokens // 2 + 1, tokens, tokens + 1)
    assert [plan("h200", 2, max_model_len=n).fit.verdict for n in lengths] == ["fits", "tight", "tight", "no"]


def test_the_worse_pool_decides():
    made = plan("b200", {"prefill": 2, "decode": 2})
    assert made.fit.verdict == "no"
    assert "in decode" in finding(made, "plan.fit").found


def test_only_later_nvidia_builds_stop_padding_under_tep():
    def weights(hardware, tag):
        return plan(hardware, 2, strategy="tep", image=f"vllm:{tag}").fit.weights_gib_per_gpu

    assert weights("h200", "v0.28.0") == pytest.approx(1347.1 / 16 + 95 / 16 + 11.55, abs=0.1)
    assert weights("h200", "v0.27.1") == weights("h200", "mine") == weights("mi355x", "v0.32.0") == 129.7


def test_fp8_doubles_the_tokens():
    assert plan().fit.kv_tokens == pytest.approx(2 * plan(kv_cache_dtype="auto").fit.kv_tokens, rel=0.001)


def test_a_fixed_cache_size_counts_if_the_gpu_has_it():
    def fit(size):
        return plan(kv_cache_dtype="auto", extra_args=("--kv-cache-memory-bytes", size)).fit

    assert fit("40G").kv_tokens == pytest.approx(40 * GIB / 27_648, rel=0.01)
    assert fit("200G").verdict == "no"


@pytest.mark.parametrize(("variant", "size"), [("default", 1_560_936_091_448), ("nvfp4", 1_645_900_000_000)])
def test_the_shape_adds_up_to_the_checkpoint(variant, size):
    made = plan("b300", 1, recipe="kimi-k3-release", variant=variant, extra_args=("-tp", "1"))
    assert made.checkpoint_bytes == size
    assert made.fit.weights_gib_per_gpu == pytest.approx(size / GIB, rel=0.001)


def test_a_dense_model(other):
    made = other(DENSE)
    cache = (139.8 * 0.92 - 16 - 5.5) * GIB
    assert (made.fit.verdict, made.fit.weights_gib_per_gpu, made.checkpoint_bytes) == ("fits", 16, 128 * GIB)
    assert made.fit.kv_tokens == pytest.approx(cache / (80 * 2 * 128 * 2), rel=0.001)
    assert made.fit.longest_context == 131072
    assert other({"text_config": DENSE}).fit == made.fit
    assert other(DENSE, gib=1200).fit.verdict == "no"


@pytest.mark.parametrize(
    ("extra", "factor"),
    [
        ({"kv_lora_rank": 512, "qk_rope_head_dim": 64}, 256 / 576),
        ({"num_key_value_heads": 64}, 1 / 8),
        ({"num_key_value_heads": 2}, 1),
        ({"layer_types": ["full_attention", "linear_attention"] * 40}, 2),
        ({"layer_types": ["full_attention", "sliding_attention"] * 40, "sliding_window": 128}, 2),
        ({"hybrid_override_pattern": "M-M*" * 20}, 4),
        ({"full_attention_interval": 4}, 4),
    ],
)
def test_kinds_of_attention(other, extra, factor):
    assert other(DENSE | extra).fit.kv_tokens == pytest.approx(other(DENSE).fit.kv_tokens * factor, rel=0.01)


def test_dep_divides_only_the_experts(other):
    # 80 layers of 64 experts of 3 x 8192 x 1024 BF16 weights are 240 GiB, and attention 22.5 GiB.
    moe = DENSE | {"num_experts": 64, "moe_intermediate_size": 1024}
    assert other(moe, 263, strategy="dep").fit.weights_gib_per_gpu == pytest.approx(240 / 8 + 23, rel=0.02)


def test_tp_must_divide_the_heads_also_on_cpu(other):
    config = DENSE | {"num_attention_heads": 9}
    assert [ids(other(config, 1, "cpu", hosts)) for hosts in (2, 3)] == [{"plan.parallel"}, set()]
    assert other(config, 1, "cpu").fit.verdict == "unknown"


@pytest.mark.parametrize(
    "config", ["", "[]", "{", "[" * 10**5, DENSE | {"num_hidden_layers": "80"}], ids=range(5)
)
def test_an_unreadable_config_is_unknown_and_does_not_block(other, config):
    made = other(config)
    assert made.fit.verdict == "unknown"
    assert [(finding.id, finding.status) for finding in made.findings] == [("plan.api_key", "warn")]


def test_a_folder_on_the_controller(tmp_path):
    recipe = write_recipe(tmp_path / "recipes")
    (tmp_path / "config.json").write_text(json.dumps(DENSE))
    assert plan("h200", 1, recipe=recipe, model_path=str(tmp_path)).fit.verdict == "unknown"
    (tmp_path / "model.safetensors.index.json").write_text(json.dumps({"metadata": {"total_size": 64 * GIB}}))
    assert plan("h200", 1, recipe=recipe, model_path=str(tmp_path)).fit.weights_gib_per_gpu == 8


def test_without_a_shape_the_recipes_figure_only_warns(tmp_path):
    made = plan("h100", 1, recipe=write_recipe(tmp_path, variants={"default": {"vram_minimum_gb": 700}}))
    assert (made.fit.verdict, finding(made, "plan.fit").status) == ("unknown", "warn")
