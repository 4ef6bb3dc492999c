"""The containers on this host, running or stopped, and the images and folders that they use."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..image.pulled import inspect_all
from ..process import output
from ..text import listed

_OWN = re.compile(r"k3prov-(vllm|lmcache|router|balancer|gateway|deep|load)|k3stage-.*")


class HostContainer(NamedTuple):
    runtime: str
    name: str
    image: str  # its ID, in hex
    command: list[str]
    mounts: list[Path]  # real paths

    @property
    def is_own(self) -> bool:
        return bool(_OWN.fullmatch(self.name))

    def uses(self, folder: Path) -> bool:
        """Monitoring agents mount all of `/`, so that counts only if the command names the folder."""
        mounts = (mount for mount in self.mounts if mount != Path("/"))
        return any(overlaps(folder, mount) for mount in mounts) or str(folder) in " ".join(self.command)


def overlaps(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def list_containers(runtime: str) -> list[HostContainer]:
    ids = output(runtime, "ps", "--all", "--quiet", "--no-trunc").split()
    return [
        HostContainer(
            runtime,
            row["Name"].lstrip("/"),
            row["Image"].removeprefix("sha256:"),
            list(row.get("Args") or ()),
            [
                Path(os.path.realpath(each["Source"]))
                for each in row.get("Mounts") or ()
                if each.get("Source")
            ],
        )
        for row in inspect_all(runtime, "container", ids)
    ]


def in_use_by(containers: Iterable[HostContainer]) -> str | None:
    """The reason to keep what these containers use. k3prov's own count as launches instead."""
    names = sorted({container.name for container in containers if not container.is_own})
    return f"used by the container {listed(names, 3)}" if names else None


def folder_in_use(folder: Path, containers: Sequence[HostContainer]) -> str | None:
    return in_use_by(container for container in containers if container.uses(folder))
