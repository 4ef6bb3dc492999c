"""Boot a host under systemd-nspawn, and bring it to the state that tests start from."""

import os
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path

from . import cgroups
from .host import Host
from .names import NUMBER, SHARED_FOLDER, SOURCE
from .network import BRIDGE
from .shell import LabError, tail, wait_until

NSPAWN_OPTIONS = (
    # The machine need not run systemd itself.
    *("--register=no", "--keep-unit", "--link-journal=no", "--console=passive"),
    *("--resolv-conf=off", "--timezone=off", f"--network-bridge={BRIDGE}"),
    # What Docker and Podman need beyond nspawn's defaults.
    *("--system-call-filter=@keyring bpf", "--capability=CAP_NET_ADMIN,CAP_IPC_LOCK"),
)
# The engines' own overlays cannot stand on the host's, so their stores are real folders.
STORES = {"docker": "/var/lib/docker", "containers": "/var/lib/containers"}


def start(host: Host, tree: Path, read_only: Mapping[str, Path]) -> subprocess.Popen[bytes]:
    """Start the host, with the machine's folders in `read_only` bound at those paths."""
    for name in ("work", "root", *STORES):
        (host.folder / name).mkdir()
    argv = [
        *("unshare", "--mount", "sh", SOURCE / "files" / "boot.sh", tree, *cgroups.create(host.name), "--"),
        *NSPAWN_OPTIONS,
        f"--machine=k3lab{NUMBER}-{host.name}",
        f"--hostname={host.name}",
        *(f"--bind={host.folder / name}:{path}" for name, path in STORES.items()),
        f"--bind={host.shared_folder}:{SHARED_FOLDER}",
        *(f"--bind-ro={source}:{path}" for path, source in read_only.items()),
    ]
    with (host.folder / "boot.log").open("w") as log:
        return subprocess.Popen(
            [str(word) for word in argv],
            cwd=host.folder,
            env={"PATH": os.environ["PATH"]},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            umask=0o022,
            start_new_session=True,
        )


def finish(host: Host, process: subprocess.Popen[bytes], archives: list[str]) -> None:
    """Wait until the host has booted, then load the image archives at these paths on it."""
    answered = wait_until(lambda: process.poll() is not None or _listens(host), 90)
    if not answered or process.poll() is not None:
        raise LabError(f"{host.name} did not boot:\n{tail((host.folder / 'boot.log').read_text())}")
    commands = [
        "systemctl is-system-running --wait || { systemctl --failed; exit 1; }",
        *(f"{engine} load --quiet --input {path}" for engine in host.engines for path in archives),
    ]
    done = host.run("set -e; " + "; ".join(commands))
    if done.returncode:
        raise LabError(f"{host.name} booted, but is not usable:\n{tail(done.stdout + done.stderr)}")


def _listens(host: Host) -> bool:
    try:
        socket.create_connection((host.address, 22), timeout=0.5).close()
    except OSError:
        return False
    return True
