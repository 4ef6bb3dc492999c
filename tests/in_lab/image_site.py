"""Lab hosts with a real registry, on which the role `image` runs."""

import json
import platform
import shlex
from contextlib import contextmanager

from k3prov.facts.images import architecture_of
from k3prov.facts.pins import pins_file
from tests import lab
from tests.in_lab.registry import LOGIN, PASSWORD, USER, layers_of, noise_layer, serving
from tests.in_lab.support import booted, standin_inventory
from tests.lab.images import archive
from tests.shared import ROOT
from tests.support import BIN, run

OWN = architecture_of(platform.machine())
PLAY = """
- hosts: all
  gather_facts: false
  roles: [k3prov.cluster.probe, k3prov.cluster.image]
"""


class ImageSite:
    def __init__(self, cluster, registry, folder):
        self.cluster, self.registry, self.folder = cluster, registry, folder
        self.base = layers_of(archive("standin"))
        self.env = {
            "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "playbooks/collections"),
            "ANSIBLE_PIPELINING": "1",
        }
        (folder / "play.yml").write_text(PLAY)

    def push(self, tag, seed, size=1000, **options):
        return self.registry.push("hub/vllm/engine", tag, [*self.base, noise_layer(seed, size)], **options)

    def inventory(self, tag, groups=None, **settings):
        usual = {
            "image": f"vllm/engine:{tag}",
            "registry": f"{self.registry.name}/hub",
            "registry_username": USER,
            "registry_password": PASSWORD,
            "strategy": "multi_node_tp_dp" if groups is None else None,
        }
        return standin_inventory(self.cluster, self.folder, groups, **(usual | settings))

    def argv(self, inventory, *more):
        return [BIN / "ansible-playbook", "-i", inventory, self.folder / "play.yml", *more]

    def stage(self, inventory, *more, expect=0):
        done = run(*self.argv(inventory, *more), env=self.env, expect=expect)
        said = done.stdout + done.stderr
        assert LOGIN not in said and "w0rd" not in said
        return said

    def each(self, command):
        """ENGINE in the command stands for the host's own."""
        done = [host.run(command.replace("ENGINE", host.kind)) for host in self.cluster.hosts]
        assert not any(one.returncode for one in done), done
        return [one.stdout.strip() for one in done]

    def pinned(self, image):
        copies = self.each(f"cat {pins_file('image')}")
        assert len(set(copies)) == 1
        return json.loads(copies[0])["pins"].get(f"{image} {OWN}", "").split()

    def has(self, name):
        return all(self.each(f"ENGINE image inspect {name} >/dev/null 2>&1 && echo yes; true"))

    def at(self, digest):
        return f"{self.registry.name}/hub/vllm/engine@{digest}"


@contextmanager
def image_site(folder, *hosts, **options):
    with booted(*hosts, **options) as cluster, serving(lab.MACHINE_ADDRESS, folder) as registry:
        site = ImageSite(cluster, registry, folder)
        pem = shlex.quote(registry.certificate.read_text())
        for root in ("docker", "containers"):
            where = f"/etc/{root}/certs.d/{registry.name}"
            site.each(f"mkdir -p {where} && echo {pem} > {where}/ca.crt")
        yield site
