"""Takes from a peer the entries that this host lacks. It replaces and deletes nothing."""

from __future__ import annotations

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from ..peer.channel import Channel
from .layout import INCOMING, entry_of
from .sender import CHUNK_BYTES

RESERVED_BYTES = 2**30  # the launch needs room too
_SYNC_THREADS = 8  # most files are small, and a disk syncs several in the time of one


class CacheReceiver:
    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._incoming = self._root / INCOMING
        self._buffer = memoryview(bytearray(CHUNK_BYTES))
        self.copied_bytes = 0

    def receive(self, channel: Channel) -> None:
        """Raises OSError. The entries that were complete by then stay."""
        arrivals: dict[Future[bool], int] = {}
        shutil.rmtree(self._incoming, ignore_errors=True)
        self._incoming.mkdir(parents=True)
        try:
            with ThreadPoolExecutor(_SYNC_THREADS) as pool:
                for entry, size in self._missing(channel):
                    if draft := self._receive_entry(channel, entry, size):
                        arrivals[pool.submit(self._publish, draft, entry)] = size
        except (LookupError, TypeError, ValueError, OverflowError):
            raise ConnectionError("it sent a damaged message") from None
        finally:
            self.copied_bytes += sum(n for one, n in arrivals.items() if not one.exception() and one.result())
            shutil.rmtree(self._incoming, ignore_errors=True)
        for arrival in arrivals:
            arrival.result()

    def _missing(self, channel: Channel) -> Iterator[tuple[str, int]]:
        channel.send({})
        offered = []
        while entries := channel.receive()["entries"]:
            offered += entries
        for entry, size in offered:
            if entry not in (entry_of(entry), entry_of(f"{entry}/file")):
                raise ConnectionError(f"it offered {entry[:200]!r}, which is no part of a compile cache")
            path = self._root / entry
            # Triton makes an entry's folder when it looks for it.
            is_free = not os.path.lexists(path) or (path.is_dir() and not os.listdir(path))
            if is_free and os.path.realpath(path) == str(path):
                yield entry, size

    def _receive_entry(self, channel: Channel, entry: str, size: int) -> Path | None:
        """The verified copy. None if the entry changed on the peer meanwhile."""
        if shutil.disk_usage(self._root).free < size + RESERVED_BYTES:
            raise OSError(errno.ENOSPC, f"less than 1 GiB would be free in {self._root}")
        folder = Path(tempfile.mkdtemp(dir=self._incoming))
        channel.send({"entry": entry})
        while "file" in (message := channel.receive()):
            if entry_of(message["file"]) != entry:
                raise ConnectionError(f"it sent {message['file'][:200]!r}, which is no part of {entry}")
            path = folder / os.path.relpath(message["file"], os.path.dirname(entry) or ".")
            size -= self._receive_file(channel, path, message, size)
        return folder / os.path.basename(entry) if message["intact"] and size == 0 else None

    def _receive_file(self, channel: Channel, path: Path, header: dict[str, Any], most: int) -> int:
        path.parent.mkdir(parents=True, exist_ok=True)
        digest, size = hashlib.sha256(), 0
        with path.open("xb") as file:
            while left := (message := channel.receive()).get("bytes"):
                size += left
                if left < 0 or size > most:
                    raise ConnectionError("it sent more than it had listed")
                while left:
                    chunk = self._buffer[: channel.read_into(self._buffer[:left])]
                    file.write(chunk)
                    digest.update(chunk)
                    left -= len(chunk)
        if message["sha256"] != digest.hexdigest():
            raise ConnectionError(f"{header['file']} arrived damaged")
        path.chmod(header["mode"] & 0o755)
        os.utime(path, ns=(header["mtime_ns"], header["mtime_ns"]))  # or ninja would build it again
        return size

    def _publish(self, draft: Path, entry: str) -> bool:
        """Gives the entry its name, once it is on the disk. False if this host has made its own meanwhile."""
        for path in (*(draft.rglob("*") if draft.is_dir() else ()), draft):
            self._give_to_owner(path)
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
        for parent in reversed(Path(entry).parents):
            if not (folder := self._root / parent).exists():
                folder.mkdir(exist_ok=True)
                self._give_to_owner(folder)
        try:
            # Unlike a rename of a file, each of these fails if there is anything to lose.
            (os.rename if draft.is_dir() else os.link)(draft, self._root / entry)
        except OSError as error:
            if error.errno not in (errno.EEXIST, errno.ENOTEMPTY, errno.ENOTDIR):
                raise
            return False
        return True

    def _give_to_owner(self, path: Path) -> None:
        """An engine that runs with `--user` owns the caches' folder, and must be able to write below it."""
        owner = self._root.stat()
        if owner.st_uid != os.geteuid():
            os.chown(path, owner.st_uid, owner.st_gid)
