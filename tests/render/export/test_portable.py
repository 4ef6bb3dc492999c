import pytest

from k3prov.common.errors import InputError
from k3prov.inventory.read import read_inventory
from k3prov.plan.cluster import build_cluster
from k3prov.render.export.portable import portable_plan
from tests.render.export.support import kubernetes_files, offline_cluster, slurm_files
from tests.support import cluster_of, machines, prefixed


def _with_own(count, host, own, **settings):
    hosts = [f"n{number}" for number in range(1, count + 1)]
    common = prefixed({"hardware": "gb300"} | settings)
    inventory = read_inventory({"vllm": hosts}, lambda h: common | prefixed(own if h == host else {}), "")
    return build_cluster(inventory, {})


@pytest.mark.parametrize(
    ("own", "reason"),
    [
        ({"extra_env": {"NCCL_DEBUG": "INFO"}}, "n2 and n3 differ in NCCL_DEBUG=INFO"),
        ({"extra_args": ["--seed", "1"]}, "n2 and n3 differ in .*--seed"),
        ({"model_path": "/other"}, "n1 and n3 differ in k3prov_model_path"),
        ({"interface": "ib0"}, "n1 and n3 differ in k3prov_interface"),
        ({"address": "fd00::3"}, "IPv6 on n3"),
        ({"extra_env": {"VLLM_HOST_IP": "10.0.0.3"}}, "VLLM_HOST_IP is 10.0.0.3 on n3"),
        ({"extra_args": ["--master_addr=head"]}, "--master-addr is head on n3"),
        ({"extra_args": ["--host", "10.0.0.3"]}, "--host is 10.0.0.3 on n3"),
    ],
)
def test_a_launch_that_is_tied_to_one_host_is_refused(own, reason):
    with pytest.raises(InputError, match=reason):
        portable_plan(_with_own(4, "n3", own, strategy="tep"))


def test_a_head_may_have_its_own_flags_but_a_pool_of_pods_only_one_head():
    cluster = _with_own(4, "n1", {"extra_args": ["--api-server-count", "2"]}, replicas=2)
    files = slurm_files(cluster)
    assert [files[f"engine-{n}.sbatch"].count("--api-server-count") for n in (1, 2)] == [1, 0]
    with pytest.raises(InputError, match=r"n1 and n3 differ in .*--api-server-count"):
        kubernetes_files(cluster)


def test_recorded_hosts_with_different_ports_are_refused():
    hosts = machines("h200", 2)
    hosts["n2"].files["/sys/class/infiniband/mlx5_3/ports/1/state"] = "1: DOWN\n"
    with pytest.raises(InputError, match="n1 and n2 differ in their RDMA devices"):
        portable_plan(cluster_of(hosts))


def test_a_router_on_one_address_is_refused():
    with pytest.raises(InputError, match="--host in k3prov_router_args"):
        portable_plan(offline_cluster(4, replicas=2, router_args=["--host", "10.0.0.1"]))


def test_with_a_key_the_engine_takes_the_gateways_place():
    (engine,) = portable_plan(offline_cluster(2, api_key="key", port=9000)).engines
    assert (engine.head.http_port, engine.head.secrets) == (9000, ("VLLM_API_KEY",))
    assert "--host" not in engine.head.argv


def test_weights_and_variables_of_the_container_are_those_of_apply():
    snapshot = "/hub/models--moonshotai--Kimi-K3/snapshots/" + "a" * 40
    arguments = ["-v", "/opt/a:/b:ro", "--env=NCCL_DEBUG=INFO", "--volume=named:/c"]
    cluster = offline_cluster(2, model_path=snapshot, container_args=arguments, registry="mirror.lan/hub")
    (engine,) = portable_plan(cluster).engines
    assert engine.head.argv[2] == snapshot
    assert engine.head.argv[-2:] == ("--served-model-name", "moonshotai/Kimi-K3")
    assert engine.setup.model_path == "/hub/models--moonshotai--Kimi-K3"
    assert [(v.source, v.target, v.read_only) for v in engine.setup.volumes] == [("/opt/a", "/b", True)]
    assert engine.head.env["NCCL_DEBUG"] == "INFO"
    assert engine.setup.container_args == ("--volume", "named:/c")
    assert str(engine.head.image) == "mirror.lan/hub/vllm/vllm-openai:kimi-k3"
