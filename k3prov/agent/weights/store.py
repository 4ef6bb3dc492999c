"""The host's record of verified models. It is not stored beside the weights, which may be read-only."""

from __future__ import annotations

import hashlib
import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import NamedTuple

from ..files import write_atomic
from .base import HostPaths, Json, read_json, short_hash, write_json
from .fetched import FetchedFiles
from .listing import File, is_shard


@dataclass(frozen=True)
class Entry:
    """One revision of a model that was verified in one place. The probe reads these."""

    model: str
    commit: str
    path: str | None  # k3prov_model_path
    root: str  # the plain folder, or the model's own in a cache
    folder: str  # what the engine loads
    mount: str
    shared: bool
    listed: bool  # the digests are the hub's
    files: int
    size: int
    content: str  # a hash of the shards' digests
    fingerprint: str  # of every file's size and mtime; empty while the entry is invalid
    notes: Sequence[str] = ()  # remarks for the operator
    linked: Sequence[str] = ()  # the folders outside the root that its links lead to

    @property
    def key(self) -> str:
        return entry_key(self.model, self.commit, self.path)

    @staticmethod
    def content_of(checksums: dict[str, Checksum]) -> str:
        return short_hash(sorted((name, each.digest) for name, each in checksums.items() if is_shard(name)))


class Checksum(NamedTuple):
    """A file's digest, with the size and mtime that it had then."""

    size: int
    mtime_ns: int
    digest: str
    first: str  # its digest when it was first accepted, for a file that no listing has a digest for

    def is_current(self, state: os.stat_result) -> bool:
        return (self.size, self.mtime_ns) == (state.st_size, state.st_mtime_ns)


def entry_key(model: str, commit: str, path: str | None) -> str:
    return short_hash(model, commit, path)


def entries_of(index: Json) -> dict[str, Entry]:
    try:
        rows = [{field.name: row[field.name] for field in fields(Entry)} for row in index["entries"]]
    except (LookupError, TypeError):
        return {}
    return {entry.key: entry for entry in (Entry(**row) for row in rows)}


def fingerprint(states: Iterable[tuple[int, int]]) -> str:
    """A hash of sizes and mtimes. The probe gets the same from `stat` and `sha256sum`."""
    lines = ("{} {}.{:09}\n".format(size, *divmod(mtime_ns, 10**9)) for size, mtime_ns in states)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


class Store:
    def __init__(self, paths: HostPaths) -> None:
        self._index = Path(paths.state, "weights.json")
        self._folder = Path(paths.state, "weights")
        self._lock = threading.Lock()
        self.entries = entries_of(read_json(self._index))
        self.fetched = FetchedFiles(paths)
        saved = read_json(self._folder / "readings.json").get("files", {})
        self.checksums = {path: Checksum._make(row) for path, row in saved.items()}

    @property
    def contents(self) -> dict[str, str]:
        return {key: entry.content for key, entry in self.entries.items()}

    def checksum(self, path: Path) -> Checksum | None:
        return self.checksums.get(os.path.realpath(path))

    def save_checksums(self, checksums: dict[Path, Checksum]) -> None:
        with self._lock:
            self.checksums = self.checksums | {os.path.realpath(path): new for path, new in checksums.items()}
            write_json(self._folder / "readings.json", {"files": self.checksums})

    def detail(self, key: str) -> Json:
        """An entry's `listing`, and the `readings` (checksums) of its files by name."""
        return read_json(self._folder / f"{key}.json")

    def save_listing(self, key: str, listing: list[File]) -> None:
        """Saved before any file arrives, so that a resumed stage needs no hub to list them."""
        write_json(self._folder / f"{key}.json", {**self.detail(key), "listing": listing})

    def record(self, entry: Entry, checksums: dict[str, Checksum]) -> None:
        write_json(self._folder / f"{entry.key}.json", {**self.detail(entry.key), "readings": checksums})
        names = b"".join(os.fsencode(Path(entry.folder, name)) + b"\0" for name in checksums)
        write_atomic(self._folder / f"{entry.key}.paths", names)
        self._save(replace(entry, fingerprint=fingerprint(each[:2] for each in checksums.values())))

    def invalidate(self, key: str) -> None:
        if key in self.entries:
            self._save(replace(self.entries[key], fingerprint=""))

    def forget(self, keys: Sequence[str], files: Iterable[Path]) -> None:
        """Drops these entries, and the checksums of these real paths."""
        self.entries = {key: entry for key, entry in self.entries.items() if key not in keys}
        self._save_index()
        for key in keys:
            for suffix in ("json", "paths"):
                (self._folder / f"{key}.{suffix}").unlink(missing_ok=True)
        dropped = set(map(str, files))
        self.checksums = {path: each for path, each in self.checksums.items() if path not in dropped}
        self.save_checksums({})

    def is_intact(self, key: str) -> bool:
        entry = self.entries.get(key)
        if entry is None:
            return False
        try:
            names = (self._folder / f"{key}.paths").read_bytes().split(b"\0")[:-1]
            states = [os.stat(name) for name in names]
        except OSError:
            return False
        return entry.fingerprint == fingerprint((state.st_size, state.st_mtime_ns) for state in states)

    def _save(self, entry: Entry) -> None:
        self.entries[entry.key] = entry
        self._save_index()

    def _save_index(self) -> None:
        write_json(self._index, {"entries": [asdict(each) for each in self.entries.values()]})
