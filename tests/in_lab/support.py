"""Lab hosts, and inventories that deploy the stand-in engine on them."""

from contextlib import contextmanager

from tests import lab
from tests.shared import left_out
from tests.support import write_inventory


def require_lab():
    if reason := lab.unavailable():
        left_out(f"the lab cannot run here: {reason}")


@contextmanager
def booted(*hosts, images=("standin",), shared=None):
    require_lab()
    with lab.running(hosts=list(hosts), images=list(images), shared=shared) as cluster:
        yield cluster


def standin_inventory(cluster, folder, groups=None, variables=None, **settings):
    """`variables` are added to each host's connection variables."""
    hosts = {host.name: host.variables | (variables or {}) for host in cluster.hosts}
    defaults = {"hardware": "cpu", "recipe": lab.RECIPE, "image": lab.STANDIN_IMAGE, "ready_timeout": 120}
    defaults["gateway_image"] = lab.GATEWAY_IMAGE
    return write_inventory(folder / "hosts.yml", hosts, groups, **(defaults | settings))
