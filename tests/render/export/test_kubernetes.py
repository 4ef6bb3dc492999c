import os
import re
import subprocess

import pytest

from k3prov.common.errors import InputError
from tests.render.export.support import (
    container_launch,
    kubernetes_files,
    lws_variables,
    objects,
    offline_cluster,
    pod_template,
)
from tests.render.export.test_launches import cluster_named
from tests.support import BIN, cluster_of, machines

PD = {"prefill": ["n1", "n2"], "decode": ["n3", "n4", "n5", "n6"]}
LABEL = "leaderworkerset.sigs.k8s.io/"


def _pods(cluster):
    (lws,) = objects(kubernetes_files(cluster), "LeaderWorkerSet")
    return [pod_template(lws, rank)["spec"] for rank in (0, 1)]


def test_an_engine_on_nvl72_stays_in_one_domain_and_claims_its_channel():
    files = kubernetes_files(offline_cluster(2, kubernetes_namespace="123"))
    (domain,), (kustomization,) = objects(files, "ComputeDomain"), objects(files, "Kustomization")
    assert (kustomization["namespace"], kustomization["resources"]) == ("123", list(files)[:-1])
    for pod in _pods(offline_cluster(2)):
        (claim,), resources = pod["resourceClaims"], pod["containers"][0]["resources"]
        assert (
            claim["resourceClaimTemplateName"] == domain["spec"]["channel"]["resourceClaimTemplate"]["name"]
        )
        assert resources == {"limits": {"nvidia.com/gpu": 4}, "claims": [{"name": claim["name"]}]}
        (term,) = pod["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        assert term["topologyKey"] == "nvidia.com/gpu.clique"
        assert "hostNetwork" not in pod


def test_only_a_pod_with_http_is_probed_for_as_long_as_a_launch_may_take():
    head, follower = (pod["containers"][0] for pod in _pods(offline_cluster(2, ready_timeout=5400)))
    assert head["startupProbe"]["periodSeconds"] * head["startupProbe"]["failureThreshold"] == 5400
    assert [key for key in follower if key.endswith("Probe")] == []


@pytest.mark.parametrize(
    ("settings", "limits", "host_network"),
    [
        ({}, {"rdma/ib": 1}, True),
        (
            {"kubernetes_rdma_resource": "rdma/roce=8", "kubernetes_host_network": False},
            {"rdma/roce": 8},
            None,
        ),
        ({"kubernetes_rdma_resource": "none"}, {}, True),
        (
            {"cloud": "aws", "kubernetes_rdma_resource": "vpc.amazonaws.com/efa=16"},
            {"vpc.amazonaws.com/efa": 16},
            True,
        ),
    ],
)
def test_rdma(settings, limits, host_network):
    for pod in _pods(offline_cluster(2, hardware="h200", **settings)):
        assert pod["containers"][0]["resources"] == {"limits": {"nvidia.com/gpu": 8} | limits}
        assert pod.get("hostNetwork") is host_network


@pytest.mark.parametrize(
    ("settings", "source", "mount"),
    [
        (
            {"model_path": "/m/K# 3"},
            {"hostPath": {"path": "/m/K# 3", "type": "Directory"}},
            {"mountPath": "/m/K# 3"},
        ),
        (
            {"kubernetes_weights_claim": "models/hf/hub"},
            {"persistentVolumeClaim": {"claimName": "models", "readOnly": True}},
            {"mountPath": "/var/lib/k3prov/hub", "subPath": "hf/hub"},
        ),
    ],
)
def test_the_weights_are_read_only(settings, source, mount):
    for pod in _pods(offline_cluster(2, **settings)):
        assert pod["volumes"][0] == {"name": "weights"} | source
        assert pod["containers"][0]["volumeMounts"][0] == {"name": "weights", "readOnly": True} | mount
        assert {"name": "shm", "emptyDir": {"medium": "Memory"}} in pod["volumes"]


def test_a_nodes_path_has_a_type_where_that_is_known():
    def types(cluster):
        paths = (volume["hostPath"] for volume in _pods(cluster)[1]["volumes"] if "hostPath" in volume)
        return {path["path"]: path.get("type") for path in paths}

    aws = types(cluster_named("demo-aws"))
    assert (aws["/opt/amazon/efa"], aws["/usr/lib/x86_64-linux-gnu/libefa.so.1"]) == ("Directory", "File")
    assert types(cluster_named("demo-azure"))["/etc/nccl.conf"] == "File"
    assert types(offline_cluster(2, container_args=["--volume", "/a:/b"]))["/a"] is None


@pytest.mark.parametrize(
    ("host_network", "advice"),
    [(True, "k3prov_interface"), (False, "GLOO_SOCKET_IFNAME, NCCL_SOCKET_IFNAME in k3prov_extra_env")],
)
def test_a_pod_without_an_interface_names_a_setting_that_works(host_network, advice):
    def script(**settings):
        head, _ = _pods(offline_cluster(2, kubernetes_host_network=host_network, **settings))
        return head["containers"][0]["args"][0]

    assert f"Set {advice}." in script()
    named = {"extra_env": dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), "net1")}
    assert "No interface has" not in script(**{"interface": "net1"} if host_network else named)


