"""A host's part in one copy: it serves its caches until it is stopped, or fetches those of its peers."""

from __future__ import annotations

import json
import os
import signal
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ..files import write_atomic
from ..peer.channel import parse_access
from ..peer.connector import PeerConnector
from ..peer.listener import ListenError, PeerListener
from .receiver import CacheReceiver
from .sender import CacheSender

STARTING, SERVING, FETCHING, ENDED = "starting", "serving", "fetching", "ended"


@dataclass(frozen=True)
class CacheJob:
    access: dict[str, Any] = field(repr=False)  # a PeerAccess
    folder: str
    seconds: int  # after which it is stopped
    key: str | None = None  # names what it fetches, for the record. None on a host that serves
    record: str = ""  # that file
    sources: list[str] = field(default_factory=list)


@dataclass
class CacheJobStatus:
    state: str = STARTING
    copied: dict[str, int] = field(default_factory=dict)  # bytes, by source
    errors: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        write_atomic(path, json.dumps(asdict(self)), sync=False, sole_writer=True)


def serve(job: CacheJob, status_file: Path) -> None:
    try:
        PeerListener(parse_access(job.access), CacheSender(Path(job.folder)).serve).start()
    except ListenError as error:
        CacheJobStatus(ENDED, errors=[str(error)]).save(status_file)
        return
    CacheJobStatus(SERVING).save(status_file)
    signal.pause()


def fetch(job: CacheJob, status_file: Path) -> None:
    status, connector = CacheJobStatus(FETCHING), PeerConnector(parse_access(job.access))
    for source in job.sources:
        status.save(status_file)
        receiver = CacheReceiver(Path(job.folder))
        try:
            with connector.connect(source) as channel:
                receiver.receive(channel)
        except OSError as error:
            status.errors.append(f"from {source}: {error.strerror or error}")
        if receiver.copied_bytes:
            status.copied[source] = receiver.copied_bytes
    # Also after an error, or a blocked port would keep every later apply from being idle.
    is_filled = any(path.is_file() and not path.is_symlink() for path in Path(job.folder).rglob("*"))
    try:
        write_atomic(Path(job.record), json.dumps({"format": 1, "key": job.key, "filled": is_filled}) + "\n")
    except OSError as error:
        status.errors.append(f"{job.record}: {error.strerror}")
    status.state = ENDED
    status.save(status_file)


if __name__ == "__main__":
    os.umask(0o022)
    requested = CacheJob(**json.loads(Path(sys.argv[1]).read_text()))
    (serve if requested.key is None else fetch)(requested, Path(sys.argv[2]))
