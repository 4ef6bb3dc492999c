"""A cgroup for each host. Being in one is also what marks a process as the lab's."""

import contextlib
import os
import signal
from pathlib import Path

from .names import INSTANCE
from .shell import LabError, wait_until


def create(host: str) -> list[Path]:
    """Make the host's cgroups. Two systemds that share one would manage each other's processes."""
    folders = [root / host for root in _roots()]
    for folder in folders:
        folder.mkdir(parents=True)
    return folders


def members() -> set[int]:
    """Return the ids of all the lab's processes."""
    pids: set[int] = set()
    for folder in _folders():
        with contextlib.suppress(OSError):  # A host may remove a cgroup at any time.
            pids.update(int(pid) for pid in (folder / "cgroup.procs").read_text().split())
    return pids


def remove() -> None:
    """Shut the hosts down, kill whatever is slow to go, and remove the cgroups."""
    _signal(signal.SIGTERM, only="systemd-nspawn")
    if not wait_until(lambda: not members(), 10):
        _signal(signal.SIGKILL)
    if not wait_until(_clear, 30):
        raise LabError(f"the lab's cgroups are still in use, by processes {sorted(members())}")


def _clear() -> bool:
    _signal(signal.SIGKILL)
    for folder in _folders():
        with contextlib.suppress(OSError):
            folder.rmdir()
    return not _folders()


def _signal(number: int, only: str | None = None) -> None:
    for pid in members():
        with contextlib.suppress(ProcessLookupError, FileNotFoundError):
            # The descriptor pins the process, so its id cannot be reused between the check and the signal.
            descriptor = os.pidfd_open(pid)
            try:
                ours = f":/{INSTANCE}/" in Path(f"/proc/{pid}/cgroup").read_text()
                if ours and only in (None, Path(f"/proc/{pid}/comm").read_text().strip()):
                    signal.pidfd_send_signal(descriptor, number)
            finally:
                os.close(descriptor)


def _folders() -> list[Path]:
    """List the lab's cgroups, children before parents."""
    return [Path(folder) for root in _roots() for folder, _, _ in os.walk(root, topdown=False)]


def _roots() -> list[Path]:
    """Return the lab's place in the hierarchies that systemd tracks processes with."""
    roots = []
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, path, kind, options, *_ = line.split()
        if path.startswith("/sys/fs/cgroup") and (kind == "cgroup2" or "name=systemd" in options.split(",")):
            roots.append(Path(path) / INSTANCE)
    if not roots:
        raise LabError("the lab needs cgroups mounted under /sys/fs/cgroup")
    return roots
