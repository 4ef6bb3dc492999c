"""The weights on this host that staging has written or verified, and their removal."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..text import listed
from ..weights.base import HostPaths, read_json
from ..weights.fetched import StagedFolder
from ..weights.listing import COMMIT
from ..weights.location import locate
from ..weights.mounts import storage_of
from ..weights.progress import bytes_under
from ..weights.store import Store
from .containers import HostContainer, folder_in_use
from .folders import real_path, why_not_deletable
from .item import DOWNLOAD, WEIGHTS, HeldItem, Removable

_SHARED = "on a shared filesystem, which other hosts may use"


@dataclass
class _RevisionFolder:
    model: str
    root: Path  # both are real paths
    folder: Path
    commits: list[str] = field(default_factory=list)
    spellings: list[str] = field(default_factory=list)  # of the folder, as a unit may have it
    keys: list[str] = field(default_factory=list)  # of its entries in the store

    @property
    def is_cache(self) -> bool:
        return self.folder.parent == self.root / "snapshots"


def _files_under(folder: Path) -> list[Path]:
    """Files and links. It follows no link, and leaves out the other revisions of a plain folder."""
    files = []
    for parent, folders, names in os.walk(folder):
        if parent == str(folder):
            folders[:] = [name for name in folders if name not in (".k3prov", "lost+found")]
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        files += [Path(parent, name) for name in (*names, *links)]
    return sorted(files)


class HeldWeights:
    def __init__(self, paths: HostPaths, model_path: str | None, containers: Sequence[HostContainer]) -> None:
        self._paths, self._model_path, self._containers = paths, model_path, containers
        self._store = Store(paths)
        self._fetched = self._store.fetched
        self._revisions: dict[Path, _RevisionFolder] = {}
        for staged in self._fetched.folders:
            self._add(staged)
        for key, entry in self._store.entries.items():
            self._add(StagedFolder(entry.model, entry.commit, entry.root, entry.folder)).keys.append(key)
        # Whoever made a cache's other snapshots, they share its blobs.
        for revision in [each for each in self._revisions.values() if each.is_cache]:
            for folder in sorted(revision.folder.parent.glob("*")):
                if real_path(folder) not in self._revisions:
                    self._add(StagedFolder(revision.model, folder.name, str(revision.root), str(folder)))

    def _add(self, staged: StagedFolder) -> _RevisionFolder:
        new = _RevisionFolder(staged.model, real_path(staged.root), real_path(staged.folder))
        revision = self._revisions.setdefault(new.folder, new)
        revision.commits = list(dict.fromkeys([*revision.commits, staged.commit]))
        revision.spellings = list(dict.fromkeys([*revision.spellings, staged.folder, str(new.folder)]))
        return revision

    @property
    def roots(self) -> list[Path]:
        return [revision.root for revision in self._revisions.values()]

    def items(self) -> Iterator[Removable]:
        for revision in self._revisions.values():
            if files := _files_under(revision.folder):
                yield self._item(revision, files), partial(self._remove, revision, files)
        for root, revision in {each.root: each for each in self._revisions.values()}.items():
            for folder in sorted(root.glob(".k3prov/incoming-*")):
                keep = _SHARED if self._is_shared(revision) else why_not_deletable(folder)
                name, size = f"{revision.model}, unfinished", bytes_under(folder)
                item = HeldItem(DOWNLOAD, name, str(folder), size, keep, model=revision.model)
                yield item, partial(_remove_download, folder)

    def _item(self, revision: _RevisionFolder, files: list[Path]) -> HeldItem:
        size, contents = 0, {}
        for real in set(map(real_path, files)):
            with contextlib.suppress(FileNotFoundError):
                state = real.stat()
                size += state.st_size
                contents[f"{state.st_dev}:{state.st_ino}"] = state.st_size if real in self._fetched else 0
        commits = [] if self._has_moved(revision) else list(filter(COMMIT.fullmatch, revision.commits))
        name, keep = f"{revision.model}@{revision.commits[-1]}", self._why_keep(revision, files)
        marks = [*revision.spellings, *commits]
        return HeldItem(WEIGHTS, name, str(revision.folder), size, keep, marks, revision.model, contents)

    def _has_moved(self, revision: _RevisionFolder) -> bool:
        """Whether the same commit is complete where k3prov_model_path now puts it."""
        root = real_path(locate(self._paths, revision.model, self._model_path).root)
        return root != revision.root and any(
            (other.root, other.model, other.commits) == (root, revision.model, revision.commits)
            and any(map(self._store.is_intact, other.keys))
            for other in self._revisions.values()
        )

    def _is_shared(self, revision: _RevisionFolder) -> bool:
        entries = (self._store.entries.get(key) for key in revision.keys)
        return any(entry and entry.shared for entry in entries) or storage_of(revision.root)[1] is not None

    def _why_keep(self, revision: _RevisionFolder, files: list[Path]) -> str | None:
        others = [str(path.relative_to(revision.folder)) for path in files if path not in self._fetched]
        if len(others) == len(files):
            return "k3prov has no record of fetching it"
        if others:
            return f"k3prov did not write {listed(others, 2)} there"
        if self._is_shared(revision):
            return _SHARED
        if self._model_path and real_path(self._model_path) == revision.folder:
            return "k3prov_model_path names this folder"
        if refs := [ref for ref in _refs_to(revision) if ref not in self._fetched]:
            return f"{refs[0].relative_to(revision.root)} names it, and k3prov did not write that"
        if linking := self._linked_from(revision):
            return f"{linking} has links into it"
        return folder_in_use(revision.folder, self._containers)

    def _linked_from(self, revision: _RevisionFolder) -> Path | None:
        for other in (each for each in self._revisions.values() if each is not revision):
            for link in filter(os.path.islink, _files_under(other.folder)):
                target = link.parent / os.readlink(link)
                if (real_path(target.parent) / target.name).is_relative_to(revision.folder):
                    return other.folder
        return None

    def _remove(self, revision: _RevisionFolder, files: list[Path]) -> None:
        """Blobs go before their links, so that a removal that was interrupted can be finished."""
        others = (each.folder for each in self._revisions.values() if each is not revision)
        in_use = {real_path(path) for folder in others for path in _files_under(folder)}
        targets = {real_path(path) for path in files if path.is_symlink()} - in_use
        blobs = sorted(path for path in targets if path.parent == revision.root / "blobs")
        doomed = [path for path in (*_refs_to(revision), *blobs, *files) if path in self._fetched]
        for path in doomed:
            path.unlink()
        # Only now, since the disk may have been too full to write the records.
        self._store.forget(revision.keys, doomed)
        self._fetched.forget(revision.folder, doomed)
        for folder in sorted({parent for path in doomed for parent in path.parents}, reverse=True):
            if folder.is_relative_to(revision.root) and (revision.is_cache or folder != revision.root):
                with contextlib.suppress(OSError):
                    folder.rmdir()

    def update_refs(self) -> None:
        """Points k3prov's own refs at the pinned commits. Staging goes by them where it finds no pins."""
        pins = read_json(Path(self._paths.state, "weights-pins.json")).get("pins")
        for name, commit in pins.items() if isinstance(pins, dict) else ():
            model, _, branch = name.partition("@")
            for revision in self._revisions.values():
                ref = revision.root / "refs" / branch
                is_pinned = revision.is_cache and (revision.model, revision.folder.name) == (model, commit)
                is_ours = real_path(ref) == ref and (ref in self._fetched or not ref.exists())
                if not (is_pinned and is_ours) or COMMIT.fullmatch(branch) or self._is_shared(revision):
                    continue
                if any(path in self._fetched for path in _files_under(revision.folder)):
                    self._fetched.write(ref, commit)


def _refs_to(revision: _RevisionFolder) -> list[Path]:
    refs = filter(os.path.isfile, _files_under(revision.root / "refs")) if revision.is_cache else ()
    return [ref for ref in refs if ref.read_text(errors="replace").strip() == revision.folder.name]


def _remove_download(folder: Path) -> None:
    shutil.rmtree(folder)
    with contextlib.suppress(OSError):
        folder.parent.rmdir()
