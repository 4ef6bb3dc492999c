"""What makes each host its own: the files in the upper layer of its overlay."""

import json
import os
import stat
import uuid
from collections.abc import Sequence
from pathlib import Path

from . import tiny
from .host import Host
from .names import INTERFACE, MACHINE_ADDRESS, OPERATOR
from .network import NETWORK
from .shell import call

# Containers use the host's network, so neither engine needs a bridge or firewall rules of its own.
DOCKER_SETTINGS = {"iptables": False, "ip-forward": False, "ip-masq": False, "bridge": "none"}
PODMAN_SETTINGS = """\
[containers]
cgroups = "disabled"
default_ulimits = []

[engine]
runtime = "crun"
cgroup_manager = "cgroupfs"
"""
SSHD_SETTINGS = """\
HostKey /etc/ssh/ssh_host_ed25519_key
AuthorizedKeysFile .ssh/authorized_keys /etc/ssh/authorized_keys/%u
PasswordAuthentication no
KexAlgorithms curve25519-sha256
"""
NETWORK_UNIT = """\
[Unit]
Description=Address on the lab's bridge
Before=network.target network-online.target ssh.service
Wants=network.target

[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=ip link set host0 name {interface}
ExecStart=ip address add {address} dev {interface}
ExecStart=ip link set {interface} up
"""

# What is hidden from a host that lacks the engine.
ENGINE_FILES = {
    "docker": (
        "usr/bin/docker",
        "usr/sbin/dockerd",
        "etc/init.d/docker",
        "etc/systemd/system/multi-user.target.wants/containerd.service",
        "etc/systemd/system/multi-user.target.wants/docker.service",
        "etc/systemd/system/sockets.target.wants/docker.socket",
        "usr/lib/systemd/system/docker.service",
        "usr/lib/systemd/system/docker.socket",
    ),
    "podman": ("usr/bin/podman",),
}


def make_key(path: Path) -> str:
    """Make an SSH key pair, and return the public half."""
    path.parent.mkdir(parents=True, exist_ok=True)
    call("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "k3prov-lab", "-f", path)
    return path.with_suffix(".pub").read_text()


def prepare(host: Host, peers: Sequence[Host], staged: bool = True) -> None:
    """Write the host's upper layer, and add its host key to the known ones."""
    upper = host.folder / "upper"
    login = host.key.with_suffix(".pub").read_text()
    files = {
        "etc/hostname": f"{host.name}\n",
        "etc/hosts": "127.0.0.1 localhost\n" + "".join(f"{peer.address} {peer.name}\n" for peer in peers),
        # Nothing listens there. A test that wants a hub names its own.
        "etc/environment": f"HF_ENDPOINT=http://{MACHINE_ADDRESS}:9\n",
        "etc/machine-id": f"{uuid.uuid4().hex}\n",
        "etc/ssh/sshd_config.d/lab.conf": SSHD_SETTINGS,
        "etc/ssh/authorized_keys/root": login,
        f"etc/ssh/authorized_keys/{OPERATOR}": login,
        "etc/docker/daemon.json": json.dumps(DOCKER_SETTINGS),
        "etc/containers/containers.conf": PODMAN_SETTINGS,
        "etc/systemd/system/multi-user.target.d/lab.conf": "[Unit]\nWants=lab-network.service\n",
        "etc/systemd/system/lab-network.service": NETWORK_UNIT.format(
            interface=INTERFACE, address=f"{host.address}/{NETWORK.prefixlen}"
        ),
    }
    for name, text in files.items():
        (upper / name).parent.mkdir(parents=True, exist_ok=True)
        (upper / name).write_text(text)
    for engine, names in ENGINE_FILES.items():
        if engine not in host.engines:
            for name in names:
                _hide(upper / name)
    if staged:
        tiny.stage(upper)
    # Whatever the umask, since these folders' modes replace the tree's.
    call("chmod", "--recursive", "u=rwX,go=rX", upper)
    public = make_key(upper / "etc/ssh/ssh_host_ed25519_key")
    with host.known_hosts.open("a") as known_hosts:
        known_hosts.write(f"{host.address} {public}")


def _hide(path: Path) -> None:
    # To overlayfs, character device 0:0 in the upper layer means that the file was deleted.
    path.parent.mkdir(parents=True, exist_ok=True)
    os.mknod(path, stat.S_IFCHR, os.makedev(0, 0))
