"""Serves this host's compile caches to its peers. It changes nothing."""

from __future__ import annotations

import hashlib
import os
import threading
import time
from pathlib import Path

from ..peer.channel import Channel
from .layout import Files, list_entries

CHUNK_BYTES = 2**20
QUIET_S = 5.0  # an entry that changed more recently may not be finished
_ENTRIES_PER_MESSAGE = 1000


class CacheSender:
    def __init__(self, root: Path, quiet_s: float = QUIET_S) -> None:
        self._root, self._quiet_s = root.resolve(), quiet_s
        self._entries: dict[str, Files] | None = None  # listed once, for all peers
        self._listing = threading.Lock()

    def serve(self, channel: Channel) -> None:
        """Lists the entries, and sends each that the peer then names, until it closes the connection."""
        channel.receive()  # the connector's trial connections send nothing
        with self._listing:
            entries = self._entries = self._entries or self._quiet_entries()
        sizes = [(entry, sum(each.st_size for each in files.values())) for entry, files in entries.items()]
        for start in range(0, len(sizes), _ENTRIES_PER_MESSAGE):
            channel.send({"entries": sizes[start : start + _ENTRIES_PER_MESSAGE]})
        channel.send({"entries": []})
        while (entry := str(channel.receive().get("entry"))) in entries:
            files = entries[entry]
            is_sent = all(self._send_file(channel, name, status) for name, status in files.items())
            channel.send({"intact": is_sent and _is_same(files, list_entries(self._root, entry).get(entry))})

    def _quiet_entries(self) -> dict[str, Files]:
        """If any has just changed, as after a launch, this waits to see whether it changes again."""
        entries = list_entries(self._root)
        newest = max((each.st_mtime for files in entries.values() for each in files.values()), default=0)
        if (wait := min(newest + self._quiet_s - time.time(), self._quiet_s)) <= 0:
            return entries
        time.sleep(wait)
        later = list_entries(self._root)
        return {entry: files for entry, files in entries.items() if _is_same(files, later.get(entry))}

    def _send_file(self, channel: Channel, name: str, status: os.stat_result) -> bool:
        """False if it is no longer the file that was listed."""
        try:
            descriptor = os.open(self._root / name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        except OSError:
            return False
        with open(descriptor, "rb") as file:
            if _version(os.fstat(descriptor)) != _version(status):
                return False
            channel.send({"file": name, "mode": status.st_mode, "mtime_ns": status.st_mtime_ns})
            digest, left = hashlib.sha256(), status.st_size
            while chunk := file.read(min(left, CHUNK_BYTES)):
                channel.send({"bytes": len(chunk)})
                channel.socket.sendall(chunk)
                digest.update(chunk)
                left -= len(chunk)
        channel.send({"sha256": digest.hexdigest()})
        return True


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _is_same(files: Files, later: Files | None) -> bool:
    if later is None or later.keys() != files.keys():
        return False
    return all(_version(later[name]) == _version(status) for name, status in files.items())
