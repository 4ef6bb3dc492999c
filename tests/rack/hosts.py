"""Each host is sshd in namespaces of its own, on an overlay of the lab's Debian tree."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

from k3prov.facts.manifest import PODMAN_IMAGE_LIST
from tests.lab import disk, network, trees
from tests.lab.host import Host
from tests.lab.names import BALANCER_IMAGE, INTERFACE, MACHINE_ADDRESS, RECIPE, SOURCE, STANDIN_IMAGE
from tests.lab.shell import LabError, call, wait_until
from tests.support import write_inventory

MAX_HOSTS = 18
SCRATCH = Path("/mnt")
_INSIDE = "K3PROV_RACK"
_BOOT = f"""
mount -t overlay overlay -o "lowerdir=$1,upperdir=upper,workdir=work" root
cd root
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t tmpfs tmpfs dev
mkdir -p dev/shm run/sshd
mount -t tmpfs tmpfs dev/shm
for name in null zero urandom; do touch dev/$name; mount --bind /dev/$name dev/$name; done
hostname "$2"
ip link add {INTERFACE} type veth peer name "$2" netns 1
nsenter --net=/proc/1/ns/net ip link set "$2" master {network.BRIDGE} up
ip address add "$3" dev {INTERFACE}
ip link set {INTERFACE} up
ip link set lo up
shift 3
while [ $# -gt 0 ]; do mkdir -p ".$1"; mount --bind -o ro "$2" ".$1"; shift 2; done
exec chroot . /usr/sbin/sshd -D -e -o LogLevel=FATAL
"""


def isolate() -> None:
    """Run this program again in namespaces of its own, with SCRATCH in memory.

    The kernel then removes every process, link, mount and file of the rack when it ends, also by a kill.
    """
    if os.environ.get(_INSIDE):
        call("mount", "-t", "tmpfs", "tmpfs", SCRATCH)
        call("ip", "link", "set", "lo", "up")
        os.environ["TMPDIR"] = str(SCRATCH)
        return
    # The namespaces have no way out, so what is missing is built first.
    trees.host()
    trees.haproxy()
    os.environ[_INSIDE] = "1"
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    # The shell is process 1, and reaps the orphans.
    os.execvp("unshare", [*unshare, "sh", "-c", '"$@"; exit $?', "sh", sys.executable, *sys.orig_argv[1:]])


def boot(count: int) -> list[Host]:
    if not os.environ.get(_INSIDE) or not 1 <= count <= MAX_HOSTS:
        raise LabError(f"a rack has 1 to {MAX_HOSTS} hosts, and boots only after isolate()")
    hosts = [Host(number, "podman", SCRATCH / "rack") for number in range(1, count + 1)]
    binds = ["/opt/engine/standin", str(SOURCE / "standin"), "/opt/haproxy", str(trees.haproxy())]
    images = [{"id": f"{n}" * 64, "names": [name]} for n, name in enumerate((STANDIN_IMAGE, BALANCER_IMAGE))]
    call("ip", "link", "add", network.BRIDGE, "type", "bridge")
    call("ip", "address", "add", f"{MACHINE_ADDRESS}/{network.NETWORK.prefixlen}", "dev", network.BRIDGE)
    call("ip", "link", "set", network.BRIDGE, "up")
    disk.make_key(hosts[0].key)
    for host in hosts:
        disk.prepare(host, hosts)
        for folder in ("work", "root", "upper/run/rack"):
            (host.folder / folder).mkdir(parents=True, exist_ok=True)
        shutil.copytree(
            Path(__file__).with_name("bin"), host.folder / "upper/usr/local/bin", dirs_exist_ok=True
        )
        listing = host.folder / f"upper{PODMAN_IMAGE_LIST}"
        listing.parent.mkdir(parents=True)
        listing.write_text(json.dumps(images))
        script = ["sh", "-ec", _BOOT, "sh", str(trees.host()), host.name]
        address = f"{host.address}/{network.NETWORK.prefixlen}"
        subprocess.Popen(["unshare", "--net", "--mount", "--uts", *script, address, *binds], cwd=host.folder)
    if not wait_until(lambda: all(map(_listens, hosts)), 60):
        raise LabError("sshd did not start on every host of the rack")
    return hosts


def inventory(hosts: list[Host], name: str, **settings: object) -> Path:
    """Engines of two hosts. The stand-in engine needs no weights, and has no parser to try flags on."""
    usual = {"hardware": "cpu", "recipe": RECIPE, "image": STANDIN_IMAGE, "balancer_image": BALANCER_IMAGE}
    usual |= {"strategy": "tp_dp", "replicas": len(hosts) // 2, "stage_weights": False, "check_flags": False}
    path: Path = write_inventory(SCRATCH / name, {h.name: h.variables for h in hosts}, **(usual | settings))
    return path


def unit_state(host: Host, name: str) -> Path:
    """One of the files that the stand-ins keep."""
    return host.folder / "upper/run/rack" / name


def freeze(host: Host) -> None:
    """It still takes logins, and then never answers, as with a hung disk."""
    if host.run("echo 'sleep 600' > /root/.bashrc").returncode:
        raise LabError(f"{host.name} could not be frozen")


def cut_off(host: Host) -> None:
    """Its packets vanish. The fixed neighbour entry keeps ARP from telling on it early."""
    call("ip", "link", "set", host.name, "down")
    call("ip", "neighbour", "replace", host.address, "lladdr", "02:00:00:00:00:01", "dev", network.BRIDGE)


def _listens(host: Host) -> bool:
    try:
        with socket.create_connection((host.address, 22), timeout=2) as connection:
            return connection.recv(4) == b"SSH-"
    except OSError:
        return False
