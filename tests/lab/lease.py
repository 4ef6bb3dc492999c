"""Who holds the lab. A machine has one lab of each number, since its bridge and cgroups have fixed names."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from .names import INSTANCE
from .shell import LabError

FOLDER = Path("/run", INSTANCE)
FILE = FOLDER / "lease.json"


@dataclass(frozen=True)
class Lease:
    """A booted lab, and the process whose life keeps others from taking it."""

    owner: int
    started: str
    folder: str
    kinds: list[str]

    def is_live(self) -> bool:
        """Say whether the owner still runs. Its start time tells it from a later process with its id."""
        status = _status(self.owner)
        return status is not None and status.started == self.started

    def refusal(self) -> LabError:
        """Return the error for someone else who wants the lab."""
        return LabError(
            f"the lab is held by process {self.owner} ({' '.join(_argv(self.owner))[:100]}). "
            "Wait for it to finish, or run `python -m tests.lab down --force`."
        )


@dataclass(frozen=True)
class _Status:
    parent: int
    started: str


@contextlib.contextmanager
def exclusive() -> Iterator[None]:
    """Keep two runs from reading and changing the lease at once."""
    FOLDER.mkdir(exist_ok=True)
    with (FOLDER / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def read() -> Lease | None:
    """Return the lease, live or not, if there is one."""
    return Lease(**json.loads(FILE.read_text())) if FILE.exists() else None


def take(owner: int, folder: Path, kinds: list[str]) -> None:
    """Record that `owner` holds a lab of these hosts."""
    status = _status(owner)
    if status is None:
        raise LabError(f"no process {owner} is running to own the lab")
    partial = FILE.with_suffix(".partial")
    partial.write_text(json.dumps(asdict(Lease(owner, status.started, str(folder), kinds))))
    partial.rename(FILE)


def release() -> None:
    """Record that nobody holds the lab."""
    FILE.unlink(missing_ok=True)


def lineage() -> list[int]:
    """Return this process and its ancestors, nearest first."""
    pids = [os.getpid()]
    while (status := _status(pids[-1])) and status.parent and status.parent not in pids:
        pids.append(status.parent)
    return pids


def caller() -> int:
    """Return the process that a command acts for: molecule, which outlives its playbooks, or the parent."""
    for pid in lineage():
        if any(Path(word).name == "molecule" for word in _argv(pid)[:3]):
            return pid
    return os.getppid()


def _status(pid: int) -> _Status | None:
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else _Status(parent=int(fields[1]), started=fields[19])


def _argv(pid: int) -> list[str]:
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").rstrip("\0").split("\0")
    except OSError:
        return []
