"""The files that are arriving for one model, from their first byte until they have their name."""

from __future__ import annotations

import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Callable

from .listing import File
from .local_model import LocalModel
from .partial import PartialFile
from .peer_server import PeerServer
from .progress import JobProgress

TRIES = 3  # for one file from one source


class Inbox:
    def __init__(
        self,
        local: LocalModel,
        server: PeerServer,
        progress: JobProgress,
        streams: int,
        wake: threading.Event,
    ) -> None:
        self.local, self.server, self.progress, self._wake = local, server, progress, wake
        self.received = 0
        self._lock = threading.Lock()
        self._partials: dict[File, PartialFile] = {}
        # A stream goes on to its next file while the disk takes the last.
        self._pool = ThreadPoolExecutor(streams)
        self._stored: dict[File, Future[None]] = {}

    def missing(self) -> list[File]:
        return [file for file in self.local.wanted if file not in self._stored]

    def is_storing(self) -> bool:
        """Raises the error of a file that could not be stored."""
        futures = list(self._stored.values())
        done = [future for future in futures if future.done()]
        for future in done:
            future.result()
        return len(done) < len(futures)

    def count(self, size: int) -> None:
        with self._lock:
            self.received += size

    def open(self, file: File, on_read: Callable[[], None] = lambda: None) -> PartialFile:
        """With all that has arrived of it before, also in an earlier job."""
        if file not in self._partials:
            key = self.local.task.key_of(file)
            partial = PartialFile(self.local.writer.incoming / key, file, self.local.location.root)
            self._partials[file] = partial
            self.server.relay(key, partial)
            partial.resume(on_read)
        return self._partials[file]

    def finish(self, file: File, digest: str, source: str | None) -> bool:
        """Stores the file if it has this digest, and else discards it."""
        partial = self._partials[file]
        if partial.length != file.size or not partial.verify(digest):
            self.discard(file)
            return False
        self.store(file, partial.path, digest, source)
        return True

    def store(self, file: File, verified: Path, digest: str, source: str | None) -> None:
        self._stored[file] = self._pool.submit(self._store, file, verified, digest, source)
        self._stored[file].add_done_callback(lambda _: self._wake.set())

    def discard(self, file: File) -> None:
        key = self.local.task.key_of(file)
        self.server.relay(key, None)
        if partial := self._partials.pop(file, None):
            partial.discard()
            partial.close()
        else:
            (self.local.writer.incoming / key).unlink(missing_ok=True)

    def _store(self, file: File, verified: Path, digest: str, source: str | None) -> None:
        self.local.accept(file, verified, digest, source)
        self.server.offer(self.local.task.key_of(file), self.local.folder / file.name, file.size, digest)
        if partial := self._partials.pop(file, None):
            partial.close()
