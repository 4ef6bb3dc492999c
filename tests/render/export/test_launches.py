"""An exported rank is started as the plan says."""

import shutil
from functools import cache

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from k3prov.inventory.read import read_inventory
from k3prov.ops.export.source import export_cluster
from k3prov.plan.model import UNKNOWN_INTERFACE
from k3prov.render.export.kubernetes import unexpanded
from k3prov.render.export.placeholders import shell_word
from k3prov.render.weights import cache_variables
from tests.render.export.support import (
    INTERFACE,
    expanded,
    kubernetes_files,
    launch_in,
    objects,
    offline_cluster,
    run_job,
    run_pod,
    slurm_files,
)
from tests.shared import ROOT, left_out
from tests.support import run

SHIPPED = sorted(path.name for path in (ROOT / "inventories").iterdir())
TEXT = (
    "a b 'c' \"d\" $HOME $(POD_IP) $$ $$(x) `id` \\ {{ 1 }} #e: 192.0.2.1 $IFACE_NAME é\u2028\n#SBATCH -t 1\n"
)
PD = {"prefill": ["n1", "n2"], "decode": ["n3", "n4", "n5", "n6"]}
LAYOUTS = {
    "tep": lambda: offline_cluster(4, strategy="tep"),
    "dep": lambda: offline_cluster(8, strategy="dep", replicas=2),
    "tp_pp": lambda: offline_cluster(4, strategy="tp_pp", hardware="h200", recipe="kimi-k3-stable"),
    "tp_dp": lambda: offline_cluster(4, strategy="tp_dp", hardware="b300"),
    "auto": lambda: offline_cluster(5, strategy="auto"),
    "verbatim pd": lambda: offline_cluster(6, PD, verbatim=True),
    "router_args": lambda: offline_cluster(4, replicas=2, router_args=["--policy", "round_robin"]),
    "text": lambda: offline_cluster(2, extra_env={"NOTE": TEXT}, extra_args=["--chat-template", TEXT]),
}


@cache
def cluster_named(name):
    if name in LAYOUTS:
        return LAYOUTS[name]()
    folder = ROOT / "inventories" / name
    document = yaml.safe_load((folder / "hosts.yml").read_text())
    common = document.pop("all", {}).get("vars", {}) | {"k3prov_to": "slurm", "k3prov_out": "unused"}
    variables = {
        host: common | group.get("vars", {}) | (own or {}) | {"inventory_dir": folder}
        for group in document.values()
        for host, own in group["hosts"].items()
        if group is not document.get("router")
    }
    for host, own in variables.items():
        if "k3prov_recording" in own:
            own["k3prov_recording"] = own["k3prov_recording"].replace("{{ inventory_hostname }}", host)
    groups = {group: list(members["hosts"]) for group, members in document.items()}
    return export_cluster(read_inventory(groups, variables.get, name))


def assert_as_planned(cluster, host, launch):
    """Besides the plan's variables, the container gets only those that say where its caches are."""
    service, (env, argv) = cluster.services(host)["vllm"], launch
    interface = cluster.site.nodes[host].interface or UNKNOWN_INTERFACE
    caches = (*cache_variables(cluster), "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE")
    assert argv == list(service.argv)
    assert {name: value for name, value in env.items() if name not in caches} == {
        name: INTERFACE if value == interface else value for name, value in service.env.items()
    }


def addresses_of(cluster, engine):
    return [cluster.site.nodes[host].address for host in engine.hosts]


@pytest.mark.parametrize("name", [*SHIPPED, *LAYOUTS])
def test_each_rank_of_a_job_is_the_plans(name, tmp_path):
    cluster = cluster_named(name)
    files = slurm_files(cluster)
    for engine in cluster.plan.engines:
        addresses = addresses_of(cluster, engine)
        steps = run_job(tmp_path, files[f"{engine.name}.sbatch"], addresses)
        assert list(steps.keys() - addresses) == []
        for host, address in zip(engine.hosts, addresses, strict=True):
            assert_as_planned(cluster, host, launch_in(steps[address]))


@pytest.mark.parametrize("name", [*SHIPPED, *LAYOUTS])
def test_each_pod_is_the_plans(name):
    cluster = cluster_named(name)
    sets = objects(kubernetes_files(cluster), "LeaderWorkerSet")
    for lws, pool in zip(sets, cluster.inventory.pools, strict=True):
        engines = [engine for engine in cluster.plan.engines if engine.pool == pool]
        assert lws["spec"]["replicas"] == len(engines)
        for engine in engines:
            assert lws["spec"]["leaderWorkerTemplate"]["size"] == len(engine.hosts)
            for rank, host in enumerate(engine.hosts):
                assert_as_planned(cluster, host, run_pod(lws, rank, addresses_of(cluster, engine)))


@pytest.mark.parametrize("name", ["gb300-pd", "verbatim pd", "router_args", "dep"])
def test_the_routers_job_runs_the_plans_commands(name, tmp_path):
    cluster = cluster_named(name)
    state = tmp_path / "state" / cluster.inventory.name
    state.mkdir(parents=True)
    for engine in cluster.plan.engines:
        (state / engine.name).write_text(f"7 {' '.join(addresses_of(cluster, engine))}\n")
    steps = run_job(tmp_path, slurm_files(cluster)["router.sbatch"], ["r"])
    services = cluster.services(cluster.plan.endpoint_host).values()
    planned = {f"r.{service.name}": list(service.argv) for service in services if not service.engine}
    assert {step: launch_in(words)[1] for step, words in steps.items()} == planned


def test_shellcheck_passes_on_every_kind_of_script(tmp_path):
    if not shutil.which("shellcheck"):
        left_out("needs shellcheck, which make lab-setup installs")
    secrets = {"api_key": "key", "hf_token": "token", "extra_env": {"NOTE": TEXT}}
    clusters = [
        offline_cluster(6, PD, slurm_runtime="podman", **secrets),
        offline_cluster(6, PD, verbatim=True, slurm_runtime="apptainer", interface="bond0"),
        offline_cluster(4, strategy="dep", model_path="/models/K 3", **secrets),
        offline_cluster(1, hardware="mi355x"),
    ]
    with_helper = offline_cluster(1, hardware="b300", kv_offload="lmcache")
    scripts = [text for cluster in (*clusters, with_helper) for text in slurm_files(cluster).values()]
    for cluster in clusters:
        for lws in objects(kubernetes_files(cluster), "LeaderWorkerSet"):
            templates = (t for t in lws["spec"]["leaderWorkerTemplate"].values() if isinstance(t, dict))
            scripts += [expanded(t["spec"]["containers"][0]["args"][0], {}) for t in templates]
    for number, script in enumerate(scripts):
        (tmp_path / f"{number}.sh").write_text(script)
    run("shellcheck", "--shell=bash", *tmp_path.iterdir())


@settings(max_examples=20)
@given(st.lists(st.text(st.sampled_from("$()'\"\\`{}*~!#,=; \t\naé\x85\u2028😀")), min_size=20, max_size=20))
def test_any_text_passes_the_kubelet_and_bash_unchanged(texts):
    script = f"printf '%s\\0' {' '.join(map(shell_word, texts))}"
    assert script.isprintable()
    assert run("bash", "-c", expanded(unexpanded(script), {"a": "?"})).stdout.split("\0")[:-1] == texts
