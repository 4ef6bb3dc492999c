"""One revision of a model on this host: which files are verified, and which are missing."""

from __future__ import annotations

import json
import os
from pathlib import Path

from ..text import listed
from .base import HostPaths, StageError
from .integrity import digest_of, find_defect, is_complete
from .listing import File
from .location import files_in, linked_folders, locate
from .mounts import storage_of
from .progress import JobProgress
from .spec import Task
from .store import Checksum, Entry, Store
from .writer import ModelWriter


class LocalModel:
    def __init__(self, task: Task, paths: HostPaths, host: str, store: Store, progress: JobProgress) -> None:
        self.task, self._store, self._progress = task, store, progress
        self.writer = ModelWriter(task, locate(paths, task.model, task.path), host, store)
        self.location, self.folder = self.writer.location, self.writer.folder
        self.verified: dict[File, Checksum] = {}
        self._edited: dict[File, Checksum] = {}
        self._damaged: list[File] = []
        self._absent: list[File] = []
        self._was_verified = any(entry.root == str(self.location.root) for entry in store.entries.values())

    @property
    def wanted(self) -> list[File]:
        settled = {*self.verified, *self._edited, *self._absent}
        return [file for file in self.task.files if file not in settled]

    def bytes_to_hash(self, file: File) -> int:
        path = self._candidate(file)
        same_size = path and path.stat().st_size == file.size
        return file.size if path and same_size and not self._cached_checksum(path, file) else 0

    def check(self, file: File) -> None:
        path = self._candidate(file)
        if path is None:
            return
        may_be_edited = not (self.location.is_cache or file.is_shard)
        before, checksum = self._store.checksum(path), self._cached_checksum(path, file)
        worth_hashing = may_be_edited or path.stat().st_size == file.size
        if checksum is None and not self.task.serve_only and worth_hashing:
            digest, state = digest_of(path, file.digest, self._progress.read)
            first = before.first if before and not self.task.accept_changes else digest
            checksum = Checksum(state.st_size, state.st_mtime_ns, digest, first)
            self._store.save_checksums({path: checksum})
        if checksum and self._matches(file, path, checksum):
            if path != self.folder / file.name:
                self.writer.link(file, path, checksum)
            self.verified[file] = checksum
        elif checksum and may_be_edited and _is_edit(path, before, checksum):
            self._edited[file] = checksum
        else:
            self._damaged.append(file)

    @property
    def missing(self) -> list[File]:
        return [file for file in self.task.files if self._candidate(file) is None]

    def check_repairable(self) -> None:
        """After the checks, refuse to repair a folder that holds another model, is read-only or is full."""
        shards = [file for file in self.task.files if file.is_shard]
        unverified = [file for file in shards if file not in self.verified]
        is_plain = self.folder == self.location.root
        is_other_model = 2 * len(unverified) > len(shards) and (len(unverified) > 1 or not self._was_verified)
        if is_plain and is_other_model and find_defect(self.folder, files_in(self.folder)) is None:
            raise StageError(self._other_model_message())
        if not self.location.is_writable:
            missing = [file for file in self.wanted if file not in self._damaged]
            self._absent = [file for file in missing if not file.is_required]
            if self.wanted:
                raise StageError(
                    f"{self.describe(self.wanted)}, and {self.location.root} is read-only for this host. "
                    f"Repair it where it can be written, from {self.task.model} at {self.task.commit}."
                )
        self.writer.require_space(self.wanted)

    def describe(self, files: list[File]) -> str:
        damaged = listed([file.name for file in files if file in self._damaged], 3)
        missing = listed([file.name for file in files if file not in self._damaged], 3)
        parts = [f"{kind}: {names}" for kind, names in (("damaged", damaged), ("missing", missing)) if names]
        return f"{self.folder} is incomplete ({'; '.join(parts)})"

    def accept(self, file: File, arrived: Path, digest: str, source: str | None) -> None:
        """Moves a file into place that has arrived and is verified."""
        checksum = self.writer.put(file, arrived, digest)
        self._progress.received(file.size, source)
        self.verified[file] = checksum

    def record(self) -> None:
        task = self.task
        self.writer.clean_up()
        checksums = {file.name: value for file, value in sorted((self.verified | self._edited).items())}
        entry = Entry(
            *(task.model, task.commit, task.path, str(self.location.root), str(self.folder)),
            mount=storage_of(self.location.root)[0],
            shared=task.shared,
            listed=task.no_listing is None,
            files=len(checksums),
            size=sum(checksum.size for checksum in checksums.values()),
            content=Entry.content_of(checksums),
            fingerprint="",
            notes=self._notes(),
            linked=linked_folders(self.location.root, [self.folder / name for name in checksums]),
        )
        self._store.record(entry, checksums)

    def _notes(self) -> list[str]:
        notes = []
        if self.task.no_listing:
            has_digests = all(file.digest for file in self.task.files if file.is_shard)
            recorded = "the digest that Hugging Face's client recorded"
            reference = recorded if has_digests else "its digest when first read"
            notes.append(
                f"Not verified against the hub: {self.task.no_listing}. "
                f"Each shard is there, is as long as its header says, and matches {reference}."
            )
        backups = self.location.work_folder / "replaced"
        for what, names in (
            ("Kept as edited, and so not verified", [file.name for file in self._edited]),
            ("Absent from a read-only folder", [file.name for file in self._absent]),
            (f"Replaced, with the old content kept in {backups}", self.writer.replaced),
        ):
            notes += [f"{what}: {listed(sorted(names), 3)}."] if names else []
        return notes

    def _candidate(self, file: File) -> Path | None:
        """The file itself, or the same content from another revision."""
        if (self.folder / file.name).is_file():
            return self.folder / file.name
        if file.digest is None or self.task.serve_only or not self.location.is_writable:
            return None
        if self.location.is_cache:
            paths = [self.location.root / "blobs" / file.digest]
        else:
            root = os.path.realpath(self.location.root) + "/"
            same = (path for path, saved in self._store.checksums.items() if saved.digest == file.digest)
            inside = (Path(path) for path in same if path.startswith(root))
            paths = [path for path in inside if self._cached_checksum(path, file)]
        return next((path for path in paths if path.is_file()), None)

    def _cached_checksum(self, path: Path, file: File) -> Checksum | None:
        checksum = self._store.checksum(path)
        if checksum is None or self.task.verify or not path.is_file() or not checksum.is_current(path.stat()):
            return None
        if self.task.accept_changes and file.digest is None and checksum.first != checksum.digest:
            return None
        return checksum if len(checksum.digest) == len(file.digest or checksum.digest) else None

    def _matches(self, file: File, path: Path, checksum: Checksum) -> bool:
        if file.digest or checksum.size != file.size:
            return checksum.digest == file.digest
        return not file.is_shard or (checksum.digest == checksum.first and is_complete(path, file.size))

    def _other_model_message(self) -> str:
        if self.task.no_listing:
            return (
                f"the shards in {self.folder} are not those that were first read, here or on another host. "
                "If you replaced them on every host, pass --upgrade. If they are damaged, move them away."
            )
        return (
            f"the shards in {self.folder} are not those of {self.task.model} at {self.task.commit[:12]}, and "
            "were left alone. For another revision set k3prov_revision, and for weights of your own set "
            "k3prov_stage_weights to false. If they are damaged, move them away."
        )


def _is_edit(path: Path, before: Checksum | None, now: Checksum) -> bool:
    """Operators do change a config or a chat template. Damage keeps the mtime, or breaks the JSON."""
    if now.size == 0 or (before and before[:2] == now[:2] and before.digest != now.digest):
        return False
    try:
        return path.suffix != ".json" or json.loads(path.read_bytes()) is not None
    except ValueError:
        return False
