"""k3prov's own folders on this host: the compile caches, the state, the logs and what is under /run."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from ..compile_cache.layout import INCOMING
from ..text import listed
from ..weights.mounts import host_mounts
from ..weights.progress import bytes_under
from .containers import HostContainer, folder_in_use, overlaps
from .item import CACHE, FILES, HeldItem, Removable

STATE, COMPILE_CACHE = "var/lib/k3prov", "var/cache/k3prov"
_DRAFTS = ".*.draft"
# What k3prov writes in each folder. Anything else there is the user's. The state is last, so that a purge
# that fails earlier can be run again.
OWN_FILES = {
    COMPILE_CACHE: ("vllm", "triton", "cuda", "flashinfer", INCOMING),
    "etc/k3prov": (_DRAFTS, f"*.d/{_DRAFTS}", f"private/{_DRAFTS}"),
    "var/log/k3prov": ("[0-9]*T*Z.log", ".[0-9]*T*Z.log.*"),
    "run/k3prov": ("*",),
    "run/k3prov-load": ("*",),
    "run/k3stage-caches.json": (),
    "run/k3stage-image": ("*",),
    "run/k3stage-weights.json": (),
    STATE: (
        *("*.json", ".*.json.*", ".step"),
        *(
            f"{folder}/{name}"
            for folder in ("launches", "images", "gateway")
            for name in ("*.json", ".*.json.*")
        ),
        *("history/*.jsonl", "history/.*.jsonl.*", "weights/.*.json.*", "weights/.*.paths.*"),
        *("weights/readings.json", "weights/fetched.json", f"weights/{'[0-9a-f]' * 16}.*"),
    ),
}


def real_path(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def why_not_deletable(path: Path) -> str | None:
    """`path` is real up to k3prov's own folder. A deletion must not go on through a link or a mount."""
    if real_path(path) != path:
        return f"a link to {real_path(path)}"
    mounts = [mount.target for mount in host_mounts() if Path(mount.target).is_relative_to(path)]
    return f"a filesystem is mounted on {mounts[0]}" if mounts else None


class OwnFolders:
    """`protected` are the real paths of weights and archives, which may lie in these folders."""

    def __init__(self, root: Path, protected: Sequence[Path], containers: Sequence[HostContainer]) -> None:
        self._root, self._protected, self._containers = root, protected, containers

    def items(self) -> Iterator[Removable]:
        for name, patterns in OWN_FILES.items():
            folder = real_path((self._root / name).parent) / Path(name).name
            kind = CACHE if name == COMPILE_CACHE else FILES
            if folder.is_symlink():
                yield HeldItem(kind, f"/{name}", str(folder), keep=why_not_deletable(folder)), lambda: None
            elif folder.exists():
                matches = {path for each in patterns for path in folder.glob(each)} if patterns else {folder}
                yield from self._items_in(kind, f"/{name}", folder, matches)

    def _items_in(self, kind: str, name: str, folder: Path, matches: set[Path]) -> Iterator[Removable]:
        own = sorted(path for path in matches if self._is_deletable(path, folder))
        others = [path.relative_to(folder) for path in _others(folder, own)]
        if own or not others:
            size = sum(bytes_under(path) if path.is_dir() else path.lstat().st_size for path in own)
            keep = folder_in_use(folder, self._containers) if kind == CACHE else None
            item = HeldItem(kind if own else FILES, name, str(folder), size, keep, [name])
            yield item, partial(_remove, folder, own)
        if others:
            keep = "not written by k3prov, or a link or a mount"
            yield HeldItem(FILES, f"{listed(others, 3)} in {name}", f"{folder}/", keep=keep), lambda: None

    def _is_deletable(self, path: Path, folder: Path) -> bool:
        inside = (each for each in self._protected if each.is_relative_to(folder))
        return not (why_not_deletable(path) or any(overlaps(path, each) for each in inside))


def _others(folder: Path, own: Sequence[Path]) -> Iterator[Path]:
    """What would be left in the folder, but for empty folders."""
    for path in sorted(folder.iterdir()) if folder.is_dir() and folder not in own else ():
        if path in own:
            continue
        is_folder = path.is_dir() and not why_not_deletable(path)
        if is_folder and any(each.is_relative_to(path) for each in own):
            yield from _others(path, own)
        elif not is_folder or any(path.iterdir()):
            yield path


def _remove(folder: Path, own: Sequence[Path]) -> None:
    for path in own:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    for path in (*folder.glob("*"), folder):
        with contextlib.suppress(OSError):
            path.rmdir()
