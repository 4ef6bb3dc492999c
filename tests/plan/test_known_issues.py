"""The rows of known issues: each does what it says, and the version and the model decide which apply."""

import json
from dataclasses import replace

import pytest

from k3prov.plan import images
from k3prov.plan.checks.base import FINDING_IDS
from k3prov.plan.issues.rows import issues
from k3prov.plan.planner import make_plan
from k3prov.plan.site import ModelFiles
from tests.plan.clusters import args, cluster, env, finding, ids, plan
from tests.recipes.files import write_recipe
from tools import issue_table

RELEASE, STABLE = {"recipe": "kimi-k3-release"}, {"recipe": "kimi-k3-stable"}
PP, DEP, PD = {"strategy": "tp_pp"}, {"strategy": "dep"}, {"prefill": 2, "decode": 4}
SPEC = {"features": ("spec_decoding",)}
DRAFT = ("--speculative-config", '{"method":"dspark","model":"Inferact/Kimi-K3-DSpark"}')
FIRST, SWITCH, CHOICE = images.AITER_VARIABLES
K3 = {"architectures": ["KimiK3ForConditionalGeneration"], "model_type": "kimi_k3"}
K31 = {"files": ModelFiles(json.dumps({"model_type": "kimi_k31"}))}


def nvidia(tag):
    return {"image": f"vllm/vllm-openai:{tag}"}


def rocm(tag):
    return {"image": f"vllm/vllm-openai-rocm:{tag}"}


def flags(*words):
    return {"extra_args": words}


def pools(**each):
    return {"each": each}


def utilization(value):
    return flags("--gpu-memory-utilization", value)


