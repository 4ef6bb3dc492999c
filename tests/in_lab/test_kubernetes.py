"""Exported manifests before a real API server, and their pods' commands on lab hosts."""

import pytest
import yaml

from tests import lab
from tests.in_lab.kubernetes import api_server, start_pod
from tests.in_lab.real_vllm import vllm_inventory
from tests.in_lab.support import booted, standin_inventory
from tests.lab.shell import wait_until
from tests.render.export.support import lws_variables, objects, pod_template
from tests.shared import ROOT
from tests.support import k3prov, k3prov_json

pytestmark = pytest.mark.slow

SHIPPED = sorted(path.name for path in (ROOT / "inventories").iterdir())
EVERY_SETTING = (
    *("-i", "gb300-pd", "-e", "k3prov_api_key=key k3prov_waive=plan.gateway k3prov_registry_username=me"),
    *("-e", f"k3prov_port=80 k3prov_name={'n' * 39} k3prov_kubernetes_weights_claim=models/k3"),
)
STRICT = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "--filename=-")


def _export(folder, *arguments):
    k3prov("export", "--to", "kubernetes", "--out", folder, *arguments)
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.fixture(scope="class")
def kubectl(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as client:
        client("create", "namespace", "k3")
        yield client


def _core_objects(document):
    """A LeaderWorkerSet's templates become pods, as its controller would make them."""
    if document["kind"] != "LeaderWorkerSet":
        return [] if document["kind"] == "ComputeDomain" else [document]
    templates = (pod_template(document, rank) for rank in (0, 1))
    return [
        {"apiVersion": "v1", "kind": "Pod", "metadata": each["metadata"] | name, "spec": each["spec"]}
        for rank, each in enumerate(templates)
        for name in [{"name": f"{document['metadata']['name']}-0-{rank}", "namespace": "k3"}]
    ]


class TestApiServer:
    @pytest.mark.parametrize(
        "source", [*(("-i", name) for name in SHIPPED), EVERY_SETTING], ids=lambda s: s[1]
    )
    def test_it_accepts_the_core_objects(self, kubectl, source, tmp_path):
        _export(tmp_path, *source, "-e", "k3prov_kubernetes_namespace=k3")
        built = yaml.safe_load_all(kubectl("kustomize", tmp_path).stdout)
        core = [each for document in built for each in _core_objects(document)]
        accepted = kubectl(*STRICT, stdin=yaml.safe_dump_all(core)).stdout
        assert accepted.count("created (server dry run)") == len(core) >= 3

    def test_it_would_refuse_a_misspelt_field(self, kubectl, tmp_path):
        files = _export(tmp_path, "-i", "demo")
        pods = yaml.safe_dump_all(_core_objects(objects(files, "LeaderWorkerSet")[0]))
        refused = kubectl(*STRICT, stdin=pods.replace("matchLabelKeys", "matchLabelKey"), expect=1)
        assert "unknown field" in refused.stderr


def _start_group(lws, group, hosts):
    name = lws["metadata"]["name"]
    leader = f"{name}-{group}.{name}.default"
    for rank, host in enumerate(hosts):
        pod = pod_template(lws, rank)["spec"]
        start_pod(host, pod, {leader: hosts[0].address}, lws_variables(lws, rank, leader))


def _wait_for_probe(host, container, seconds):
    url = f"{host.address}:{container['ports'][0]['containerPort']}{container['readinessProbe']['httpGet']['path']}"
    ready = wait_until(lambda: host.run(f"sleep 1; curl --fail {url}").returncode == 0, seconds)
    assert ready, host.run(f"podman logs {container['name']} 2>&1").stdout[-5000:]


def _start_router(host, files, servers):
    """`servers` has the host of each pod, by its pool's set, its group and its rank."""
    (deployment,), (config,) = objects(files, "Deployment"), objects(files, "ConfigMap")
    names = {
        service["metadata"]["name"]: servers[selected].address
        for service in objects(files, "Service")
        if (selected := tuple(service["spec"]["selector"].values())) in servers
    }
    host.run("mkdir /srv/config && cat > /srv/config/haproxy.cfg", stdin=config["data"]["haproxy.cfg"])
    pod = deployment["spec"]["template"]["spec"]
    start_pod(host, pod, names, folders={"config": "/srv/config"})
    _wait_for_probe(host, pod["containers"][-1], 60)


def _smoke(host, **options):
    return k3prov(
        "smoke", "--url", f"http://{host.address}:8000", "--group=text", "--max-tokens=32", **options
    )


@pytest.mark.parametrize("strategy", ["tp_pp", "tp_dp"])
def test_the_pods_form_an_engine_of_real_vllm(strategy, tmp_path):
    with booted("podman", "podman", images=["vllm"]) as cluster:
        # Each layout reads the weights in one of the two ways.
        settings = {"model_path": lab.MODEL_PATH} if strategy == "tp_pp" else {}
        files = _export(
            tmp_path / "out", "-i", vllm_inventory(cluster, tmp_path, strategy=strategy, **settings)
        )
        (lws,), (head, follower) = objects(files, "LeaderWorkerSet"), cluster.hosts
        _start_group(lws, 0, cluster.hosts)
        _wait_for_probe(head, pod_template(lws, 0)["spec"]["containers"][0], 600)
        _smoke(head)

        def diagnose(**options):
            logs = {
                pod: host.run("podman logs vllm 2>&1").stdout
                for pod, host in (("k3-0", head), ("k3-0-1", follower))
            }
            text = "".join(f"[pod/{pod}/vllm] {line}\n" for pod in logs for line in logs[pod].split("\n"))
            return k3prov_json("diagnose", "--log", "-", stdin=text, **options)["causes"]

        assert diagnose() == []
        assert follower.run("pkill --signal KILL --full 'VLLM::[W]orker'").returncode == 0
        assert wait_until(lambda: diagnose(expect=None), 60)
        assert diagnose(expect=1)[0]["host"] == "k3-0-1"


@pytest.mark.parametrize("groups", [None, {"prefill": ["n1"], "decode": ["n2"]}], ids=["replicas", "pd"])
def test_the_routers_pod_reaches_the_engines_by_their_services(groups, tmp_path):
    with booted("podman", "podman", "podman", images=["standin", "router"]) as cluster:
        *engines, router = cluster.hosts
        settings = {"name": "k3", "router_image": lab.ROUTER_IMAGE, "replicas": None if groups else 2}
        inventory = standin_inventory(lab.Lab(tuple(engines)), tmp_path, groups, **settings)
        files = _export(tmp_path / "out", "-i", inventory)
        sets = sorted(objects(files, "LeaderWorkerSet"), key=lambda lws: lws["metadata"]["name"])
        pods = [(lws, group) for lws in sets for group in range(lws["spec"]["replicas"])]
        servers = {}
        for (lws, group), host in zip(pods, engines, strict=True):
            _start_group(lws, group, [host])
            servers[lws["metadata"]["name"], str(group), "0"] = host
        _start_router(router, files, servers)
        assert wait_until(lambda: _smoke(router, expect=None).returncode == 0, 30), _smoke(router)
