"""Serves the later hosts of the chain, for as long as one of them is working."""

from __future__ import annotations

import threading
import time
from contextlib import suppress

from ...peer.channel import Channel
from ...peer.connector import PeerConnector
from ...peer.listener import PeerListener
from .archive import send_archive
from .blobs import BlobError, BlobRestartedError, BlobStore
from .spec import HEARTBEAT_S, SILENCE_S, SpreadSpec

# How long the controller may take to start the next host's job.
START_GRACE_S = 60


class ChainServer:
    """A job ends once it is done and the next host's job has ended, so the chain closes from its end."""

    def __init__(self, spec: SpreadSpec, store: BlobStore, runtime: str) -> None:
        self._spec, self._store, self._runtime = spec, store, runtime
        self._listener = PeerListener(spec.access, self._serve)
        self._watcher = threading.Thread(target=self._wait_for_later_hosts, daemon=True)
        self._ended = threading.Event()
        self._waiters: list[threading.Thread] = []

    def start(self) -> None:
        """Raises ListenError."""
        self._listener.start()
        self._watcher.start()

    def finish(self) -> None:
        if self._watcher.is_alive():
            self._watcher.join()
        self._ended.set()
        for waiter in self._waiters:
            waiter.join(SILENCE_S)
        self._listener.stop()

    def _wait_for_later_hosts(self) -> None:
        connector, deadline = PeerConnector(self._spec.access), time.monotonic() + START_GRACE_S
        later = self._spec.later
        while later:
            # Any of them may be the nearest that lives, and it may not have started yet.
            for name in list(later):
                with suppress(OSError), connector.connect(name) as channel:
                    later.remove(name)
                    channel.socket.settimeout(SILENCE_S)
                    channel.send({"operation": "wait"})
                    while "ended" not in channel.receive():
                        pass
                    # A nearer one may have started meanwhile.
                    later = [other for other in later if self._is_before(other, name)]
                    deadline = 0
                    break
            else:
                if time.monotonic() > deadline:
                    return
                time.sleep(0.2)

    def _is_before(self, host: str, other: str) -> bool:
        return self._spec.chain.index(host) < self._spec.chain.index(other)

    def _serve(self, channel: Channel) -> None:
        request = channel.receive()
        if request["operation"] == "blob":
            self._send_blob(channel, request["digest"], request["offset"])
        elif request["operation"] == "progress":
            channel.send({"received": self._store.received})
        elif request["operation"] == "archive" and self._spec.saved_id:
            send_archive(channel, self._runtime, self._spec.saved_id)
        elif request["operation"] == "wait":
            self._waiters.append(threading.current_thread())
            while not self._ended.wait(HEARTBEAT_S):
                channel.send({})
            channel.send({"ended": True})

    def _send_blob(self, channel: Channel, digest: str, offset: int) -> None:
        try:
            blob = self._store.get(digest)
            for start, count in blob.spans(offset):
                channel.send({"bytes": count})
                if count:
                    channel.socket.sendfile(blob.file, start, count)
        except BlobRestartedError:
            channel.send({"restarted": True})
        except BlobError as error:
            channel.send({"error": str(error), "registry_failures": error.registry_failures})