# By row: a launch that has the issue, and that the site rules leave alone.
FINDINGS = {
    "k3-unsupported": ("b300", 1, nvidia("v0.26.0")),
    "k31-unsupported": ("b300", 1, K31 | STABLE),
    "k31-unsupported-on-amd": ("mi355x", 1, K31 | rocm("v0.34.0")),
    "k31-unverified": ("b300", 1, K31 | nvidia("v0.36.0")),
    "k31-dense-attention": ("h200", 2, K31 | flags("--attention-backend", "FLASHMLA")),
    "pp-long-prompts": ("h200", 2, RELEASE | PP | nvidia("v0.27.1")),
    "pp-first-image-on-blackwell": ("b200", 2, PP),
    "pp-dspark": ("b300", 2, RELEASE | PP | SPEC | nvidia("v0.29.0")),
    "pp-dspark-on-amd": ("mi355x", 2, STABLE | PP | SPEC),
    "pp-offloading": ("b300", 2, STABLE | PP | {"kv_offload": "offloading_cpu"}),
    "pp-nixl": ("b300", PD, STABLE | pools(prefill=PP)),
    "pd-draft": ("gb300", PD, pools(decode=flags(*DRAFT))),
    "pd-cache-type": ("gb300", PD, pools(decode={"kv_cache_dtype": "fp8"})),
    "pd-attention": ("gb300", PD, flags("-ac.backend", "A") | pools(decode=flags("-ac.backend", "B"))),
    "pd-weights-path": ("gb300", PD, pools(decode={"model_path": "/models/k3"})),
    "pd-block-size": ("gb300", PD, pools(decode=flags("--block-size", "64"))),
    "tp-size": ("gb300", 3, {}),
    "nvfp4": ("h200", 4, RELEASE | {"variant": "nvfp4"}),
    "gfx942-first-image": ("mi325x", 1, {}),
    "gfx942-attention": ("mi300x", 2, RELEASE),
    "gfx942-emulation": ("mi325x", 1, STABLE),
    "mi355x-free-memory": ("mi350x", 1, utilization("0.95")),
    "mi355x-long-prefill": ("mi355x", 1, utilization(".9")),
    "b200-moe-workspace": ("b200", 2, utilization("0.95")),
    "h200-pipeline-memory": ("h200", 2, STABLE | PP | utilization("0.97")),
    "all2all-wrong-link": ("mi355x", 2, flags("--all2all-backend", "deepep_v2")),
    "mega-moe-dspark-kept": ("gb300", 4, DEP | SPEC | flags("--moe-backend", "deep_gemm_mega_moe")),
    "mega-moe-elsewhere": ("b300", 2, DEP | flags("--moe-backend", "deep_gemm_mega_moe")),
    "tail-fusion": ("h200", 2, {"extra_env": {"VLLM_ENABLE_K3_LATENT_MOE_TAIL_FUSION": "1"}}),
    "aiter-noise": ("mi355x", 1, rocm("v0.28.0") | {"extra_env": {FIRST: "1"}}),
    "aiter-newer-variable": ("mi355x", 1, RELEASE | {"verbatim": True}),
    "aiter-older-variable": ("mi355x", 1, rocm("v0.32.0") | {"extra_env": {FIRST: "1"}}),
    "aiter-unknown-build": ("mi355x", 1, rocm("nightly")),
    "loading-tp2-dep8": ("gb200", 4, DEP | flags("-tp", "2", "-dp", "8", "--load-format", "auto")),
    "loading-beside-a-draft": (
        "gb200",
        4,
        {"strategy": "tp_dp"} | flags("-ep", "--load-format", "fastsafetensors", *DRAFT),
    ),
    "fp8-prefill-backend": ("b300", 1, {"verbatim": True} | flags("-ac", "{}")),
    "fp8-prefill-query": ("b300", 1, flags("-ac.use_prefill_query_quantization=false")),
    "fp8-on-hopper": ("h200", 2, STABLE | {"kv_cache_dtype": "fp8"}),
    "fp8-on-gfx950": ("mi355x", 1, {"kv_cache_dtype": "fp8"}),
    "fp8-on-gfx950-later": ("mi355x", 1, STABLE | {"kv_cache_dtype": "fp8"}),
    "two-attention-backends": ("b300", 1, flags("-ac.backend", "A", "--attention-backend", "A")),
    "tokenspeed-off-blackwell": ("h200", 2, RELEASE | {"features": ("decode_context_parallelism",)}),
    "flashinfer-mla-on-amd": ("mi355x", 1, SPEC),
    "flashinfer-mla-on-hopper": ("h200", 4, SPEC),
    "lmcache-prefix-caching-default": ("mi355x", 1, {"kv_offload": "lmcache", "verbatim": True}),
    "lmcache-prefix-caching-off": (
        "b300",
        1,
        {"kv_offload": "lmcache"} | flags("--no-enable-prefix-caching"),
    ),
    "lmcache-batch": ("b300", 1, {"kv_offload": "lmcache"}),
    "offloading-prefix-caching": ("h200", 2, RELEASE | {"kv_offload": "offloading_cpu", "verbatim": True}),
    "dspark-offload-prefix-caching": (
        "mi355x",
        1,
        {"kv_offload": "simple"} | flags(*DRAFT, "--enable-prefix-caching"),
    ),
    "dspark-offload-prefix-caching-later": ("mi355x", 1, STABLE | SPEC | {"kv_offload": "simple"}),
    "autotune": ("b300", 1, flags("--enable-flashinfer-autotune")),
    "autotune-set-twice": (
        "b300",
        1,
        flags("--enable-flashinfer-autotune", "--kernel-config.enable_flashinfer_autotune", "true"),
    ),
    "allreduce-variable-kept": ("b300", 2, {"extra_env": {"VLLM_ALLREDUCE_USE_FLASHINFER": "1"}}),
    "allreduce-fusion-kept": ("b300", 2, flags("-cc.pass_config.fuse_allreduce_rms=true")),
}


def reported(made, name):
    issue = issues()[name]
    return [item for item in made.findings if issue.explanation in item.fix and item.need == issue.need]


def test_the_manual_has_every_row():
    assert issue_table.PAGE.read_text() == issue_table.page(), "run python -m tools.issue_table"
    assert issue_table.table().count("\n") == len(issues()) + 2


@pytest.mark.parametrize("issue", issues().values(), ids=list(issues()))
def test_a_row_is_whole(issue):
    assert issue.happens.endswith(".") and issue.sources and (issue.when or issue.any)
    assert issue.correct or issue.refuse or issue.warn or issue.lacks
    if issue.refuse or issue.warn:
        assert not (issue.refuse and issue.warn) and (issue.refuse or issue.warn) in FINDING_IDS
        assert issue.found and issue.need and (issue.fix or issue.remove)


@pytest.mark.parametrize("name", FINDINGS)
def test_a_row_gives_its_finding(name):
    (hardware, hosts, settings), issue = FINDINGS[name], issues()[name]
    (found,) = reported(plan(hardware, hosts, **settings), name)
    assert (found.id, found.status) == ((issue.refuse, "fail") if issue.refuse else (issue.warn, "warn"))
    assert "{" not in found.found


@pytest.mark.parametrize("name", [name for name in FINDINGS if issues()[name].refuse])
def test_on_a_nightly_only_what_no_version_mends_is_refused(name):
    hardware, hosts, settings = FINDINGS[name]
    nightly = rocm("nightly") if hardware.startswith("mi") else nvidia("nightly-0123abc")
    for found in reported(plan(hardware, hosts, **settings | nightly), name):
        if issues()[name].vllm:
            assert (found.status, "is a nightly" in found.fix) == ("warn", True)
        else:
            assert found.status == "fail"


