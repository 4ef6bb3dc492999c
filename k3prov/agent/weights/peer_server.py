"""Serves this host's status and files to the peers of one run, also files that are still arriving.

A connection carries one request:

- `watch`: the status, whenever it changes.
- `file` and `offset`: messages with `bytes`, each followed by that many, and last one with `digest`. That is
  null if this host's own copy turned out to be damaged. A message with `error` ends it early.
- `move_behind`: a level. The peer finds this host slow.
- `results`: each host's last progress. All have finished, so the job may end.

An empty message says that there is nothing new yet.
"""

from __future__ import annotations

import os
import threading
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, BinaryIO, Callable, NamedTuple

from ..peer.channel import Channel, PeerAccess
from ..peer.listener import ListenError, PeerListener
from .base import Json, StageError, error_message
from .partial import PartialFile
from .peers import HEARTBEAT_S, PeerStatus

_STATUS_PAUSE_S = 0.05  # changes within it are sent together


class _VerifiedFile(NamedTuple):
    path: Path
    length: int
    digest: str


class PeerServer:
    def __init__(self, access: PeerAccess, on_results: Callable[[], None]) -> None:
        self.status = PeerStatus(checking=True)
        self.results: dict[str, Json] | None = None
        self._on_results = on_results
        self._listener = PeerListener(access, self._serve) if len(access.addresses) > 1 else None
        self._changed = threading.Condition()
        self._files: dict[str, _VerifiedFile | PartialFile] = {}

    def start(self) -> None:
        try:
            if self._listener:
                self._listener.start()
        except ListenError as error:
            raise StageError(f"{error}. Set k3prov_stage_port to a free port.") from None

    def publish(self, **changes: Any) -> None:
        with self._changed:
            self.status = replace(self.status, **changes)
            self._changed.notify_all()

    def offer(self, key: str, path: Path, size: int, digest: str) -> None:
        with self._changed:
            self._files[key] = _VerifiedFile(path, size, digest)
            wants = [other for other in self.status.wants if other != key]
            self.publish(have=[*self.status.have, key], wants=wants)

    def relay(self, key: str, partial: PartialFile | None) -> None:
        """Offers a file that is arriving, or with None withdraws it. Only then may it be closed."""
        with self._changed:
            if partial:
                self._files[key] = partial
            elif isinstance(self._files.get(key), PartialFile):
                del self._files[key]
            self._changed.notify_all()

    def _move_behind(self, level: int) -> None:
        """A host that downloads stays, or the next would download the same files."""
        with self._changed:
            if not self.status.downloading:
                self.publish(level=max(level, self.status.level + 1))

    def _serve(self, channel: Channel) -> None:
        request = channel.receive()
        if "watch" in request:
            self._send_status(channel)
        elif "move_behind" in request:
            self._move_behind(request["move_behind"])
        elif "results" in request:
            self.results = request["results"]
            self._on_results()
        else:
            self._send_file(channel, request["file"], request["offset"])

    def _send_status(self, channel: Channel) -> None:
        sent = None
        while True:
            with self._changed:
                is_new = self._changed.wait_for(lambda: self.status is not sent, HEARTBEAT_S)  # noqa: B023
                sent = self.status
            channel.send(asdict(sent) if is_new else {})
            time.sleep(_STATUS_PAUSE_S)

    def _send_file(self, channel: Channel, key: str, offset: int) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(
                    lambda: key in self._files or key not in self.status.wants, HEARTBEAT_S
                )
                source, is_wanted = self._files.get(key), key in self.status.wants
                descriptor = os.dup(source.descriptor) if isinstance(source, PartialFile) else None
            if source is not None:
                break
            channel.send({} if is_wanted else {"error": "it does not have the file"})
            if not is_wanted:
                return
        try:
            with open(source.path if descriptor is None else descriptor, "rb", buffering=0) as content:
                channel.send(self._stream(channel, key, source, content, offset))
        except (FileNotFoundError, PermissionError) as error:
            channel.send({"error": error_message(error).rstrip(".")})

    def _stream(
        self, channel: Channel, key: str, source: _VerifiedFile | PartialFile, content: BinaryIO, offset: int
    ) -> Json:
        """Sends the bytes, and returns the last message."""
        while not (isinstance(source, PartialFile) and source.is_discarded):
            digest, count = source.digest, source.length - offset  # in this order, since it may still grow
            if count > 0:
                channel.send({"bytes": count})
                if channel.socket.sendfile(content, offset, count) < count:
                    raise ConnectionAbortedError("the file has shrunk")
                offset += count
            elif digest:
                return {"digest": digest}
            elif key not in self.status.wants:
                return {"error": "its own copy failed"}
            elif isinstance(source, PartialFile):
                source.wait_beyond(offset, HEARTBEAT_S)
                if source.length <= offset:
                    channel.send({})
        return {"digest": None}
