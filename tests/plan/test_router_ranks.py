"""With a size above 1, vllm-router sends every engine the ranks from 0 up, in X-data-parallel-rank."""

import pytest
import yaml

from k3prov.plan.router import RANKS_FLAG
from tests import lab
from tests.plan.clusters import args, plan


@pytest.fixture
def recipe(tmp_path):
    """Unlike K3's, it leaves the size to the pools."""
    document = yaml.safe_load(lab.RECIPE.read_text())
    document["model"]["architecture"] = "moe"
    document["compatible_strategies"] += ["multi_node_dep"]
    (tmp_path / "moe.yaml").write_text(yaml.safe_dump(document))
    return str(tmp_path / "moe.yaml")


def pools(recipe, prefill="dep", **settings):
    each = {"prefill": {"strategy": prefill}, "decode": {"strategy": "dep"}}
    return plan("gb300", {"prefill": 2, "decode": 2}, recipe=recipe, each=each, **settings)


def objections(made):
    return [(found.status, found.found) for found in made.findings if RANKS_FLAG in found.found]


@pytest.mark.parametrize(
    ("settings", "why"),
    [({}, None), ({"rust_frontend": True}, "Rust frontend on p2"), ({"prefill": "tp"}, "p1 does not have")],
)
def test_the_router_names_ranks_only_where_every_engine_takes_them(recipe, settings, why):
    made = pools(recipe, **settings)
    assert (args(made, "p1", "router")[RANKS_FLAG], objections(made)) == ("1" if why else "4", [])
    assert [why in change.why for change in made.changes if change.key == RANKS_FLAG] == [True] * bool(why)


@pytest.mark.parametrize(
    ("settings", "status"), [({"verbatim": True}, "warn"), ({"router_args": (RANKS_FLAG, "4")}, "fail")]
)
def test_a_size_that_may_not_be_corrected_gets_a_finding(recipe, settings, status):
    made = pools(recipe, rust_frontend=True, **settings)
    assert args(made, "p1", "router")[RANKS_FLAG] == "4"
    assert [(found, "counts its own from 4" in text) for found, text in objections(made)] == [(status, True)]


def test_the_same_holds_without_prefill_and_decode():
    made = plan("gb300", 4, strategy="dep", router_args=(RANKS_FLAG, "4"), rust_frontend=True)
    assert [status for status, _ in objections(made)] == ["fail"]
    assert not objections(
        plan("gb300", 4, strategy="dep", router_args=(RANKS_FLAG, "4"), rust_frontend=False)
    )