@pytest.mark.parametrize(
    ("tag", "status", "why"),
    [
        ("v0.27.1", "fail", "vllm#50947"),
        ("0.27.1-cu130", "fail", "vllm#50947"),
        ("v0.27.1-aarch64@sha256:ab", "fail", "vllm#50947"),
        ("kimi-k3", "fail", "vllm#50947"),
        ("v0.28.0", None, ""),
        ("v0.40.0", None, ""),
        ("nightly", "warn", "is a nightly"),
        ("v0.28.0rc1", "warn", "prerelease"),
        ("latest", "warn", "the tag latest does not say"),
        ("v1.2.0", "warn", "the tag v1.2.0 does not say"),
    ],
)
def test_the_tag_gives_the_version(tag, status, why):
    found = reported(plan("h200", 2, **STABLE, **PP, **nvidia(tag)), "pp-long-prompts")
    assert [(item.status, why in item.fix) for item in found] == ([(status, True)] if status else [])


def test_a_release_that_was_not_read_and_a_digest_are_warned_of():
    newer = plan("h200", 2, kv_cache_dtype="fp8", **nvidia("v0.37.0"))
    assert "newer than any that k3prov knows" in finding(newer, "plan.fp8_kv").fix
    digest = plan("h200", 2, **RELEASE, **PP, image="vllm/vllm-openai@sha256:ab")
    assert finding(digest, "plan.pp_image").status == finding(newer, "plan.fp8_kv").status == "warn"


@pytest.mark.parametrize(
    ("tag", "version", "status"),
    [
        ("latest", "0.27.1", "fail"),
        ("latest", "0.32.0+cu130", None),
        ("v0.32.0", "0.27.1", "fail"),
        ("v0.27.1", "0.28.0", None),
        ("mine", "0.1.dev19262+g0123abc", "fail"),
        ("v0.32.0", "0.1.dev1+g0123abc", None),
        ("nightly", "0.28.1rc1.dev516+g9ea8f3ffc", None),
        ("nightly", "0.27.2rc1.dev5+g9ea8f3ffc", "warn"),
    ],
)
def test_a_staged_image_has_the_last_word(tag, version, status):
    inventory, site = cluster("h200", 2, **STABLE, **PP, **nvidia(tag))
    made = make_plan(inventory, replace(site, staged_versions={nvidia(tag)["image"]: version}))
    assert [item.status for item in reported(made, "pp-long-prompts")] == ([status] if status else [])


@pytest.mark.parametrize(("hardware", "name"), [("h200", "vllm-openai"), ("mi355x", "vllm-openai-rocm")])
def test_the_release_recipe_gets_a_newer_image_for_pp(hardware, name):
    made, old, new = plan(hardware, 2, **RELEASE, **PP), f"vllm/{name}:v0.27.1", f"vllm/{name}:v0.32.0"
    assert {host["vllm"].image for host in made.hosts.values()} == {new}
    (change,) = (change for change in made.changes if change.key == "image")
    assert (change.old, change.new, change.hosts, ids(made)) == (old, new, ("n1", "n2"), set())
    verbatim = plan(hardware, 2, **RELEASE, **PP, verbatim=True)
    assert (verbatim.hosts["n1"]["vllm"].image, "plan.pp_image" in ids(verbatim)) == (old, True)
    assert plan(hardware, 2, **RELEASE).hosts["n1"]["vllm"].image == old


def test_the_newer_image_gets_its_own_variable():
    for asked, value in ((None, "a8w4"), (False, "a16w4")):
        variables = env(plan("mi355x", 2, **RELEASE, **PP, aiter_a8w4=asked))
        assert {name: text for name, text in variables.items() if "SITUV2" in name} == {CHOICE: value}


def test_the_stable_recipe_is_the_release_on_a_later_image():
    stable, release = (plan("gb300", 2, **recipe).hosts["n1"]["vllm"] for recipe in (STABLE, RELEASE))
    assert stable.image == "vllm/vllm-openai:v0.32.0"
    assert (stable.argv, stable.env) == (release.argv, release.env)
    assert ids(plan("b300", 2, **STABLE, **PP, **SPEC)) == set()


