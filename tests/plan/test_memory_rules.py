"""The site rules and findings about memory."""

import re

import pytest

from tests.plan.clusters import args, finding, ids, plan

RELEASE, QUEUE = "kimi-k3-release", "VLLM_FASTSAFETENSORS_QUEUE_SIZE"
PP2 = {"recipe": "kimi-k3-stable", "strategy": "tp_pp"}
FAST = ("--load-format", "fastsafetensors")


def limits(made, host="n1"):
    return tuple(args(made, host).get(key) for key in ("--max-model-len", "--max-num-seqs"))


def changed(made):
    return {change.key: change for change in made.changes}


@pytest.mark.parametrize(
    ("hardware", "hosts", "strategy", "loader"),
    [
        ("h200", 2, "tp", "auto"),
        ("h200", 2, "tp_pp", "fastsafetensors"),
        ("b200", 2, "tp", "fastsafetensors"),
        ("gb300", 2, "tp", "fastsafetensors"),
        ("gb300", 4, "dep", "fastsafetensors"),
    ],
)
def test_the_loader_is_replaced_only_where_it_does_not_fit(hardware, hosts, strategy, loader):
    made = plan(hardware, hosts, strategy=strategy)
    assert args(made)["--load-format"] == args(made, "n2")["--load-format"] == loader
    assert "plan.fit" not in ids(made)
    if loader == "auto":
        assert "30 GiB of shards" in changed(made)["--load-format"].why


@pytest.mark.parametrize("settings", [{"extra_args": FAST}, {"verbatim": True}], ids=["user's", "verbatim"])
def test_a_loader_that_stays_is_refused(settings):
    made = plan("h200", 2, **settings)
    refusal = finding(made, "plan.fit")
    assert (args(made)["--load-format"], made.fit.verdict, refusal.status) == (
        "fastsafetensors",
        "no",
        "fail",
    )
    assert "while loading" in refusal.found
    assert "--load-format fastsafetensors" in refusal.need
    assert "--load-format auto" in refusal.fix
    assert ("too small as well" in refusal.fix) == ("verbatim" in settings)


@pytest.mark.parametrize(
    ("backend", "loader"), [("flashinfer_trtllm", "auto"), ("deep_gemm_mega_moe", "fastsafetensors")]
)
def test_the_loader_beside_a_draft_on_gb200(backend, loader):
    arguments = ("--enable-expert-parallel", "--moe-backend", backend)
    made = plan("gb200", 4, strategy="tp_dp", features=("spec_decoding",), extra_args=arguments)
    assert args(made)["--load-format"] == loader


@pytest.mark.parametrize(("queue", "verdict"), [("-1", "fits"), ("1", "fits"), ("2", "no")])
def test_the_loaders_queue_holds_shards(queue, verdict):
    assert plan("h200", 2, **PP2, extra_args=FAST, extra_env={QUEUE: queue}).fit.verdict == verdict


@pytest.mark.parametrize("tag", ["v0.28.0", "v0.32.0", "v0.36.0", "nightly"])
def test_pp2_on_h200_gets_the_limits_that_it_has_room_for(tag):
    made = plan("h200", 2, **PP2 | {"image": f"vllm/vllm-openai:{tag}"})
    assert limits(made) == limits(made, "n2") == ("524288", "256")
    assert args(made)["--gpu-memory-utilization"] == "0.9"
    assert (made.fit.verdict, made.fit.context, made.fit.max_num_seqs) == ("fits", 524288, 256)
    assert not ids(made)
    assert (changed(made)["--max-num-seqs"].old, changed(made)["--max-model-len"].old) == ("5", "32768")


@pytest.mark.parametrize(
    ("settings", "expected", "utilization"),
    [
        ({"max_model_len": 32768}, ("32768", "256"), "0.9"),
        ({"extra_args": ("--max-num-seqs", "5")}, ("524288", "5"), "0.9"),
        ({"max_model_len": 8192, "extra_args": ("--max-num-seqs", "5")}, ("8192", "5"), "0.97"),
        ({"extra_args": ("--gpu-memory-utilization", "0.8")}, ("131072", "64"), "0.8"),
        ({"extra_args": ("--max-num-batched-tokens", "100")}, ("524288", "64"), "0.9"),
        ({"max_model_len": 2**20}, ("1048576", "256"), "0.9"),
        ({"max_model_len": 2**19, "extra_args": ("--max-num-seqs", "256")}, ("524288", "256"), "0.9"),
        ({"verbatim": True}, ("32768", "5"), "0.97"),
        ({"strategy": "tp"}, ("32768", "5"), "0.97"),
    ],
)
def test_raised_limits_follow_the_user_and_the_layout(settings, expected, utilization):
    made = plan("h200", 2, **PP2 | settings)
    assert (limits(made), args(made)["--gpu-memory-utilization"]) == (expected, utilization)
    assert not ids(made)


