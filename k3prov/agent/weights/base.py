"""The paths, state files and errors of weights staging."""

from __future__ import annotations

import errno
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..files import write_atomic
from ..process import CommandError

FORMAT = 1
UNIT = "k3stage-weights"  # not k3prov-*, which apply and down would take for a service
EVICT = "evict"  # with this last argument, the job only evicts its files from the page cache

Json = dict[str, Any]


class StageError(Exception):
    """The message says what is wrong and what to do. It is printed after the host's name."""


@dataclass(frozen=True)
class HostPaths:
    """The folders that staging uses on this host."""

    state: str  # k3prov's
    cache: str  # Hugging Face's
    run: str = "/run"

    @property
    def private(self) -> Path:
        """The job's code, spec and secrets. systemd removes it however the job ends."""
        return Path(self.run, UNIT)

    @property
    def progress(self) -> Path:
        """In memory, so that a full disk can still be reported."""
        return Path(self.run, f"{UNIT}.json")


@contextmanager
def weights_mutex(paths: HostPaths) -> Iterator[None]:
    """Held to start a job and to delete weights, so that no job starts during a deletion."""
    if not os.path.isdir(paths.state):
        yield
        return
    descriptor = os.open(paths.state, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def write_json(path: Path, data: Json, mode: int = 0o644) -> None:
    write_atomic(path, json.dumps({"format": FORMAT, **data}) + "\n", mode)


def read_json(path: Path) -> Json:
    """Empty for a file that is missing or damaged: all that k3prov stores here can be rebuilt."""
    try:
        data = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        return {}
    if data.pop("format") > FORMAT:
        raise StageError(f"{path} is from a newer k3prov. Use that version.")
    return data


def short_hash(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def nearest_existing(path: Path) -> Path:
    return next(folder for folder in (path, *path.parents) if os.path.exists(folder))


def disk_full_error(folder: object) -> StageError:
    return StageError(f"the disk under {folder} is full. Free some space, and stage again to resume.")


def error_message(error: Exception) -> str:
    if isinstance(error, (StageError, CommandError)):
        return str(error)
    if not isinstance(error, OSError):
        return f"{type(error).__name__}: {error}"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return str(disk_full_error(os.path.dirname(error.filename or "") or "the weights"))
    squashed = " Where root is squashed, the weights must be readable by everyone."
    return f"{error.filename or 'a file'}: {error.strerror}." + squashed * (error.errno == errno.EACCES)
