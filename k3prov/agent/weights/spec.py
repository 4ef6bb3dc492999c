"""The input of a host's job. With it, the job runs without the controller."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..peer.channel import PeerAccess, parse_access
from .base import HostPaths, Json, short_hash
from .listing import File, files_of
from .location import locate
from .store import entry_key


class Peer(NamedTuple):
    name: str
    may_have: bool  # it has files that are yet to be verified
    receives: bool  # the others only serve the files that they had


@dataclass(frozen=True)
class HubSettings:
    """How this host reaches the hub, and runs Hugging Face's client."""

    run: list[str]  # a container command, up to the options
    image: list[str]  # the rest of it, up to Python's arguments. Empty while the image is not staged
    env: dict[str, str]
    timeout: int  # seconds for which to retry

    @property
    def endpoint(self) -> str:
        return self.env.get("HF_ENDPOINT", "https://huggingface.co")

    @property
    def ca_files(self) -> list[str]:
        paths = {self.env.get(variable, "") for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")}
        return sorted(filter(os.path.isfile, paths))


@dataclass(frozen=True)
class Task:
    """One revision of one model."""

    model: str
    revision: str
    commit: str
    path: str | None
    files: list[File]
    no_listing: str | None = None  # why the files are as a host has them, and not as the hub does
    shared: bool = False
    serve_only: bool = False  # only serve the files to peers
    verify: bool = False  # ignore cached checksums
    accept_changes: bool = False  # of files that no listing has a digest for
    peers: list[Peer] = field(default_factory=list)  # in the chain's order, this host too

    @property
    def key(self) -> str:
        return entry_key(self.model, self.commit, self.path)

    def key_of(self, file: File) -> str:
        """A file's id among the peers."""
        return short_hash(self.model, self.commit, file.name)


@dataclass(frozen=True)
class JobSpec:
    paths: HostPaths
    access: PeerAccess
    run: str  # the same for the jobs that were started together
    tasks: list[Task]
    hub: HubSettings
    streams: int
    grace: float  # how long the last job may take to start
    seconds: int  # the job's timeout
    evict: bool = False  # keep the files out of the page cache, which on Grace may lie in the GPUs' memory

    @property
    def folders(self) -> list[str]:
        """All that the job reads or writes is under these."""
        return [str(locate(self.paths, task.model, task.path).root) for task in self.tasks]


def parse_spec(data: Json) -> JobSpec:
    tasks = [
        Task(**task | {"files": files_of(task["files"]), "peers": [Peer(*peer) for peer in task["peers"]]})
        for task in data["tasks"]
    ]
    paths, hub = HostPaths(**data["paths"]), HubSettings(**data["hub"])
    return replace(JobSpec(**data), paths=paths, access=parse_access(data["access"]), hub=hub, tasks=tasks)
