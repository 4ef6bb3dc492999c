"""The estimate of memory, against what real launches logged."""

import re

import pytest

from tests.plan.clusters import finding, ids, plan
from tests.plan.field import field_plan, field_rows
from tests.plan.logged_launches import CACHING, FULL, LOGGED, dspark, launch

GIB = 2**30


@pytest.mark.parametrize("row", field_rows("fit.tsv"), ids=lambda row: row["launch"])
def test_the_fields_rows(row):
    made, measured = field_plan(row["file"]), row["measured"]
    figure = float(re.match(r"[0-9,.]*", measured)[0].replace(",", "") or 0)
    if "KV tokens" in measured:
        assert made.fit.kv_tokens == pytest.approx(figure, rel=0.1)
    elif "GiB of cache" in measured:
        assert made.fit.kv_tokens * 13_824 / GIB == pytest.approx(figure, rel=0.1)
    elif "GiB of weights" in measured:
        assert made.fit.weights_gib_per_gpu == pytest.approx(figure, rel=0.01)
    else:
        refusal = finding(made, "plan.fit")
        assert (made.fit.verdict, refusal.status) == ("no", "fail")
        assert measured in refusal.found


@pytest.mark.parametrize("name", LOGGED)
def test_further_launches(name):
    settings, tokens = LOGGED[name]
    made = launch(*settings)
    assert made.fit.kv_tokens == pytest.approx(tokens, rel=0.1)
    assert not ids(made) & {"plan.fit", "plan.setting"}


@pytest.mark.parametrize(
    ("strategy", "weights"), [("tp", 129.75), ("tep", 129.75), ("tp_dp", 135.69), ("tp_pp", 96.79)]
)
def test_weights_on_h200(strategy, weights):
    fit = plan("h200", 2, strategy=strategy).fit
    assert fit.weights_gib_per_gpu == pytest.approx(weights, rel=0.01)
    assert (fit.verdict == "no") == (strategy == "tp_dp")


@pytest.mark.parametrize(
    ("name", "cache_gib", "tokens"),
    [
        ("H200 TP16", 1.68, 55_377),
        ("B300 DCP8, DSpark 4", 46.98, 19_256_559),
        ("B300 DCP8, DSpark 4, replay", 46.98, 21_614_964),
        ("B300 DCP8, DSpark 4, replay, BF16 state", 46.98, 22_563_518),
    ],
)
def test_a_logged_cache_gives_its_logged_tokens(name, cache_gib, tokens):
    """No measured constant enters here: this is vLLM's arithmetic of blocks alone."""
    settings = LOGGED[name][0]
    more = f"{' '.join(settings[8:])} --kv-cache-memory-bytes {int(cache_gib * GIB)}"
    assert launch(*settings[:8], more).fit.kv_tokens == pytest.approx(tokens, rel=0.007)


_TP4_DP4 = f"--enable-expert-parallel --language-model-only {dspark(2)} {CACHING}"
_TRTLLM = "--moe-backend flashinfer_trtllm --load-format safetensors"


@pytest.mark.parametrize(
    ("utilization", "batch", "sequences", "backend", "started"),
    [
        (0.92, 16384, 128, "--moe-backend deep_gemm_mega_moe", False),
        (0.94, 16384, 128, "--moe-backend deep_gemm_mega_moe", True),
        (0.94, 16384, 64, _TRTLLM, True),
        (0.94, 32768, 64, _TRTLLM, False),
        (0.95, 24576, 64, _TRTLLM, True),
    ],
)
def test_which_launches_of_tp4_dp4_held_the_full_context(utilization, batch, sequences, backend, started):
    """InferenceX on GB200: commits 35c272d6d, e141992d5, d59888609 and c623aebd8."""
    more = f"{_TP4_DP4} {backend} --all2all-backend flashinfer_nvlink_one_sided"
    made = launch("gb200", 4, "tp_dp", "kimi-k3", utilization, FULL, batch, sequences, more)
    assert (made.fit.verdict != "no") == started


@pytest.mark.parametrize(
    "row",
    [row for row in field_rows("reports.tsv") if row["expect"] == "accept"],
    ids=lambda row: row["file"],
)
def test_the_fit_accepts_what_is_known_to_work(row):
    made = field_plan(row["file"])
    assert "plan.fit" not in ids(made)
    assert not [item for item in made.findings if "--max-num-seqs" in item.found]