@pytest.mark.parametrize(
    ("hardware", "hosts", "settings", "key", "value"),
    [
        ("mi355x", 1, {}, "--gpu-memory-utilization", "0.88"),
        ("b200", 2, {}, "--gpu-memory-utilization", "0.90"),
        ("b300", 1, {}, "--gpu-memory-utilization", "0.95"),
        ("gb300", 4, DEP | SPEC, "--moe-backend", "flashinfer_trtllm"),
        ("gb300", 4, STABLE | DEP | SPEC, "--moe-backend", "flashinfer_trtllm"),
        ("mi355x", 1, {"kv_offload": "lmcache"}, "--enable-prefix-caching", True),
        ("gb300", 2, {}, "--no-enable-flashinfer-autotune", True),
        ("gb300", 2, flags("--enable_flashinfer_autotune"), "--no-enable-flashinfer-autotune", None),
        ("gb300", 2, {"verbatim": True}, "--no-enable-flashinfer-autotune", None),
        (
            "gb300",
            2,
            STABLE | flags("--kernel-config.enable_flashinfer_autotune=true"),
            "--no-enable-flashinfer-autotune",
            None,
        ),
    ],
)
def test_a_correction(hardware, hosts, settings, key, value):
    made = plan(hardware, hosts, **settings)
    assert (args(made).get(key), ids(made)) == (value, set())


def test_both_pools_start_without_autotune_and_may_draft_alike():
    for recipe in ({}, STABLE):
        made = plan("gb300", PD, **recipe, **SPEC)
        assert all("--no-enable-flashinfer-autotune" in args(made, host) for host in ("p1", "d1"))
        assert "plan.uniform" not in {item.id for item in made.findings}


@pytest.mark.parametrize(
    ("model_id", "config", "is_k3"),
    [
        ("acme/tuned", K3, True),
        ("acme/tuned", {"architectures": K3["architectures"]}, True),
        ("acme/text", {"model_type": "kimi_linear", "num_hidden_layers": 93, "hidden_size": 7168}, True),
        ("acme/small", {"model_type": "kimi_linear", "num_hidden_layers": 27, "hidden_size": 2304}, False),
        ("acme/Kimi-K3-Distill", {"model_type": "qwen3"}, False),
        ("acme/Kimi-K3-tuned", {}, True),
        ("acme/tuned", {"architectures": "x", "model_type": [], "text_config": 1}, False),
    ],
)
def test_k3_is_known_by_its_config(tmp_path, model_id, config, is_k3):
    folder = tmp_path / "weights"
    folder.mkdir()
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8-sig")
    recipe = write_recipe(tmp_path, {"model_id": model_id})
    for where in ({"files": ModelFiles(json.dumps(config))}, {"model_path": str(folder)}):
        made = plan(recipe=recipe, **where)
        assert (args(made).get("--moe-backend") == "flashinfer_trtllm") == is_k3
        assert (made.fit.verdict != "unknown") == is_k3


def test_a_copy_in_nvfp4_is_known_by_its_config(tmp_path):
    files = ModelFiles(json.dumps(K3 | {"quantization_config": {"format": "nvfp4-pack-quantized"}}))
    assert reported(plan("h200", 4, recipe=write_recipe(tmp_path), files=files), "nvfp4")


def test_k31_gets_the_rules_that_hold_for_it(tmp_path):
    recipe = write_recipe(tmp_path, {"model_id": "moonshotai/Kimi-K3.1-Pro"})
    named = plan(recipe=recipe, **nvidia("v0.36.0"))
    assert (args(named)["--moe-backend"], ids(named)) == ("flashinfer_trtllm", set())
    assert "unverified" in finding(named, "plan.unverified").found
    for path in ("/models/Kimi-K3.1-Pro", "/hub/models--moonshotai--Kimi-K3.1-Pro/snapshots/1"):
        assert ids(plan(**STABLE, model_path=path)) == {"plan.version"}
    assert ids(plan(**STABLE, model_path="/models/Kimi-K3")) == set()
    hopper = plan("h200", 2, **K31, **STABLE, **PP, **nvidia("v0.36.0"), kv_cache_dtype="fp8")
    assert ("--attention-backend" in args(hopper), ids(hopper)) == (False, set())


@pytest.mark.parametrize(("hardware", "token_bytes"), [("b300", 576 + 132), ("h200", 656 + 132)])
def test_k31_caches_in_fp8_with_its_sparse_keys(hardware, token_bytes):
    common = STABLE | PP | nvidia("v0.36.0") | {"max_model_len": 2**20, "kv_cache_dtype": "auto"}
    k3, k31 = (plan(hardware, 2, **common, **model).fit.kv_tokens for model in ({}, K31))
    assert k31 / k3 == pytest.approx(1152 / token_bytes, rel=0.02)
