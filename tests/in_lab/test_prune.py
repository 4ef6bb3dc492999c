"""`prune` and `down --purge` on a Docker host and a Podman spare, with a real registry and hub client."""

import json
import platform
import shlex
import time

import pytest

from k3prov.artifacts.image_names import KEEP_REPOSITORY
from k3prov.common import paths
from k3prov.facts.images import architecture_of
from tests import lab
from tests.in_lab import registry as registries
from tests.in_lab.support import booted, standin_inventory
from tests.lab import hub as hubs
from tests.lab.images import archive
from tests.support import k3prov, k3prov_json, playbook

pytestmark = [pytest.mark.lab, pytest.mark.slow]

ROOT = paths.cached_model(lab.MODEL_ID)
USERS_COMMIT = "c" * 40
SHARED_SHARD = "model-00001-of-00003.safetensors"
EVERY_PATH = "find / -xdev -path /opt -prune -o -print; find /run"


class Site:
    """Versions 1, 2, ... of an image and of the weights. All of the weights have one shard in common."""

    def __init__(self, cluster, registry, hub, folder):
        self.cluster, self.registry, self.hub, self.folder = cluster, registry, hub, folder
        self.commits, self.images = {}, {}

    def publish(self, version):
        files = hubs.checkpoint(seed=version) | {SHARED_SHARD: hubs.checkpoint()[SHARED_SHARD]}
        self.commits[version] = self.hub.publish(lab.MODEL_ID, files)
        self.images[version] = self.push("vllm/engine", f"v{version}", version)

    def push(self, path, tag, seed):
        layers = [*registries.layers_of(archive("standin")), registries.noise_layer(seed, 1000)]
        digest = self.registry.push(path, tag, layers)[architecture_of(platform.machine())]
        return f"{self.registry.name}/{path}@{digest}"

    def inventory(self, version):
        settings = {"image": f"vllm/engine:v{version}", "registry": self.registry.name}
        settings |= {"registry_username": registries.USER, "registry_password": registries.PASSWORD}
        groups = {"vllm": ["n1"], "spare": ["n2"]}
        return standin_inventory(self.cluster, self.folder, groups, hf_endpoint=self.hub.url, **settings)

    def each(self, command):
        """ENGINE in the command stands for the host's own."""
        done = [host.run(command.replace("ENGINE", host.kind)) for host in self.cluster.hosts]
        assert [one.returncode for one in done] == [0, 0], done
        return [one.stdout.strip() for one in done]

    def versions_on(self, host):
        """Those of the weights that are complete, and those of the image."""

        def exist(command, names):
            return [number for number, name in names.items() if not host.run(command.format(name)).returncode]

        weights = exist(f"ls -L {ROOT}/snapshots/{{}}/*", self.commits)
        return weights, exist(f"{host.kind} image inspect {{}}", self.images)

    def served_commit(self):
        n1 = self.cluster.hosts[0]
        seen = n1.run(f"curl -s http://{n1.address}:8000/standin").stdout
        return [number for number, commit in self.commits.items() if f"snapshots/{commit}" in seen]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prune")
    with (
        booted("docker", "podman") as cluster,
        registries.serving(lab.MACHINE_ADDRESS, folder) as registry,
        hubs.serving(lab.MACHINE_ADDRESS) as hub,
    ):
        made, pem = Site(cluster, registry, hub, folder), shlex.quote(registry.certificate.read_text())
        for root in ("docker", "containers"):
            where = f"/etc/{root}/certs.d/{registry.name}"
            made.each(f"mkdir -p {where} && echo {pem} > {where}/ca.crt")
        made.each(f"rm -rf {paths.HF_CACHE}")
        yield made


def actions(report, host):
    return {item["name"]: (item["action"], item["reason"]) for item in report["hosts"][host]["items"]}


def test_a_purge_unpins_the_users_image_and_removes_one_that_k3prov_loaded(site):
    """It leaves the hosts as it found them."""
    groups, tar = {"vllm": ["n1"], "spare": ["n2"]}, "/opt/k3prov-lab/images/standin.tar"
    images = "ENGINE images --format '{{.Repository}}' | sort"
    before = site.each(images)
    inventory = standin_inventory(site.cluster, site.folder, groups, stage_weights=False)
    k3prov("stage", "-i", inventory)
    assert all(KEEP_REPOSITORY in names for names in site.each(images))
    assert "There is nothing to remove" in playbook("prune", inventory).stdout
    as_user = k3prov_json("prune", "-i", inventory, "-e", "ansible_user=operator", expect=1)
    assert as_user["blockers"] == ["n1, n2 could not be read: this needs root; pass -b."]
    assert "Purged 2 hosts" in playbook("down", inventory, "-e", "k3prov_purge=true").stdout
    assert site.each(images) == before

    site.each(f"ENGINE rmi {lab.STANDIN_IMAGE}")
    k3prov("stage", "-i", inventory, "-e", f"k3prov_image_archive={tar}")
    purged = k3prov_json("down", "-i", inventory, "--purge", "-b", "-e", "ansible_user=operator")["purge"]
    assert [actions(purged, host)[lab.STANDIN_IMAGE] for host in ("n1", "n2")] == [("removed", None)] * 2
    assert not any("standin" in names or KEEP_REPOSITORY in names for names in site.each(images))
    site.each(f"ENGINE load --input {tar} && ! test -e {paths.STATE_DIR}")


