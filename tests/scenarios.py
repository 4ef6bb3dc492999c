"""The recorded hosts of a molecule scenario: python -m tests.scenarios NAME EPHEMERAL_FOLDER"""

import random
import socket
import sys
from contextlib import suppress
from pathlib import Path

from k3prov.facts import manifest
from tests.support import write_inventory
from tools.machines import address_of, machine


def closed_port():
    """Below the range from which outgoing connections take theirs, so that it stays free."""
    for port in random.SystemRandom().sample(range(20000, 28000), 100):
        with socket.socket() as unused, suppress(OSError):
            unused.bind(("127.0.0.1", port))
            return port
    raise OSError("no free port")


def replace_output(made, command, old, new):
    assert old in made.commands[command]["stdout"]
    made.commands[command]["stdout"] = made.commands[command]["stdout"].replace(old, new)


def port_taken(made):
    made.commands[manifest.LISTENERS]["stdout"] += 'LISTEN 0 5 *:8000 *:* users:(("nginx",pid=7,fd=3))\n'


def old_driver(made):
    replace_output(made, manifest.NVIDIA_SMI, "<cuda_version>13.0", "<cuda_version>12.8")
    for holder in (made.files, *made.commands.values()):
        for key, text in holder.items():
            if isinstance(text, str):
                holder[key] = text.replace("580.105.08", "570.86.15")


def old_amdgpu(made):
    made.files[manifest.AMDGPU_VERSION] = "6.12.12\n"


def link_down(made):
    made.files[f"{manifest.INFINIBAND}/mlx5_3/ports/1/state"] = "1: DOWN\n"


def no_toolkit(made):
    del made.commands[manifest.NVIDIA_HOOK]
    del made.files["/etc/cdi/nvidia.yaml"]


FAULTS = {
    "probe": ("h200", []),
    "host": ("h200", [port_taken]),
    "nvidia": ("h200", [old_driver]),
    "rocm": ("mi355x", [old_amdgpu]),
    "rdma": ("h200", [link_down]),
    "container_runtime": ("h200", [no_toolkit]),
    "preflight": ("h200", [port_taken, link_down, no_toolkit]),
}


def main(name, folder):
    hardware, faults = FAULTS[name]
    (folder / "recordings").mkdir(exist_ok=True)
    hosts = {}
    for number, host in enumerate(("bad", "good"), start=1):
        made, path = machine(hardware, host, number), folder / "recordings" / f"{host}.json"
        for fault in faults if host == "bad" else ():
            fault(made)
        path.write_text(made.recording.dumps())
        hosts[host] = {"ansible_host": address_of(number), "k3prov_recording": path}
    if name == "probe":
        hosts["bad"] = {"ansible_host": "127.0.0.1", "ansible_port": closed_port()}
    write_inventory(folder / "inventory" / "recorded.yml", hosts, hardware=hardware)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
