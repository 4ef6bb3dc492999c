"""A file that is arriving. It is hashed as it is written, and peers read it meanwhile."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Callable

from .base import StageError, error_message
from .integrity import CHUNK_BYTES, digest_of, new_hasher
from .listing import File

_FLUSH_BYTES = 2**25
_SYNC_FILE_RANGE_WRITE = 2
_LIBC = ctypes.CDLL(None)


def _start_writeback(descriptor: int, offset: int, count: int) -> None:
    """The disk would otherwise idle until a tenth of the memory is dirty. fsync reports any error."""
    _LIBC.sync_file_range(descriptor, ctypes.c_int64(offset), ctypes.c_int64(count), _SYNC_FILE_RANGE_WRITE)


class PartialFile:
    """One thread writes at a time. The hash carries over when another source takes up the file."""

    def __init__(self, path: Path, file: File, root: Path) -> None:
        self.path, self.file, self._root = path, file, root
        self.length = self._flushed = 0
        self.digest: str | None = None  # once it is verified
        self.is_discarded = False
        self._hasher = new_hasher(file.size, file.digest)
        self._changed = threading.Condition()
        with self._disk_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o644)

    def resume(self, on_read: Callable[[], None]) -> None:
        """Hashes what an earlier job left."""
        with self._disk_errors():
            if os.fstat(self.descriptor).st_size > self.file.size:
                os.ftruncate(self.descriptor, 0)
            chunk = memoryview(bytearray(CHUNK_BYTES))
            while count := os.preadv(self.descriptor, [chunk], self.length):
                self._advance(chunk[:count])
                on_read()

    def append(self, chunk: memoryview) -> None:
        if self.length + len(chunk) > self.file.size:
            raise ConnectionError("it sent more than the listed size")
        written = 0
        with self._disk_errors():
            while written < len(chunk):
                written += os.pwrite(self.descriptor, chunk[written:], self.length + written)
        self._advance(chunk)
        if self.length - self._flushed >= _FLUSH_BYTES:
            _start_writeback(self.descriptor, self._flushed, self.length - self._flushed)
            self._flushed = self.length

    def verify(self, expected: str) -> bool:
        actual = self._hasher.hexdigest()
        if len(actual) != len(expected):  # a file without a listing, which its source hashed as Git does
            with self._disk_errors():
                actual, _ = digest_of(self.path, expected, lambda _: None)
        with self._changed:
            self.digest = actual if actual == expected else None
            self._changed.notify_all()
        return actual == expected

    def discard(self) -> None:
        with self._changed:
            self.is_discarded = True
            self._changed.notify_all()
        with self._disk_errors():
            self.path.unlink(missing_ok=True)

    def wait_beyond(self, offset: int, seconds: float) -> None:
        """Returns when there is more to send than `offset` bytes, be it only the result of the hash."""
        with self._changed:
            self._changed.wait_for(lambda: self.length > offset or self.digest or self.is_discarded, seconds)

    def close(self) -> None:
        os.close(self.descriptor)

    def _advance(self, chunk: memoryview) -> None:
        self._hasher.update(chunk)
        with self._changed:
            self.length += len(chunk)
            self._changed.notify_all()

    @contextmanager
    def _disk_errors(self) -> Iterator[None]:
        """Callers take an OSError for the source's failure."""
        try:
            yield
        except OSError as error:
            error.filename = str(self._root / self.file.name.rpartition("/")[2])
            raise StageError(error_message(error)) from None
