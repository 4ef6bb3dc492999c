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
    port, path = container["ports"][0]["containerPort"], container["readinessProbe"]["httpGet"]["path"]
    url = f"{host.address}:{port}{path}"
    name = container["name"]
    command = f"until curl --fail {url}; do podman ps -qf name={name} | grep -q . || exit; sleep 2; done"
    done = host.run(command, timeout=seconds)
    assert done.returncode == 0, host.run(f"podman logs {name} 2>&1").stdout[-5000:]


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


def _diagnose(hosts):
    """On the pods' logs, in the form of `kubectl logs --prefix`."""
    logs = (host.run("podman logs vllm 2>&1").stdout.split("\n") for host in hosts)
    text = "".join(f"[pod/k3-0-{rank}/vllm] {line}\n" for rank, log in enumerate(logs) for line in log)
    return k3prov_json("diagnose", "--log", "-", stdin=text, expect=None)["causes"]


@pytest.mark.parametrize(
    ("size", "settings"),
    [(2, {"strategy": "tp_dp"}), (3, {"strategy": "tp", "model_path": lab.MODEL_PATH})],
    ids=["dp from the hub's cache", "tp from a folder"],
)
def test_the_pods_form_an_engine_of_real_vllm(size, settings, tmp_path):
    with booted(*["podman"] * size, images=["vllm"]) as cluster:
        files = _export(tmp_path / "out", "-i", vllm_inventory(cluster, tmp_path, **settings))
        (lws,), (head, follower, *_) = objects(files, "LeaderWorkerSet"), cluster.hosts
        _start_group(lws, 0, cluster.hosts)
        _wait_for_probe(head, pod_template(lws, 0)["spec"]["containers"][0], 600)
        _smoke(head)
        assert _diagnose(cluster.hosts) == []
        assert follower.run("pkill --signal KILL --newest VLLM::").returncode == 0
        assert wait_until(lambda: _diagnose(cluster.hosts), 60)
        assert _diagnose(cluster.hosts)[0]["host"] == "k3-0-1"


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
