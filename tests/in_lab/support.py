"""Lab hosts, and inventories that deploy the stand-in engine on them."""

import fcntl
from contextlib import contextmanager

from tests import lab
from tests.lab.names import lab_dir
from tests.shared import left_out
from tests.support import write_inventory


def require_lab():
    if reason := lab.unavailable():
        left_out(f"the lab cannot run here: {reason}")


@contextmanager
def turn_for_vllm(needed):
    """The machine has room for 3 real ranks, so tests in different labs take turns to run them."""
    lab_dir().mkdir(parents=True, exist_ok=True)
    with (lab_dir() / "vllm.lock").open("w") as lock:
        if needed:
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@contextmanager
def booted(*hosts, images=("standin",), shared=None):
    require_lab()
    with (
        turn_for_vllm("vllm" in images),
        lab.running(hosts=list(hosts), images=list(images), shared=shared) as cluster,
    ):
        yield cluster


def standin_inventory(cluster, folder, groups=None, variables=None, **settings):
    """`variables` are added to each host's connection variables."""
    hosts = {host.name: host.variables | (variables or {}) for host in cluster.hosts}
    defaults = {"hardware": "cpu", "recipe": lab.RECIPE, "image": lab.STANDIN_IMAGE, "ready_timeout": 120}
    defaults["gateway_image"] = lab.GATEWAY_IMAGE
    return write_inventory(folder / "hosts.yml", hosts, groups, **(defaults | settings))
