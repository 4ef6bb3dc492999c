"""The user's settings win, and the plan stays true to them."""

import pytest

from tests.plan.clusters import args, env, ids, plan


@pytest.mark.parametrize("verbatim", [False, True])
@pytest.mark.parametrize(
    ("words", "replaced"),
    [
        (("--max_model_len", "8192"), "--max-model-len"),
        (("--no-enable-prefix-caching",), "--enable-prefix-caching"),
        (("-tp", "8"), "--tensor-parallel-size"),
        (("--moe_backend=triton",), "--moe-backend"),
        (
            ("--compilation-config.pass_config.fuse_allreduce_rms", "true"),
            "-cc.pass_config.fuse_allreduce_rms",
        ),
    ],
)
def test_an_override_replaces_any_spelling(words, replaced, verbatim):
    made = plan(extra_args=words, verbatim=verbatim)
    assert replaced in args(plan(verbatim=verbatim))
    assert replaced not in args(made)
    assert made.hosts["n1"]["vllm"].argv[-len(words) :] == words


def test_named_settings():
    made = plan(max_model_len=4096, kv_cache_dtype="auto", model_runner_v2=False, rust_frontend=False)
    assert (args(made)["--max-model-len"], args(made)["--kv-cache-dtype"]) == ("4096", "auto")
    assert (env(made)["VLLM_USE_V2_MODEL_RUNNER"], env(made)["VLLM_USE_RUST_FRONTEND"]) == ("0", "0")


def test_extras_win_over_named_settings_and_site_rules():
    mine = {"VLLM_USE_RUST_FRONTEND": "0", "NCCL_NVLS_ENABLE": "0", "VLLM_ENGINE_READY_TIMEOUT_S": "5"}
    made = plan(max_model_len=4096, rust_frontend=True, extra_args=("--max-model-len", "8K"), extra_env=mine)
    assert args(made)["--max-model-len"] == "8K"
    assert env(made).items() >= mine.items()


def test_of_a_repeated_flag_the_last_stays_unless_it_adds_to_a_list():
    made = plan(extra_args=("--seed", "1", "--middleware", "a", "--seed", "2", "--middleware", "b"))
    assert (args(made)["--seed"], args(made)["--middleware"]) == ("2", "a b")


def test_served_model():
    assert plan().served_model == "moonshotai/Kimi-K3"
    made = plan(extra_args=("--served_model_name", "k3", "kimi"))
    assert (made.served_model, made.model) == ("k3", "moonshotai/Kimi-K3")


def test_secrets_stay_out_of_env():
    assert "HF_TOKEN" not in env(plan(secrets=("HF_TOKEN",), extra_env={"HF_TOKEN": "hf_x"}))


@pytest.mark.parametrize(
    "settings",
    [
        {"features": ("decode_context_parallelism",)},
        {"decode_context_parallel": 8},
        {"extra_args": ("-dcp", "8")},
    ],
)
def test_decode_context_parallelism_on_two_trays(settings):
    made, usual = plan(recipe="kimi-k3-release", **settings), plan(recipe="kimi-k3-release")
    assert "8" in (args(made, "n2").get("--decode-context-parallel-size"), args(made, "n2").get("-dcp"))
    assert 7 < made.fit.kv_tokens / usual.fit.kv_tokens < 8  # it does not divide the KDA state
    assert not ids(made)