def test_tuned_limits_stay():
    pools = plan("gb300", {"prefill": 2, "decode": 4}, recipe=RELEASE)
    assert args(pools, "d1")["--max-num-seqs"] == "8"
    assert args(plan(features=("spec_decoding",)))["--max-num-seqs"] == "32"


def test_the_ranks_of_an_engine_share_the_limits_of_the_fullest():
    less = {"extra_args": ("--gpu-memory-utilization", "0.8")}
    made, alike = plan("h200", 2, **PP2, each={"n2": less}), plan("h200", 2, **PP2, **less)
    assert limits(made) == limits(made, "n2") == limits(alike)
    assert (ids(made), made.totals) == (set(), alike.totals)


def test_pools_on_hopper_are_raised_to_one_context():
    hosts, tep = {"prefill": 2, "decode": 4}, {"strategy": "tep"}
    made = plan("h200", hosts, recipe="kimi-k3-stable", each={"decode": tep})
    (context, sequences), decode = limits(made, "p1"), limits(made, "d1")
    assert int(context) == int(decode[0]) > 32768 and min(int(sequences), int(decode[1])) > 5
    assert "plan.uniform" not in {finding.id for finding in made.findings}
    cramped = plan(
        "h200", hosts, recipe="kimi-k3-stable", each={"prefill": {"strategy": "tp"}, "decode": tep}
    )
    assert limits(cramped, "p1")[0] == limits(cramped, "d1")[0] == "32768"


def test_the_recipes_batch_gives_way_to_the_cache():
    made = plan("gb200", 4, strategy="tp_dp")
    assert (args(made)["--max-num-batched-tokens"], ids(made)) == ("8192", set())
    assert args(plan())["--max-num-batched-tokens"] == "32768"


def test_sequences_fall_only_where_vllm_would_not_start():
    # TP8 holds the states of fewer than 1,024 requests here, but has more blocks than that.
    assert "--max-num-seqs" not in args(plan(extra_args=("--gpu-memory-utilization", "0.9")))
    assert args(plan("h200", 2))["--max-num-seqs"] == "48"
    assert args(plan("gb300", 4, strategy="dep"))["--max-num-seqs"] in ("64", "96")


@pytest.mark.parametrize(
    ("limit", "more", "status"),
    [("128", (), None), ("176", (), "warn"), ("256", (), "fail"), ("256", ("--enforce-eager",), None)],
)
def test_more_sequences_than_blocks(limit, more, status):
    made = plan("h200", 2, extra_args=("--max-num-seqs", limit, *more))
    assert {item.status for item in made.findings if item.id == "plan.setting"} == {status} - {None}


@pytest.mark.parametrize(
    ("hardware", "hosts", "settings"),
    [
        ("h100", 4, {}),
        ("h100", 4, {"image": "vllm/vllm-openai:kimi-k3", "verbatim": True}),
        ("h200", 1, {"recipe": RELEASE}),
        ("h200", 2, {"replicas": 2}),
        ("h200", 2, {"max_model_len": 500_000}),
        ("b200", 2, {"strategy": "dep"}),
    ],
)
def test_each_advised_layout_is_accepted(hardware, hosts, settings):
    fix = finding(plan(hardware, hosts, **settings), "plan.fit").fix
    advised = re.findall(r"on ([0-9]+) hosts?, with [0-9,]+ KV tokens \((.*?)\)", fix)
    assert advised
    for size, changes in advised:
        new = dict(re.findall(r"k3prov_(\w+): ([\w-]+)", changes))
        kept = {name: value for name, value in settings.items() if f"without k3prov_{name}" not in changes}
        followed = kept | new
        followed["replicas"] = int(followed.get("replicas", 1))
        assert not ids(plan(hardware, int(size) * followed["replicas"], **followed)), changes


def test_the_advice_names_the_setting_that_counts():
    fix = finding(plan("h200", 2, extra_args=("--max-model-len", "100000")), "plan.fit").fix
    assert "Set --max-model-len in k3prov_extra_args to 32768" in fix
