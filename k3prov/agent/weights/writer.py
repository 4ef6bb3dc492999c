"""Writes to a model's folder. Files are renamed into place, and none is overwritten or lost."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from pathlib import Path

from ..text import size_text
from .base import StageError, nearest_existing, short_hash
from .fetched import StagedFolder
from .listing import COMMIT, UNLISTED, File
from .location import ModelLocation
from .progress import bytes_under
from .spec import Task
from .store import Checksum, Store

_SPARE_BYTES = 2**30  # or 1% of the download, if that is less


def _folder_for(task: Task, location: ModelLocation, store: Store) -> Path:
    """A new revision goes beside the one in a plain folder, which an engine or a rollback may yet load."""
    beside = location.work_folder / task.commit
    if location.is_cache or task.commit == UNLISTED:
        return location.folder(task.commit)
    if beside.is_dir():
        return beside
    digests = {file.name: file.digest for file in task.files}
    for key, other in store.entries.items():
        in_root = other.folder == str(location.root) and other.commit not in (task.commit, UNLISTED)
        if in_root and not store.is_intact(task.key) and store.is_intact(key):
            checksums = store.detail(key).get("readings", {})
            if any(digests.get(name) != Checksum._make(row).digest for name, row in checksums.items()):
                return beside
    return location.root


class ModelWriter:
    def __init__(self, task: Task, location: ModelLocation, host: str, store: Store) -> None:
        self._task, self.location, self._store = task, location, store
        self.folder = _folder_for(task, location, store)
        self.incoming = location.work_folder / f"incoming-{short_hash(host)}"
        self.replaced: list[str] = []

    def require_space(self, files: list[File]) -> None:
        need = sum(file.size for file in files) - bytes_under(self.incoming, allocated=True)
        free = shutil.disk_usage(nearest_existing(Path(os.path.realpath(self.location.root)))).free
        need += min(_SPARE_BYTES, need // 100)
        if need > free and self.location.is_writable:
            raise StageError(
                f"{self._task.model} needs {size_text(need)} more under {self.location.root}, and "
                f"{size_text(free)} are free. Free some space, or set k3prov_model_path to a larger volume."
            )

    def begin(self) -> None:
        """Before the first file arrives, so that `prune` finds a download that was given up."""
        task = self._task
        self._store.fetched.add_folder(
            StagedFolder(task.model, task.commit, str(self.location.root), str(self.folder))
        )

    def put(self, file: File, arrived: Path, digest: str) -> Checksum:
        with open(arrived, "rb") as content:
            os.fsync(content.fileno())
            state = os.fstat(content.fileno())  # NFS sets the mtime when the last bytes reach the server
        checksum = Checksum(state.st_size, state.st_mtime_ns, digest, digest)
        arrived.chmod(0o644)
        blob = self.location.root / "blobs" / checksum.digest
        target = blob if self.location.is_cache else self.folder / file.name
        self._store.fetched.add(target, arrived)
        if not self.location.is_cache:
            self._move_aside(file)
        target.parent.mkdir(parents=True, exist_ok=True)
        arrived.replace(target)
        self._store.save_checksums({target: checksum})
        if self.location.is_cache:
            self.link(file, target, checksum)
        return checksum

    def link(self, file: File, content: Path, checksum: Checksum) -> None:
        target = self.folder / file.name
        self.incoming.mkdir(parents=True, exist_ok=True)
        temporary = self.incoming / f"{self._task.key_of(file)}.link"
        temporary.unlink(missing_ok=True)
        if self.location.is_cache:
            temporary.symlink_to(os.path.relpath(content, target.parent))
        else:
            os.link(content, temporary)
        self._store.fetched.add(target, temporary)
        self._move_aside(file)
        temporary.replace(target)
        if not self.location.is_cache:
            self._store.save_checksums({target: checksum})

    def clean_up(self) -> None:
        task, ref = self._task, self.location.root / "refs" / self._task.revision
        shutil.rmtree(self.incoming, ignore_errors=True)
        with contextlib.suppress(OSError):
            self.location.work_folder.rmdir()
        named = self.location.is_cache and not COMMIT.fullmatch(task.revision) and task.commit != UNLISTED
        if named and ".." not in ref.parts and self.location.is_writable and not ref.exists():
            self._store.fetched.write(ref, task.commit)  # by which the client finds a model offline

    def _move_aside(self, file: File) -> None:
        """Make room for the file. What is there may be the user's only copy."""
        target = self.folder / file.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.is_file() and not target.is_symlink():
            backup = self.location.work_folder / "replaced" / f"{file.name}.{time.time_ns()}"
            backup.parent.mkdir(parents=True, exist_ok=True)
            target.rename(backup)
            self.replaced.append(file.name)
