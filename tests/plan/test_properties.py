"""What holds for any number of hosts, any layout and any overrides."""

from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from k3prov.common.hardware import HARDWARE
from k3prov.plan.checks.base import FINDING_IDS
from k3prov.plan.planner import make_plan
from k3prov.recipes import BUILT_IN
from tests.plan.clusters import cluster, flags, routed_to

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)
EXTRAS = [
    (),
    ("-cc", '{"cudagraph_mode":"NONE"}'),
    ("-ac.mla_prefill_backend=flashinfer", "--kv_cache_dtype=fp8"),
    ("--no-data-parallel-hybrid-lb",),
    ("--port", "8000"),
    ("--moe_backend", "auto", "--max-model-len", "8K"),
]


@st.composite
def clusters(draw):
    """Gives the arguments of `cluster`."""
    hosts, each = {}, {}
    for pool in draw(st.sampled_from([("vllm",), ("vllm",), ("prefill", "decode")])):
        size, replicas = draw(st.integers(1, 6)), draw(st.integers(1, 4))
        spanning = ["tp_pp", "tp_dp"] if size > 1 else []
        hosts[pool] = size * replicas
        each[pool] = {
            "replicas": replicas,
            "strategy": draw(st.sampled_from([None, "tp", "tep", "dep", "auto", *spanning])),
        }
    names = [f"{'n' if pool == 'vllm' else pool[0]}{n + 1}" for pool in hosts for n in range(hosts[pool])]
    facts = {
        "nvlink_domain": st.sampled_from([None, "a", "b"]),
        "engine": st.sampled_from([None, None, "engine-1", "engine-2", "decode-1", "old"]),
        "rdma_ports": st.sampled_from([(), ("mlx5_0:1",)]),
    }
    return {
        "hardware": draw(st.sampled_from(sorted(HARDWARE))),
        "hosts": hosts,
        "each": each,
        "nodes": {name: draw(st.fixed_dictionaries(facts)) for name in names},
        "groups": draw(st.sampled_from([{}, {"router": ("r1", names[-1]), "spare": ("s1",)}])),
        "interconnect": draw(st.sampled_from([None, "rdma", "tcp"])),
        "recipe": draw(st.sampled_from(BUILT_IN)),
        "kv_offload": draw(st.sampled_from([None, "simple"])) if "vllm" in hosts else None,
        "port": draw(st.sampled_from([8000, 8001, 8002, 65535])),
        "extra_args": draw(st.sampled_from(EXTRAS)),
    }


@quick
@given(clusters(), st.booleans())
def test_ranks_are_complete_and_sizes_multiply_to_the_gpus(arguments, verbatim):
    inventory, site = cluster(**arguments, verbatim=verbatim)
    made = make_plan(inventory, site)
    placed = [host for engine in made.engines for host in engine.hosts]
    assert sorted(placed) == sorted(host for hosts in inventory.pools.values() for host in hosts)
    for engine in made.engines:
        assert engine.tp * engine.pp * engine.dp == len(engine.hosts) * site.hardware.gpus
        assert list(engine.hosts) == [host for host in inventory.groups[engine.pool] if host in engine.hosts]
        ranks = []
        for host in engine.hosts:
            given_flags = flags(made.hosts[host]["vllm"].argv)
            first = int(given_flags.get("--data-parallel-start-rank", given_flags.get("--node-rank", 0)))
            ranks += range(first, first + int(given_flags.get("--data-parallel-size-local", 1)))
            head = given_flags.get("--master-addr", given_flags.get("--data-parallel-address"))
            assert len(engine.hosts) == 1 or head == site.nodes[engine.hosts[0]].address
        by_dp = "--data-parallel-size-local" in given_flags
        assert ranks == list(range(engine.dp if by_dp else len(engine.hosts)))


@quick
@given(clusters(), st.booleans())
def test_ports_do_not_clash_and_routers_reach_every_server(arguments, verbatim):
    inventory, site = cluster(**arguments, verbatim=verbatim)
    made = make_plan(inventory, site)
    servers, routed = set(), []
    for host, services in made.hosts.items():
        ports = [port for service in services.values() for port in service.ports]
        assert len(ports) == len(set(ports))
        if "vllm" in services and services["vllm"].http_port:
            assert services["vllm"].http_port == int(flags(services["vllm"].argv).get("--port", 8000))
            servers.add(f"http://{site.nodes[host].address}:{services['vllm'].http_port}")
        if any(service.is_haproxy for service in services.values()):
            routed.append({f"http://{address}" for address in routed_to(made, host)})
        if "router" in services and not services["router"].is_haproxy:
            routed.append({word for word in services["router"].argv if word.startswith("http://")})
    if routed:
        assert all(urls == servers for urls in routed)
    else:
        assert {made.endpoint.removesuffix("/v1")} == servers


@quick
@given(clusters())
def test_the_plan_is_a_value_that_serving_does_not_move(arguments):
    inventory, site = cluster(**arguments)
    made = make_plan(inventory, site)
    assert repr(made) == repr(make_plan(*cluster(**arguments)))
    assert {finding.id for finding in made.findings} <= FINDING_IDS
    serving = {host: replace(site.nodes[host], engine=e.name) for e in made.engines for host in e.hosts}
    assert make_plan(inventory, replace(site, nodes=site.nodes | serving)) == made


@quick
@given(clusters())
def test_changes_are_exactly_the_difference_from_the_verbatim_plan(arguments):
    for pool in arguments["each"].values():
        # `auto` judges a layout by its flags, so it may choose another one under verbatim.
        pool["strategy"] = None if pool["strategy"] == "auto" else pool["strategy"]
    made, verbatim = make_plan(*cluster(**arguments)), make_plan(*cluster(**arguments, verbatim=True))
    difference = set()
    for host, services in made.hosts.items():
        # The recipe's own P/D router has no balancer before it.
        services = {name: service for name, service in services.items() if name != "balancer"}
        assert services.keys() == verbatim.hosts[host].keys() - {"balancer"}
        for name, service in services.items():
            old = flags(verbatim.hosts[host][name].argv) | verbatim.hosts[host][name].env
            new = flags(service.argv) | service.env
            old["image"], new["image"] = verbatim.hosts[host][name].image, service.image
            difference |= {
                (host, name, k, old.get(k), new.get(k)) for k in old | new if old.get(k) != new.get(k)
            }
    stated = [(host, c.service, c.key, c.old, c.new) for c in made.changes for host in c.hosts]
    assert (set(stated), len(stated)) == (difference, len(difference))
    assert len({(c.service, c.key, c.old, c.new) for c in made.changes}) == len(made.changes)
    assert all(change.why for change in made.changes)
