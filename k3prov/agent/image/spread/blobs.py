"""An image's blobs on this host, which can be read while they arrive."""

from __future__ import annotations

import hashlib
import os
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Callable

from .spec import HEARTBEAT_S, SpreadSpec

_SPAN_BYTES = 2**22


class BlobError(Exception):
    """This host cannot get the blob."""

    def __init__(self, reason: str, registry_failures: int = 0) -> None:
        super().__init__(reason)
        self.registry_failures = registry_failures  # the hosts so far to which the registry did not send it


class DamagedBlobError(Exception):
    """The bytes do not have the digest."""


class BlobRestartedError(Exception):
    """What was read so far is damaged, and the blob is arriving anew."""


class Blob:
    """Its last byte can be read only once the digest is right. One thread writes it."""

    def __init__(self, digest: str, size: int, file: IO[bytes], received: int = 0) -> None:
        self.digest, self.size, self.file, self.received = digest, size, file, received
        self._hash = hashlib.sha256()
        self._restarts = 0
        self.error: BlobError | None = None
        self._changed = threading.Condition()

    @property
    def is_arriving(self) -> bool:
        return self.received < self.size and self.error is None

    def append(self, data: memoryview) -> None:
        end = self.received + len(data)
        self._hash.update(data)
        if end >= self.size and f"sha256:{self._hash.hexdigest()}" != self.digest:
            raise DamagedBlobError
        try:
            while data:
                data = data[os.pwrite(self.file.fileno(), data, end - len(data)) :]
        except OSError as error:
            raise BlobError(f"cannot store a layer: {error.strerror}") from None
        with self._changed:
            self.received = end
            self._changed.notify_all()

    def restart(self) -> None:
        with self._changed:
            self.received, self._hash, self._restarts = 0, hashlib.sha256(), self._restarts + 1
            self._changed.notify_all()

    def fail(self, error: BlobError) -> None:
        with self._changed:
            self.error = error
            self._changed.notify_all()

    def spans(self, offset: int) -> Iterator[tuple[int, int]]:
        """The offset and length of each part of `file` as it arrives. The length is 0 while none does."""
        restarts = self._restarts
        while offset < self.size:
            with self._changed:
                if self.received <= offset and self.error is None:
                    self._changed.wait(HEARTBEAT_S)
                if self.error:
                    raise BlobError(str(self.error), self.error.registry_failures)
                if self._restarts != restarts:
                    raise BlobRestartedError
                count = min(max(self.received - offset, 0), _SPAN_BYTES)
            yield offset, count
            offset += count

    def read(self) -> bytes:
        """Waits for the whole of a small blob."""
        for _ in self.spans(0):
            pass
        return os.pread(self.file.fileno(), self.size, 0)


class BlobStore:
    """A blob is fetched when it is first asked for, so a layer that every host has is never fetched."""

    def __init__(self, spec: SpreadSpec, download: Callable[[Blob], None]) -> None:
        self._spec, self._download = spec, download
        self._blobs: dict[str, Blob] = {}
        self._lock = threading.Lock()

    @property
    def blobs(self) -> list[Blob]:
        with self._lock:
            return list(self._blobs.values())

    @property
    def received(self) -> int:
        return sum(blob.received for blob in self.blobs)

    def get(self, digest: str) -> Blob:
        if digest not in self._spec.sizes:
            raise BlobError(f"{digest} is not part of the image")
        with self._lock:
            if digest not in self._blobs:
                try:
                    self._blobs[digest] = self._open(digest, self._spec.sizes[digest])
                except OSError as error:
                    raise BlobError(f"cannot store a layer: {error.strerror}") from None
            return self._blobs[digest]

    def _open(self, digest: str, size: int) -> Blob:
        # Of the three image stores, only containerd's keeps a layer as the registry sent it.
        kept = Path(self._spec.folder, "io.containerd.content.v1.content/blobs", *digest.split(":"))
        if kept.is_file() and kept.stat().st_size == size:
            return Blob(digest, size, kept.open("rb", buffering=0), received=size)
        if self._spec.serve_only:
            raise BlobError("its image store lacks a layer")
        # The file has no name, so nothing is left after a kill or a power cut.
        blob = Blob(digest, size, tempfile.TemporaryFile(buffering=0, dir=self._spec.folder))  # noqa: SIM115
        threading.Thread(target=self._download, args=(blob,), daemon=True).start()
        return blob
