"""The table of layouts, and the choice that `auto` makes from it."""

import pytest

from k3prov.plan.compare import compare
from tests.plan.clusters import cluster, ids, plan
from tests.recipes.files import write_recipe

RELEASE = {"recipe": "kimi-k3-release"}


def test_every_layout_of_two_h200_hosts():
    rows = {(row.shape, row.replicas): row for row in compare(*cluster("h200", 2, **RELEASE))}
    assert {key: row.fit.verdict for key, row in rows.items()} == {
        ("TP16", 1): "tight",
        ("TEP16", 1): "fits",
        ("DEP16", 1): "no",
        ("TP8 x PP2", 1): "fits",
        ("TP8 x DP2", 1): "no",
        ("TP8", 2): "no",
        ("TEP8", 2): "no",
        ("DEP8", 2): "no",
    }
    assert "unsupported on h200" in rows["DEP16", 1].refusal


@pytest.mark.parametrize(("hardware", "hosts"), [("h200", 4), ("gb300", 6), ("mi355x", 2)])
def test_each_row_is_what_a_plan_of_it_says(hardware, hosts):
    for row in compare(*cluster(hardware, hosts)):
        made = plan(hardware, hosts - row.spares, strategy=row.strategy, replicas=row.replicas)
        assert (made.fit, made.totals) == (row.fit, row.totals)
        assert bool(ids(made) - {"plan.fit"}) == bool(row.refusal)


def test_the_inventorys_own_layout_may_be_wrong():
    assert compare(*cluster("gb300", 4, replicas=3)) == compare(*cluster("gb300", 4))


def test_pools_have_rows_of_their_own():
    rows = compare(*cluster("gb300", {"prefill": 2, "decode": 4}))
    assert {(row.pool, row.hosts) for row in rows if row.replicas == 1} == {("prefill", 2), ("decode", 4)}


@pytest.mark.parametrize(
    ("hardware", "hosts", "settings", "engines"),
    [
        ("gb300", 18, {}, [(8, 1, 1)] * 9),
        ("gb300", 17, {}, [(8, 1, 1)] * 8),
        ("gb300", 17, RELEASE, [(8, 1, 1)] * 8),
        ("gb300", 2, RELEASE, [(8, 1, 1)]),
        ("h200", 3, RELEASE, [(8, 2, 1)]),
        ("gb300", {"prefill": 5, "decode": 13}, {}, [(8, 1, 1)] * 2 + [(1, 1, 16)] * 3),
        ("gb300", 8, {"replicas": 2}, [(1, 1, 16)] * 2),
        ("h200", 2, {}, [(16, 1, 1)]),
        ("h200", 4, RELEASE, [(8, 2, 1)] * 2),
        ("h100", 4, RELEASE, [(8, 4, 1)]),
        ("mi355x", 3, {}, [(8, 1, 1)] * 3),
        ("gb300", {"prefill": 6, "decode": 12}, {}, [(8, 1, 1)] * 3 + [(1, 1, 16)] * 3),
    ],
)
def test_auto(hardware, hosts, settings, engines):
    made = plan(hardware, hosts, strategy="auto", **settings)
    assert [(engine.tp, engine.pp, engine.dp) for engine in made.engines] == engines
    assert "can run" in made.reason
    assert not ids(made)


def test_auto_keeps_within_nvlink_domains():
    nodes = {f"n{n}": {"nvlink_domain": "ab"[n > 3]} for n in range(1, 7)}
    rows = compare(*cluster("gb300", 6, nodes=nodes))
    assert {row.hosts for row in rows if "nvlink.domain" in (row.refusal or "")} == {2, 6}
    made = plan("gb300", 6, nodes=nodes, strategy="auto", **RELEASE)
    assert [engine.hosts for engine in made.engines] == [("n1", "n2"), ("n4", "n5")]


def test_auto_with_nothing_that_fits():
    made = plan("h200", 1, strategy="auto")
    assert (made.reason.startswith("No layout"), ids(made)) == (True, {"plan.fit"})


@pytest.mark.parametrize(("gigabytes", "replicas"), [(100, 4), (1500, 2), (0, 1)])
def test_auto_without_a_shape_goes_by_the_recipes_figure(tmp_path, gigabytes, replicas):
    recipe = write_recipe(tmp_path, variants={"default": {"vram_minimum_gb": gigabytes}})
    made = plan("h200", 4, recipe=recipe, strategy="auto")
    assert (len(made.engines), made.engines[0].ep) == (replicas, False)


def test_only_auto_gives_a_reason():
    assert plan().reason is None


def test_a_row_has_the_whole_clusters_cache_and_the_share_that_one_host_takes_down():
    rows = {row.shape: row for row in compare(*cluster("gb300", 17))}
    dep, tp = rows["DEP16"], rows["TP8"]
    assert (dep.replicas, dep.spares, dep.lost_with_one_host) == (4, 1, 0.25)
    assert dep.totals.kv_tokens == 64 * dep.fit.kv_tokens > 0
    assert (tp.totals.kv_tokens, tp.lost_with_one_host) == (8 * tp.fit.kv_tokens, 0.125)
    assert (rows["DEP68"].spares, rows["DEP68"].lost_with_one_host) == (0, 1)


def test_only_layouts_that_can_run_may_leave_hosts_over():
    rows = [row for row in compare(*cluster("h200", 5)) if row.spares]
    assert rows
    assert [row.shape for row in rows if row.refusal or row.fit.verdict == "no"] == []


def test_auto_gives_the_measurement_that_it_went_by():
    reason = plan("h200", 5, strategy="auto", **RELEASE).reason
    assert reason.startswith("2 engines of TP8 x PP2, and a spare.")
    assert "measured faster than TP16 on h200: 138 against 27 output tokens/s a GPU" in reason
    assert "1,000 tokens in, 1,000 out and 512 at once (mnmehta/kimi-k3)" in reason


def test_a_published_layout_comes_before_one_that_nobody_measured():
    made = plan("mi355x", 2, strategy="auto", **RELEASE)
    assert [(engine.tp, engine.ep) for engine in made.engines] == [(8, False)] * 2
    assert "the only layout with published throughput on mi355x" in made.reason


@pytest.mark.parametrize(("hosts", "engines", "spares"), [(3, 1, 0), (5, 2, 1)])
def test_without_a_measurement_few_hosts_are_left_over(hosts, engines, spares):
    made = plan("b200", hosts, strategy="auto", max_model_len=131_072, **RELEASE)
    assert (len(made.engines), len(made.left_over)) == (engines, spares)
    assert "chosen by memory, not measured speed" in made.reason


def test_tep_is_not_held_to_the_speed_that_it_had_with_padded_experts():
    made = plan("h200", 2, recipe="kimi-k3-stable", strategy="auto", kv_offload="offloading_cpu")
    assert made.strategy == "multi_node_tep"


def test_auto_names_a_faster_layout_that_the_image_rules_out():
    made = plan("h200", 2, strategy="auto")
    assert made.strategy == "multi_node_tp"
    assert "TP8 x PP2 was measured faster still" in made.reason and "kimi-k3-stable" in made.reason
