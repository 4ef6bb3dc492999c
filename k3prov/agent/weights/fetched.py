"""The record of the files that staging itself wrote. `prune` deletes no others."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ..files import write_atomic
from .base import HostPaths, read_json, write_json


class StagedFolder(NamedTuple):
    """A revision that staging began to fill, whether or not it finished."""

    model: str
    commit: str
    root: str
    folder: str


def _real(path: Path) -> str:
    """Links above the file are resolved, so a link that later leads elsewhere leads to no recorded file."""
    return os.path.join(os.path.realpath(path.parent), path.name)


def _size_and_mtime(path: Path) -> list[int]:
    state = os.lstat(path)
    return [state.st_size, state.st_mtime_ns]


class FetchedFiles:
    """A record that is missing or damaged is empty, and every file then counts as the user's."""

    def __init__(self, paths: HostPaths) -> None:
        self._path = Path(paths.state, "weights", "fetched.json")
        self._lock = threading.Lock()
        saved = read_json(self._path)
        try:
            self.folders = [StagedFolder(*map(str, row)) for row in saved["folders"]]
            self._files = dict(saved["files"])
        except (LookupError, TypeError, ValueError):
            self.folders, self._files = [], {}

    def __contains__(self, path: Path) -> bool:
        """Whether staging wrote this file or link, and nobody has changed it since."""
        try:
            return bool(self._files.get(_real(path)) == _size_and_mtime(path))
        except OSError:
            return False

    def add_folder(self, folder: StagedFolder) -> None:
        with self._lock:
            if folder not in self.folders:
                self.folders.append(folder)
                self._save()

    def add(self, target: Path, source: Path) -> None:
        """Call it before `source` is renamed to `target`. What replaces a file of the user's is theirs."""
        if target in self or not os.path.lexists(target):
            with self._lock:
                self._files[_real(target)] = _size_and_mtime(source)
                self._save()

    def forget(self, folder: Path, files: Iterable[Path]) -> None:
        """`folder` is a real path."""
        with self._lock:
            self.folders = [each for each in self.folders if os.path.realpath(each.folder) != str(folder)]
            for path in files:
                self._files.pop(_real(path), None)
            self._save()

    def write(self, path: Path, text: str) -> None:
        """Writes a small file, and records it."""
        write_atomic(path, text)
        with self._lock:
            self._files[_real(path)] = _size_and_mtime(path)
            self._save()

    def _save(self) -> None:
        write_json(self._path, {"folders": self.folders, "files": self._files})
