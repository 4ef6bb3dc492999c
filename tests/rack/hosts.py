"""Each host is sshd in namespaces of its own, on an overlay of the lab's Debian tree."""

import os
import shutil
import socket
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from tests.lab import disk, network, trees
from tests.lab.host import Host
from tests.lab.names import INTERFACE, MACHINE_ADDRESS
from tests.lab.shell import LabError, call, wait_until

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
while [ $# -gt 0 ]; do mkdir -p ".$1"; mount --bind -o "$3" "$2" ".$1"; shift 3; done
exec chroot . /usr/sbin/sshd -D -e -o LogLevel=ERROR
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
    os.environ[_INSIDE] = "1"
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
    # The shell is process 1, and reaps the orphans.
    os.execvp("unshare", [*unshare, "sh", "-c", '"$@"; exit $?', "sh", sys.executable, *sys.orig_argv[1:]])


def boot(count: int, read_only: Mapping[str, Path], shared: Mapping[str, Path]) -> list[Host]:
    """Both mappings give the machine's folders by their path on every host."""
    if not os.environ.get(_INSIDE) or not 1 <= count <= MAX_HOSTS:
        raise LabError(f"a rack has 1 to {MAX_HOSTS} hosts, and boots only after isolate()")
    hosts = [Host(number, "podman", SCRATCH / "rack") for number in range(1, count + 1)]
    binds = [
        word
        for mode, folders in (("ro", read_only), ("rw", shared))
        for path, source in folders.items()
        for word in (path, str(source), mode)
    ]
    call("ip", "link", "add", network.BRIDGE, "type", "bridge")
    call("ip", "address", "add", f"{MACHINE_ADDRESS}/{network.NETWORK.prefixlen}", "dev", network.BRIDGE)
    call("ip", "link", "set", network.BRIDGE, "up")
    disk.make_key(hosts[0].key)
    for host in hosts:
        disk.prepare(host, hosts)
        for folder in ("work", "root", "upper/usr/local/bin"):
            (host.folder / folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(Path(__file__).with_name("systemctl"), host.folder / "upper/usr/local/bin")
        script = ["sh", "-ec", _BOOT, "sh", str(trees.host()), host.name]
        address = f"{host.address}/{network.NETWORK.prefixlen}"
        subprocess.Popen(["unshare", "--net", "--mount", "--uts", *script, address, *binds], cwd=host.folder)
    if not wait_until(lambda: all(map(_listens, hosts)), 60):
        raise LabError("sshd did not start on every host of the rack")
    return hosts


def _listens(host: Host) -> bool:
    try:
        with socket.create_connection((host.address, 22), timeout=2) as connection:
            return connection.recv(4) == b"SSH-"
    except OSError:
        return False


def cpu_seconds() -> float:
    """What the controller and all hosts have used so far."""
    ticks = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            ticks += sum(map(int, path.read_text().rpartition(")")[2].split()[11:15]))
        except OSError:
            continue
    return ticks / os.sysconf("SC_CLK_TCK")
