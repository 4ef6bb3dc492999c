"""The published figures, against the collection that they were taken from, and which launch gets which."""

import csv
import re

import pytest

from k3prov.plan.compare import compare
from k3prov.plan.throughput import is_faster, published
from tests.plan.clusters import cluster
from tests.recipes.files import write_recipe
from tests.shared import shared


def collected():
    with shared("field/throughput.tsv").open() as file:
        return list(csv.DictReader(file, delimiter="\t"))


def layout_of(row):
    """As (prefill, shape, settings). All-gather is vLLM's default, so it is no setting."""
    text = row["layout"].replace("PD 16+16 (TEP16 prefill)", "PD TEP16 + TEP16")
    prefill, shape, settings = re.fullmatch(r"(?:PD (\S+) \+ )?(\S+)(.*)", text).groups()
    return prefill, shape.replace("x", " x "), tuple(word for word in settings.split() if word != "allgather")


def hardware_of(row):
    return row["hardware"].split()[0].lower()


@pytest.mark.parametrize("figure", published(), ids=lambda figure: f"{figure.hardware} {figure.shape}")
def test_each_figure_is_the_best_of_its_sources_sweep(figure):
    sweep = [
        row
        for row in collected()
        if (row["source"], hardware_of(row), row["engine"])
        == (figure.repository, figure.hardware, f"vllm {figure.vllm}")
        and layout_of(row) == (figure.prefill, figure.shape, figure.settings)
        and row["use"] == ("spec" if "dspark" in figure.settings else "fixed")
        and row["input_len"] in ("", str(figure.input_tokens))
        and row["output_len"] in ("", str(figure.output_tokens))
    ]
    best = max(sweep, key=lambda row: float(row["output_tok_s"]))
    assert float(best["output_tok_s"]) == figure.tokens_per_s
    assert (int(best["gpus"]), int(best["concurrency"])) == (figure.gpus, figure.concurrency)
    assert figure.source == "https://github.com/{source}/blob/{commit}/{path}".format(**best)


def test_every_layout_that_was_measured_on_vllm_has_a_figure():
    rows = [
        row for row in collected() if row["engine"].startswith("vllm") and row["use"] in ("fixed", "spec")
    ]
    ours = {(figure.hardware, figure.prefill, figure.shape, figure.settings) for figure in published()}
    assert {(hardware_of(row), *layout_of(row)) for row in rows} == ours


def speeds(*args, **settings):
    rows = compare(*cluster(*args, **settings))
    return {(row.pool, row.shape): round(row.throughput.tokens_per_s) for row in rows if row.throughput}


@pytest.mark.parametrize(
    ("hardware", "hosts", "settings", "expected"),
    [
        ("h200", 4, {}, {"TP16": 437, "TEP16": 379, "TP8 x PP2": 2202, "TP8 x DP2": 85}),
        ("gb300", 4, {}, {"TP8": 111, "TP16": 118}),
        ("gb300", 4, {"features": ("spec_decoding",)}, {"TP8": 331, "TP16": 370}),
        ("mi355x", 2, {}, {"TP8": 295}),
        ("mi355x", 1, {"decode_context_parallel": 8}, {"TP8": 268}),
        # Only SGLang was measured on B200, and only P/D on B300.
        *((name, 4, {}, {}) for name in ("b200", "b300", "gb200", "h100", "mi350x")),
        ("gb300", 4, {"interconnect": "rdma"}, {}),
        ("h200", 2, {"interconnect": "tcp"}, {}),
        ("gb300", 4, {"recipe": "kimi-k3-release", "variant": "nvfp4"}, {}),
    ],
)
def test_a_figure_stays_with_its_hardware_and_layout(hardware, hosts, settings, expected):
    assert speeds(hardware, hosts, **settings) == {("vllm", shape): rate for shape, rate in expected.items()}


def test_the_figure_follows_the_moe_backend():
    assert speeds("h200", 2, extra_args=("--moe-backend", "humming"))["vllm", "TP8 x PP2"] == 3804


def test_a_figure_of_prefill_and_decode_stands_with_decode():
    found = speeds("b300", {"prefill": 2, "decode": 2})
    assert found == {("decode", "DEP16"): 11371, ("decode", "TEP16"): 7365}


@pytest.mark.parametrize("model", ["acme/tiny", "moonshotai/Kimi-K3.1-Pro"])
def test_another_model_has_none(tmp_path, model):
    assert speeds("h200", 2, recipe=write_recipe(tmp_path, {"model_id": model})) == {}


def test_speed_is_for_each_gpu_and_within_one_benchmark():
    figures = {round(figure.tokens_per_s): figure for figure in published()}
    assert is_faster(figures[111], figures[118])
    for fast, slow in ((2202, 111), (331, 111)):
        assert not is_faster(figures[fast], figures[slow])