def test_prune_keeps_the_rollback_and_the_users_own_and_a_purge_leaves_the_weights(site):
    n1, n2 = site.cluster.hosts
    for version in (1, 2, 3):
        site.publish(version)
        inventory = site.inventory(version)
        if version == 2:
            # The user has pulled this image on the spare before k3prov wanted it.
            login = shlex.quote(f"{registries.USER}:{registries.PASSWORD}")
            n2.run(f"podman pull --creds {login} {site.registry.name}/vllm/engine:v2").check_returncode()
        k3prov("stage" if version == 1 else "apply", "-i", inventory, "--upgrade", *["--yes"][: version - 1])
    old = f"{ROOT}/snapshots/{site.commits[1]}"
    # The user's own snapshot shares a blob with the oldest revision alone.
    site.each(f"cd {ROOT}/snapshots; mkdir {USERS_COMMIT} && cp -P {old}/model-00002* {USERS_COMMIT}")
    site.each("mkdir -p /var/cache/k3prov/vllm /srv/mine && ln -s /srv/mine /var/cache/k3prov/vllm/link")
    site.each("echo mine | tee /srv/mine/file /var/cache/k3prov/notes")
    users_own = (
        f"sha256sum {ROOT}/snapshots/{USERS_COMMIT}/* /srv/mine/file /var/cache/k3prov/notes && "
        f"ENGINE image inspect -f '{{{{.Id}}}}' {lab.STANDIN_IMAGE}"
    )
    before = site.each(users_own)

    asked = k3prov("prune", "-i", inventory, expect=1).stdout
    assert "pass --yes" in asked and "a rollback needs it" in asked

    lock = {"format": 1, "who": "ana@laptop", "machine": "laptop", "pid": 1, "until": time.time() + 900}
    n1.run(f"cat > {paths.STATE_DIR}/lock.json", stdin=json.dumps(lock))
    n1.run("systemd-run --unit k3stage-weights sleep 300")
    blocked = k3prov_json("prune", "-i", inventory, "--yes", "--limit", "n2", expect=1)
    assert [text.split()[0] for text in blocked["blockers"]] == ["ana@laptop", "Staging"]
    n1.run(f"rm {paths.STATE_DIR}/lock.json; systemctl stop k3stage-weights")
    assert site.versions_on(n1) == site.versions_on(n2) == ([1, 2, 3], [1, 2, 3])

    # The spare runs nothing, so only the host outside the limit knows what the rollback needs.
    limited = k3prov_json("prune", "-i", inventory, "--yes", "--limit", "n2")
    assert list(limited["hosts"]) == ["n2"] and actions(limited, "n2")["/var/cache/k3prov"][0] == "removed"
    assert site.versions_on(n2) == ([2, 3], [2, 3]) and site.versions_on(n1) == ([1, 2, 3], [1, 2, 3])

    n1.run(f"docker create --name mine -v {old}:/model {site.images[1]} true").check_returncode()
    in_use = k3prov_json("prune", "-i", inventory, "--yes")
    assert list(actions(in_use, "n1").values()).count(("keep", "used by the container mine")) == 2
    assert not in_use["changed"]
    n1.run("docker rm mine")
    assert "Removed 2 items" in k3prov("prune", "-i", inventory, "--yes").stdout
    assert site.versions_on(n1) == ([2, 3], [2, 3]) and site.each(users_own) == before
    assert site.each(f"cat {ROOT}/refs/main; ls {paths.STATE_DIR} | grep lock; true") == [site.commits[3]] * 2

    site.hub.requests.clear()
    assert site.served_commit() == [3]
    k3prov("rollback", "-i", inventory, "--yes")
    assert site.served_commit() == [2] and site.hub.requests == []

    inventory = site.inventory(2)
    listed = k3prov_json("down", "-i", inventory, "--purge", "--check")["purge"]
    assert actions(listed, "n1")[paths.STATE_DIR] == ("remove", None) and site.served_commit() == [2]
    n1.run("nft add table inet k3prov; nft add table inet site")
    assert "Purged 2 hosts" in k3prov("down", "-i", inventory, "--purge").stdout
    assert site.versions_on(n1) == ([2, 3], []) and site.versions_on(n2) == ([2, 3], [2])
    left = site.each(f"({EVERY_PATH}; ENGINE images; ENGINE ps -a) | grep -e k3prov -e k3stage")
    for lines in left:
        ours = [line for line in lines.splitlines() if "k3prov-lab" not in line]
        assert ours == ["/var/cache/k3prov", "/var/cache/k3prov/notes"]
    assert n1.run("nft list tables | grep inet").stdout == "table inet site\n"
    assert site.each(users_own) == before

    # The branch has moved on since version 2, and the pins are gone.
    site.hub.sent.clear()
    k3prov("apply", "-i", inventory)
    assert site.served_commit() == [2] and not site.hub.sent
