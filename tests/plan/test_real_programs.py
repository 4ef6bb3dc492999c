"""Real vLLM and real vllm-router accept the flags that plans give them."""

import json
import subprocess
from itertools import product

import pytest

from k3prov.recipes import BUILT_IN, load_recipe
from k3prov.recipes.flags import ALIASES, parse_flags
from tests import lab
from tests.lab import environments
from tests.plan.clusters import plan
from tests.shared import left_out

pytestmark = pytest.mark.lab

# Each defines parse(words), which raises or exits on a command that the program would refuse.
VLLM = """
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser
parser, command = FlexibleArgumentParser(), ServeSubcommand()
serve = command.subparser_init(parser.add_subparsers(dest="subparser"))
spellings = [action.option_strings for action in serve._actions]
aliases = {name: names for names in spellings for name in names if name[1] != "-"}
def parse(words):
    command.validate(parser.parse_args(words[1:]))
"""
ROUTER = """
from vllm_router.launch_router import parse_router_args
from vllm_router.router import Router
aliases = {}
def parse(words):
    Router.from_args(parse_router_args(words[1:]))
"""
JUDGE = """
import json, sys
refused = []
for words in json.load(sys.stdin):
    try:
        parse(words)
    except (Exception, SystemExit):
        refused.append(words)
print()
print(json.dumps({"refused": refused, "aliases": aliases}))
"""


def judge(environment, program, commands):
    if reason := lab.unavailable():
        left_out(reason)
    result = subprocess.run(
        [environment() / "bin/python", "-c", program + JUDGE],
        input=json.dumps(commands),
        env={"HF_HUB_OFFLINE": "1", "VLLM_NO_USAGE_STATS": "1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr[-2000:]
    return json.loads(result.stdout.splitlines()[-1])


def k3_plans():
    layouts = [(1, "tp"), (1, "dep"), *((4, mode) for mode in ("tp", "tep", "dep", "tp_pp", "tp_dp"))]
    layouts += [(2, "tp"), ({"prefill": 2, "decode": 4}, "pd")]
    for name, hardware, verbatim in product(BUILT_IN, ("h200", "b300", "gb300", "mi355x"), (False, True)):
        recipe, common = load_recipe(name), {"recipe": name, "verbatim": verbatim}
        for hosts, strategy in layouts:
            yield plan(hardware, hosts, strategy=strategy, **common)
            yield plan(hardware, hosts, strategy=strategy, kv_cache_dtype="fp8", port=9000, **common)
        for feature, variant in product(recipe.features, recipe.variants):
            yield plan(hardware, 2, features=(feature,), variant=variant, **common)
        for offload in recipe.catalog.offloads:
            yield plan(hardware, 2, replicas=2, kv_offload=offload, decode_context_parallel=2, **common)
        yield plan(hardware, 2, replicas=2, node={"address": "2001:db8::1"}, **common)
        # Without P/D, only its own flags bring vllm-router.
        for node in ({}, {"address": "2001:db8::1"}):
            yield plan(hardware, 2, replicas=2, node=node, router_args=("--policy", "random"), **common)


def commands(service):
    """Enough of the plans' commands to hold every flag with every value that it is given."""
    seen, chosen = set(), []
    for made in k3_plans():
        services = (host[service] for host in made.hosts.values() if service in host)
        for argv in (one.argv for one in services if not one.is_haproxy):
            flags = set(parse_flags(argv[3 if service == "vllm" else 1 :]))
            if flags - seen:
                seen |= flags
                chosen.append(list(argv))
    return chosen


def test_vllm_accepts_every_k3_flag():
    good = commands("vllm")
    wrong = [
        [*good[0], "--no-such-flag"],
        [*good[0], "--all2all-backend", "none"],
        [*good[0], "-ac", '{"x":1}'],
    ]
    verdict = judge(environments.vllm, VLLM, good + wrong)
    assert len(good) > 40
    assert verdict["refused"] == wrong
    real = {short: names for short, names in verdict["aliases"].items() if short != "-h"}
    assert real.keys() == ALIASES.keys()
    assert all(ALIASES[short] in names for short, names in real.items())


def test_the_router_accepts_its_flags():
    good = commands("router")
    wrong = [[*good[0], "--backend-url", "http://127.0.0.1:1"], [*good[0], "--policy", "none"]]
    assert any("--vllm-pd-disaggregation" in words for words in good)
    assert any("--worker-urls" in words for words in good)
    assert judge(environments.router, ROUTER, good + wrong)["refused"] == wrong
