"""Bring a whole lab up and down."""

import contextlib
import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from . import boot, cgroups, disk, environments, lease, network, trees
from .host import Host
from .images import archive
from .names import HF_CACHE, IMAGES, KINDS, MAX_HOSTS, MODEL_PATH, VLLM_ENV, run_dir
from .programs import install_programs
from .shell import LabError

# The hosts that this process started, kept so that it can reap them.
_children: list[subprocess.Popen[bytes]] = []


@dataclass(frozen=True)
class Lab:
    """The hosts of a booted lab."""

    hosts: tuple[Host, ...]

    def host(self, name: str) -> Host:
        """Return the host with this name."""
        for host in self.hosts:
            if host.name == name:
                return host
        raise LabError(f"no host {name}: the lab has {', '.join(host.name for host in self.hosts)}")

    def run(
        self, host: Host | str, command: str, *, user: str = "root", stdin: str = "", timeout: float = 300
    ) -> subprocess.CompletedProcess[str]:
        """Run a shell command on a host, given by itself or by name."""
        target = self.host(host) if isinstance(host, str) else host
        return target.run(command, user=user, stdin=stdin, timeout=timeout)

    def write_inventory(self, path: Path) -> None:
        """Write an Ansible inventory of the hosts, with connection variables only."""
        lines = ["---", "all:", "  hosts:"]
        for host in self.hosts:
            lines.append(f"    {host.name}:")
            lines.extend(f"      {name}: {json.dumps(value)}" for name, value in host.variables.items())
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(lines) + "\n")


@contextlib.contextmanager
def running(
    hosts: Sequence[str], images: Sequence[str] = ("standin",), shared: Mapping[str, Path] | None = None
) -> Iterator[Lab]:
    """Boot one host for each kind in `hosts`, and take them down on the way out."""
    lab = up(hosts, images, owner=os.getpid(), shared=shared)
    try:
        yield lab
    finally:
        down()


def setup(images: Sequence[str]) -> tuple[Path, dict[str, Path]]:
    """Build what hosts with these images need. Return their tree, and what they see of the machine."""
    install_programs()
    tree = trees.host()
    read_only = {_archive_path(image): archive(image) for image in _with_balancer(images)}
    if "vllm" in images:
        model, cache_name = environments.model(), environments.MODEL_CACHE_NAME
        read_only[VLLM_ENV] = environments.vllm()
        read_only[MODEL_PATH] = model / "plain"
        read_only[f"{HF_CACHE}/hub/{cache_name}"] = model / "hub" / cache_name
    return tree, read_only


def up(
    kinds: Sequence[str], images: Sequence[str], owner: int, shared: Mapping[str, Path] | None = None
) -> Lab:
    """Boot hosts n1, n2 and so on. Nobody else can take the lab while process `owner` lives.

    Every host sees the machine's folders in `shared`, read-only, at those paths.
    """
    _validate(kinds, images)
    tree, read_only = setup(images)
    read_only |= shared or {}
    folder = run_dir()
    lab = _describe(folder, kinds)
    with lease.exclusive():
        if (held := lease.read()) and held.is_live():
            raise held.refusal()
        _clean()
        lease.take(owner, folder, list(kinds))
        try:
            _boot(lab, tree, read_only, images)
        except BaseException:
            _clean()
            raise
    return lab


def down(*, force: bool = False) -> None:
    """Remove the lab, unless another live run holds it."""
    with lease.exclusive():
        held = lease.read()
        if held and held.is_live() and held.owner not in lease.lineage() and not force:
            raise held.refusal()
        _clean()


def current() -> Lab:
    """Return the lab that is up, whoever booted it."""
    held = lease.read()
    if held is None:
        raise LabError("the lab is not up")
    return _describe(Path(held.folder), held.kinds)


def _validate(kinds: Sequence[str], images: Sequence[str]) -> None:
    if not 1 <= len(kinds) <= MAX_HOSTS:
        raise LabError(f"the lab boots 1 to {MAX_HOSTS} hosts, not {len(kinds)}")
    for what, names, known in (("kind of host", kinds, KINDS), ("image", images, IMAGES)):
        for name in names:
            if name not in known:
                raise LabError(f"unknown {what} {name!r}: choose from {', '.join(known)}")


def _describe(folder: Path, kinds: Sequence[str]) -> Lab:
    return Lab(tuple(Host(number, kind, folder) for number, kind in enumerate(kinds, start=1)))


def _with_balancer(images: Sequence[str]) -> list[str]:
    """HAProxy runs wherever vllm-router does."""
    return list(dict.fromkeys((*images, *(["balancer"] if "router" in images else []))))


def _archive_path(image: str) -> str:
    return f"/opt/k3prov-lab/images/{image}.tar"


def _boot(lab: Lab, tree: Path, read_only: dict[str, Path], images: Sequence[str]) -> None:
    network.create()
    lab.hosts[0].run_folder.mkdir(mode=0o700)
    lab.hosts[0].shared_folder.mkdir()
    disk.make_key(lab.hosts[0].key)
    for host in lab.hosts:
        disk.prepare(host, lab.hosts, staged="vllm" not in images)
        _children.append(boot.start(host, tree, read_only))
    archives = [_archive_path(image) for image in _with_balancer(images)]
    with ThreadPoolExecutor(len(lab.hosts)) as pool:
        list(pool.map(lambda host, child: boot.finish(host, child, archives), lab.hosts, _children))


def _clean() -> None:
    """Remove all that a run can leave, however far it got."""
    cgroups.remove()
    while _children:
        # One that was started a moment ago may not have joined its cgroup yet.
        child = _children.pop()
        child.kill()
        child.wait()
    network.remove()
    if (held := lease.read()) and Path(held.folder).exists():
        shutil.rmtree(held.folder)
    # The lease is lost when the machine restarts, but the hosts' disks are not.
    if (run_dir()).exists():
        shutil.rmtree(run_dir())
    lease.release()
