"""The launches that this host runs or has saved, as text in which to look for an image or a folder."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..weights.base import StageError
from .containers import HostContainer
from .folders import STATE

_UNITS = "etc/systemd/system"
_UNIT = re.compile(r"/k3prov-([^/]+)\.service(\.d/[^/]+)?$")
_PATH = re.compile(r"(?<![\w.-])/[\w./@+-]+")
DEPLOYED, SAVED = "deployed", "saved"


@dataclass(frozen=True)
class LaunchText:
    source: str
    service: str  # empty for pins
    text: str
    is_unit: bool = False  # not a container, a drop-in or pins


def read_launches(root: Path, containers: Sequence[HostContainer]) -> list[LaunchText]:
    """Raises StageError if a saved revision is damaged, since what it needs is then unknown."""
    patterns = ("k3prov-*.service", "k3prov-*.service.d/*.conf")
    files = sorted(path for pattern in patterns for path in (root / _UNITS).glob(pattern) if path.is_file())
    launches = list(_units(DEPLOYED, {str(path): path.read_text(errors="replace") for path in files}))
    # A container may be older than its unit's file.
    for container in sorted(each for each in containers if each.is_own and each.name.startswith("k3prov-")):
        text = " ".join([container.image, *container.command, *map(str, container.mounts)])
        launches.append(LaunchText(DEPLOYED, container.name.removeprefix("k3prov-"), with_real_paths(text)))
    for path in (*(root / STATE).glob("launches.json"), *sorted((root / STATE).glob("launches/*.json"))):
        try:
            launches += _saved(path)
        except (ValueError, LookupError, TypeError, AttributeError):
            raise StageError(f"{path} is damaged, or from a newer k3prov") from None
    return launches


def _saved(path: Path) -> list[LaunchText]:
    """The secrets in a revision's file stay on the host."""
    saved = json.loads(path.read_bytes())
    if saved["format"] != 1:
        raise ValueError(saved["format"])
    if path.name != "launches.json":
        return list(_units(SAVED, saved["files"]))
    pins = (pin for row in saved["launches"] for kind in row["pins"].values() for pin in kind.values())
    return [LaunchText(SAVED, "", " ".join(pins))]


def _units(source: str, files: Mapping[str, str]) -> Iterator[LaunchText]:
    for path, text in files.items():
        if match := _UNIT.search(path):
            unescaped = text.replace("%%", "%").replace("$$", "$")
            yield LaunchText(source, match[1], with_real_paths(unescaped), is_unit=not match[2])


def with_real_paths(text: str) -> str:
    """A launch may name the weights by a link."""
    named = set(_PATH.findall(text))
    return "\n".join([text, *sorted(set(map(os.path.realpath, named)) - named)])
