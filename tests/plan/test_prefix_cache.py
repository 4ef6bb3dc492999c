"""Where K3's prefix caching is turned on, where it is left alone, and what the plan says where it is off."""

import pytest

from k3prov.plan.issues.rows import PREFIX_CACHE, issues
from tests.plan.clusters import args, finding, ids, plan
from tests.recipes.files import write_recipe

ON, OFF = "--enable-prefix-caching", "--no-enable-prefix-caching"
RELEASE, STABLE = {"recipe": "kimi-k3-release"}, {"recipe": "kimi-k3-stable"}
PD, SPEC = {"prefill": 2, "decode": 4}, {"features": ("spec_decoding",)}
DSPARK = ("--speculative-config", '{"method":"dspark","model":"Inferact/Kimi-K3-DSpark"}')
# TP16 has 167 blocks of 384 tokens in this. A request's state takes three, or six with prefix caching.
SMALL_CACHE = ("--kv-cache-memory-bytes", str(167 * 384 * 27_648))


def flags(*words):
    return {"extra_args": words}


def cached_hosts(made):
    return {name for name, services in made.hosts.items() if "vllm" in services and ON in args(made, name)}


def changes(made):
    return [change for change in made.changes if "prefix-caching" in change.key]


def warnings(made):
    return [item for item in made.findings if item.id == PREFIX_CACHE]


@pytest.mark.parametrize(
    ("hardware", "hosts", "settings"),
    [
        ("h200", 2, {}),
        ("h200", 2, {"strategy": "tep"}),
        ("h200", 2, {"kv_offload": "simple"}),
        ("h200", 2, RELEASE | {"kv_offload": "offloading_cpu"}),
        ("h200", 4, flags(*DSPARK)),
        ("h100", 4, RELEASE | {"strategy": "tep"}),
        ("mi355x", 1, {}),
        ("mi355x", 1, flags(*DSPARK)),
        ("mi355x", 1, {"kv_offload": "simple"}),
        ("mi355x", 2, {"strategy": "tp_dp"}),
        ("mi355x", 2, RELEASE | {"strategy": "dep"}),
        ("mi355x", 2, {"strategy": "dep"} | flags("--max-num-batched-tokens", "8192")),
    ],
)
def test_it_is_turned_on_before_0_28(hardware, hosts, settings):
    made = plan(hardware, hosts, **settings)
    (change,) = changes(made)
    assert (change.key, change.old, change.new) == (ON, None, True) and "0.28" in change.why
    assert set(change.hosts) == cached_hosts(made) == set(made.hosts)
    assert (ids(made), warnings(made)) == (set(), [])


@pytest.mark.parametrize(
    ("hardware", "hosts", "settings", "cached"),
    [
        ("gb300", 2, {}, {"n1", "n2"}),
        ("h200", 2, flags("--enable_prefix_caching"), set()),
        ("h200", 2, STABLE, set()),
        ("h200", 2, RELEASE | {"strategy": "tp_pp"}, set()),
        ("mi355x", 1, {"image": "vllm/vllm-openai-rocm:v0.28.0"}, set()),
        ("gb300", PD, STABLE, set()),
    ],
)
def test_nothing_is_added_where_it_is_on(hardware, hosts, settings, cached):
    made = plan(hardware, hosts, **settings)
    assert (cached_hosts(made), changes(made), warnings(made)) == (cached, [], [])


def test_prefill_gets_it_and_decode_does_not():
    made = plan("gb300", PD, **RELEASE)
    assert (cached_hosts(made), OFF in args(made, "d1"), warnings(made)) == ({"p1", "p2"}, True, [])


def test_another_model_is_left_alone(tmp_path):
    made = plan("h200", 1, recipe=write_recipe(tmp_path, {"model_id": "acme/other"}), image="vllm:v0.27.1")
    assert (cached_hosts(made), warnings(made)) == (set(), [])


UNCACHED = {
    "uncached-by-flag": ("h200", 2, flags(OFF)),
    "uncached-unknown-build": ("h200", 2, {"image": "vllm/vllm-openai:nightly"}),
    "uncached-dspark-offload": ("mi355x", 1, {"kv_offload": "simple"} | flags(*DSPARK)),
    "uncached-prefill-first-image": ("gb300", PD, {}),
    "uncached-prefill-draft": ("gb300", PD, RELEASE | SPEC),
    "uncached-pipeline": ("h200", 2, {"strategy": "tp_pp", "waive": ("plan.pp_image",)}),
    "uncached-dcp": ("mi355x", 1, flags("--decode-context-parallel-size", "8")),
    "uncached-other-draft": ("mi355x", 1, flags("--speculative-config", '{"method":"mtp"}')),
    "uncached-untried": ("mi355x", 1, flags("--kv-transfer-config", '{"kv_connector":"MoRIIOConnector"}')),
    "uncached-whole-prompts": ("mi355x", 1, flags("--disable-chunked-mm-input")),
    "uncached-small-batch": ("mi355x", 2, {"strategy": "dep"}),
    "uncached-no-room": ("h200", 2, {"max_model_len": 161 * 384 + 1} | flags(*SMALL_CACHE)),
    "uncached-verbatim": ("mi355x", 1, {"verbatim": True}),
}


@pytest.mark.parametrize("name", [name for name, issue in issues().items() if issue.warn == PREFIX_CACHE])
def test_where_it_stays_off_the_plan_says_why_and_is_not_refused(name):
    hardware, hosts, settings = UNCACHED[name]
    made = plan(hardware, hosts, **settings)
    (warning,) = warnings(made)
    assert warning.status == "warn" and issues()[name].explanation in warning.fix and "{" not in warning.found
    assert (cached_hosts(made), changes(made), ids(made)) == (set(), [], set())


def test_only_the_first_reason_is_given():
    (warning,) = warnings(plan("gb300", PD, verbatim=True))
    assert "because of NIXL" in warning.found


def test_the_users_flag_wins_over_a_reason_to_leave_it_off():
    made = plan("gb300", PD, each={"prefill": flags(ON)})
    assert (cached_hosts(made), warnings(made)) == ({"p1", "p2"}, [])


def test_the_ranks_of_an_engine_agree():
    made = plan("h200", 4, replicas=2, each={"n2": flags(OFF)})
    assert (cached_hosts(made), finding(made, PREFIX_CACHE).host) == ({"n3", "n4"}, "n2")


def test_the_fit_counts_the_cached_state():
    longest = {"max_model_len": 161 * 384}
    cached, uncached = (plan("h200", 2, **longest, **flags(*SMALL_CACHE, *more)) for more in ((), (OFF,)))
    assert (cached_hosts(cached), ids(cached)) == ({"n1", "n2"}, set())
    assert (cached.fit.longest_context, uncached.fit.longest_context) == (161 * 384, 164 * 384)


@pytest.mark.parametrize(
    ("hardware", "hosts", "settings"),
    [("h200", 2, {}), ("h200", 4, {}), ("h200", 2, RELEASE | {"strategy": "tep"}), ("mi355x", 1, {})],
)
def test_it_changes_no_other_flag(hardware, hosts, settings):
    cached, uncached = (args(plan(hardware, hosts, **settings, **flags(*more))) for more in ((), (OFF,)))
    assert cached | {OFF: True} == uncached | {ON: True}


def test_a_suggested_layout_has_the_cache_that_its_plan_will():
    advice = finding(plan("h200", 2, verbatim=True), "plan.fit").fix
    assert f"TP16 on 2 hosts, with {plan('h200', 2).fit.kv_tokens:,} KV tokens" in advice