def test_the_router_reaches_each_server_through_a_service_of_its_own():
    files = kubernetes_files(offline_cluster(6, PD, name="K3_prod", api_key="key"))
    services = {service["metadata"]["name"]: service["spec"] for service in objects(files, "Service")}
    (config,), (deployment,) = objects(files, "ConfigMap"), objects(files, "Deployment")
    router, _ = deployment["spec"]["template"]["spec"]["containers"]
    env, argv = container_launch(router, "", secrets={"VLLM_API_KEY": "key"})
    assert env == {"OPENAI_API_KEY": "key"}
    routed = re.findall(r"http://([\w-]+):(\d+)", " ".join(argv))
    assert routed == re.findall(r"server \S+ ([\w-]+):(\d+) id", config["data"]["haproxy.cfg"])
    assert all(services[name]["ports"][0]["port"] == int(port) for name, port in routed)
    selected = [[services[n]["selector"][LABEL + key] for key in ("name", "worker-index")] for n, _ in routed]
    assert selected == [["k3-prod-prefill", "0"], *(["k3-prod-decode", str(rank)] for rank in range(4))]
    assert services.keys().isdisjoint(lws["metadata"]["name"] for lws in objects(files, "LeaderWorkerSet"))
    assert services["k3-prod"]["selector"] == deployment["spec"]["template"]["metadata"]["labels"]


def test_each_router_host_becomes_a_replica():
    groups = {"vllm": ["n1", "n2"], "router": ["n3", "n4"]}
    files = kubernetes_files(offline_cluster(4, groups))
    assert objects(files, "Deployment")[0]["spec"]["replicas"] == 2
    assert objects(files, "ConfigMap")[0]["data"]["haproxy.cfg"].count("    peer ") == 1


def test_a_recorded_hosts_ports_reach_the_pod():
    head, _ = _pods(cluster_of(machines("h200", 2)))
    assert container_launch(head["containers"][0], "")[0]["NCCL_IB_HCA"].startswith("=mlx5_")


@pytest.mark.parametrize(("address", "output"), [("127.0.0.1", "lo\n"), ("192.0.2.1", "No interface has")])
def test_a_pod_finds_the_interface_of_its_address(address, output):
    (lws,) = objects(kubernetes_files(offline_cluster(2)), "LeaderWorkerSet")
    (container,) = pod_template(lws, 0)["spec"]["containers"]
    env, (*shell, script) = container_launch(container, address, lws_variables(lws, 0, "unused"))
    argv = [*shell, 'exec() { echo "$NCCL_SOCKET_IFNAME"; }\n' + script]
    done = subprocess.run(argv, env=env | {"PATH": f"{BIN}:{os.defpath}"}, capture_output=True, text=True)
    assert (done.stdout + done.stderr).startswith(output)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"name": "3k"}, "k3prov_name: Kubernetes cannot"),
        ({"name": "k" * 40}, "up to 39 characters"),
        ({"kubernetes_namespace": "My Team"}, "lower-case"),
        ({"kubernetes_weights_claim": "models/../x"}, "NAME/FOLDER"),
        ({"kubernetes_rdma_resource": "ib"}, "DOMAIN/NAME"),
        ({"hardware": "h200", "cloud": "aws"}, "how many EFA devices"),
        ({"hardware": "b300", "replicas": 2, "kv_offload": "lmcache"}, "lmcache needs the engine's GPUs"),
        ({"container_args": ["--privileged"]}, "cannot take --privileged"),
        ({"extra_env": {"POD_IP": "1"}}, "sets POD_IP for itself"),
    ],
)
def test_what_kubernetes_cannot_take_is_refused(settings, reason):
    with pytest.raises(InputError, match=reason):
        kubernetes_files(offline_cluster(2, **settings))
