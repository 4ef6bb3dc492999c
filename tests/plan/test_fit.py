"""The estimate of memory, against arithmetic. test_fit_logged.py holds it against real launches."""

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
    assert "k3prov_recipe: kimi-k3-stable" in finding(plan("h100", 4), "plan.fit").fix
    assert not ids(plan("h100", 4, recipe="kimi-k3-stable", strategy="tp_pp"))
    assert (
        "Set k3prov_max_model_len to 32768" in finding(plan("h200", 2, max_model_len=10**5), "plan.fit").fix
    )
    assert not ids(plan("h200", 2, max_model_len=32768))
    assert "without k3prov_verbatim" in finding(plan("h200", 2, verbatim=True), "plan.fit").fix


def test_verdicts_count_each_requests_state():
    # 167 blocks of 384 tokens, of which a request's state takes three.
    cache = ("--kv-cache-memory-bytes", str(167 * 384 * 27_648), "--no-enable-prefix-caching")
    lengths = (80 * 384, 80 * 384 + 1, 164 * 384, 164 * 384 + 1)
    fits = [plan("h200", 2, max_model_len=length, extra_args=cache).fit for length in lengths]
    assert [(fit.verdict, fit.requests) for fit in fits] == [
        ("fits", 2),
        ("tight", 1),
        ("tight", 1),
        ("no", 0),
    ]
    assert [(fit.context, fit.longest_context) for fit in fits] == [(n, 164 * 384) for n in lengths]


def test_the_worse_pool_decides():
    made = plan("b200", {"prefill": 2, "decode": 2})
    assert made.fit.verdict == "no"
    assert "in decode" in finding(made, "plan.fit").found


def test_only_later_nvidia_builds_stop_padding_under_tep():
    def weights(hardware, tag):
        return plan(hardware, 2, strategy="tep", image=f"vllm:{tag}").fit.weights_gib_per_gpu

    assert weights("h200", "v0.27.1") == pytest.approx(1347.1 / 16 + 95 / 16 + 11.55, abs=0.1)
    assert weights("h200", "kimi-k3") == weights("h200", "mine") == weights("mi355x", "v0.32.0") == 129.7


def test_fp8_doubles_the_tokens():
    assert plan().fit.kv_tokens == pytest.approx(2 * plan(kv_cache_dtype="auto").fit.kv_tokens, rel=0.01)


@pytest.mark.parametrize(
    ("layout", "larger", "smaller"),
    [
        ("dep", "--all2all-backend deepep_v2", "--all2all-backend allgather_reducescatter"),
        ("dep", "--moe-backend flashinfer_trtllm", "--moe-backend deep_gemm_mega_moe"),
        ("tp", "--moe-backend flashinfer_trtllm", "--moe-backend marlin"),
        ("tp", "--enforce-eager", "-cc.cudagraph_mode FULL_DECODE_ONLY"),
        ("tp", "--max-cudagraph-capture-size 64", "--max-cudagraph-capture-size 512"),
        ("tp", "--language-model-only", ""),
        ("tp", "--no-enable-prefix-caching", ""),
        ("tp", "", "--speculative-config.method ngram --speculative-config.num_speculative_tokens 3"),
    ],
)
def test_what_takes_from_the_cache(layout, larger, smaller):
    def tokens(arguments):
        words = f"--max-num-batched-tokens 4096 --moe-backend flashinfer_trtllm {arguments}".split()
        return plan("gb300", 4, strategy=layout, image="vllm:v0.32.0", extra_args=tuple(words)).fit.kv_tokens

    assert tokens(larger) > tokens(smaller) > 0


def test_sequence_parallelism_replicates_the_shared_experts():
    def weights(**env):
        settings = {"strategy": "tp_dp", "image": "vllm:v0.32.0", "extra_args": ("--enable-expert-parallel",)}
        return plan("gb200", 4, extra_env=env, **settings).fit.weights_gib_per_gpu

    # vllm#50912 measured what sharding them saves at TP4.
    assert weights() - weights(VLLM_KIMI_K3_SHARD_SP_SHARED_EXPERT="1") == pytest.approx(16.98, abs=0.1)


@pytest.mark.parametrize(("partition", "moe_layers"), [("", 46), ("33,60", 60), ("33,59", 46), ("x,93", 46)])
def test_the_fullest_pipeline_stage_counts(partition, moe_layers):
    made = plan("b300", 2, strategy="tp_pp", extra_env={"VLLM_PP_LAYER_PARTITION": partition})
    assert made.fit.weights_gib_per_gpu == pytest.approx(191 * moe_layers / 92 + 0.8, abs=0.1)


@pytest.mark.parametrize(
    "arguments",
    [
        '--speculative-config {"model":[],"num_speculative_tokens":"many"}',
        '--speculative-config {"model":"x","num_speculative_tokens":999999999999999}',
        '--compilation-config {"cudagraph_mode":3,"cudagraph_capture_sizes":[null,-1,"a"]}',
        "--max-cudagraph-capture-size 999999999999 --max-num-batched-tokens 999999999999",
        "--block-size none",
        "--pipeline-parallel-size 200",
    ],
)
def test_odd_values_get_a_verdict(arguments):
    made = plan(image="vllm:v0.32.0", extra_args=tuple(arguments.split()))
    assert made.fit.verdict in ("fits", "tight", "no")


def test_k31_caches_its_indexers_keys_too():
    sparse = plan(recipe="kimi-k3-stable", files=ModelFiles('{"model_type": "kimi_k31"}'))
    dense = plan(recipe="kimi-k3-stable")
    assert sparse.fit.kv_tokens == pytest.approx(dense.fit.kv_tokens * 576 / (576 + 132), rel=0.01)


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
