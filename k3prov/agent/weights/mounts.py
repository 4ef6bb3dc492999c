"""Which filesystem a folder is on, and whether other hosts may have the same one."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from .base import nearest_existing, short_hash

_NETWORK = re.compile(
    r"nfs4?|lustre|gpfs|beegfs|ceph|cifs|smb3|wekafs|panfs|orangefs|gfs2|ocfs2|virtiofs|9p|fuse"
    r"|fuse\.(?!mergerfs|.*overlayfs|lxcfs).*"
)


class Mount(NamedTuple):
    device: str
    root: str  # the folder of the filesystem that is mounted
    target: str
    kind: str
    source: str


def is_network(kind: str) -> bool:
    return bool(_NETWORK.fullmatch(kind))


def parse_mounts(mountinfo: str) -> list[Mount]:
    mounts = []
    for line in mountinfo.splitlines():
        fields = [re.sub(r"\\([0-7]{3})", lambda m: chr(int(m[1], 8)), text) for text in line.split(" ")]
        rest = fields.index("-", 6)
        mounts.append(Mount(fields[2], fields[3], fields[4], fields[rest + 1], fields[rest + 2]))
    return mounts


def host_mounts() -> list[Mount]:
    return parse_mounts(os.fsdecode(Path("/proc/self/mountinfo").read_bytes()))


def mount_of(path: Path, mounts: list[Mount]) -> Mount:
    """Of mounts at one place the last is on top, as NFS is on autofs."""
    containing = [mount for mount in reversed(mounts) if path.is_relative_to(mount.target)]
    return max(containing, key=lambda mount: len(mount.target))


def identity(path: Path, inode: int, mounts: list[Mount]) -> str | None:
    """An id that is equal on all hosts that share this folder. None on a local disk."""
    mount = mount_of(path, mounts)
    inside = str(path.relative_to(mount.target))
    if is_network(mount.kind):
        # A server has many addresses, and FUSE invents its inode numbers.
        export = mount.source.rpartition(":")[2]
        stable_inode = None if mount.kind.startswith("fuse") else inode
        return short_hash(mount.kind, os.path.normpath(f"{export}/{mount.root}/{inside}"), stable_inode)
    # A host that is a container gets such a folder from outside, and never sees the rest of its filesystem.
    root_mounted = any(other.device == mount.device and other.root == "/" for other in mounts)
    if root_mounted or mount.target == "/" or mount.kind in ("btrfs", "zfs"):
        return None
    return short_hash(mount.device, os.path.normpath(f"{mount.root}/{inside}"), inode)


def storage_of(folder: Path) -> tuple[str, str | None]:
    """The mount point of a folder that need not exist yet, and its identity."""
    real = Path(os.path.realpath(folder))
    inode = nearest_existing(real).stat().st_ino  # which also triggers an automount
    mounts = host_mounts()
    return mount_of(real, mounts).target, identity(real, inode, mounts)
