"""Inventories that deploy real vLLM on lab hosts, and ways to read its metrics."""

import re
from pathlib import Path

from tests import lab
from tests.support import write_inventory

# Most CPUs only emulate the models' own bfloat16, many times slower.
FLOAT32 = ["--dtype", "float32"]
# This keeps the worker inside its engine's process, which saves each rank one import of vLLM.
ONE_PROCESS = {"VLLM_ENABLE_V1_MULTIPROCESSING": 0}


def vllm_inventory(cluster, folder, groups=None, arguments=None, **settings) -> Path:
    """`arguments` has the further flags of each host, by its name."""
    hosts = {
        host.name: host.variables | {"k3prov_extra_args": FLOAT32 + (arguments or {}).get(host.name, [])}
        for host in cluster.hosts
    }
    defaults = {
        "hardware": "cpu",
        "recipe": lab.RECIPE,
        "container_args": list(lab.VLLM_CONTAINER_ARGS),
        "router_image": lab.ROUTER_IMAGE,
        "extra_env": ONE_PROCESS,
        "gateway_image": lab.GATEWAY_IMAGE,
        "ready_timeout": 1200,
    }
    return write_inventory(folder / "hosts.yml", hosts, groups, **(defaults | settings))


def metrics(host, port):
    return host.run(f"curl -s --max-time 60 127.0.0.1:{port}/metrics").stdout


def total(page, name, **labels):
    """The sum of a metric's samples that have these labels."""
    samples = re.findall(rf"^{re.escape(name)}\{{(.*)\}} (\S+)$", page, re.MULTILINE)
    wanted = [f'{label}="{value}"' for label, value in labels.items()]
    return sum(float(value) for own, value in samples if all(each in own for each in wanted))
