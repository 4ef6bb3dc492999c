"""Fetches one blob, and continues from the same byte at another source if need be."""

from __future__ import annotations

import time
from http.client import HTTPException
from typing import Callable

from ..fetch import BUSY, PAUSES_S
from ..registry import RegistryClient
from .blobs import Blob, BlobError, BlobRestartedError, DamagedBlobError
from .sources import REGISTRY, Sources, reason_of
from .spec import SpreadSpec

# A read from the registry returns only once it is full, so it is the smaller.
_BUFFER_BYTES, _REGISTRY_READ_BYTES = 2**20, 2**17
# One host may lack a login or a route. After two, the others do not each wait for the same error.
_MAX_REGISTRY_FAILURES = 2


class BlobDownload:
    def __init__(
        self, blob: Blob, spec: SpreadSpec, sources: Sources, registry: Callable[[], RegistryClient]
    ) -> None:
        self._blob, self._sources, self._registry = blob, sources, registry
        self._kind = "manifests" if blob.digest == spec.manifest else "blobs"
        self._senders: set[str] = set()
        self._pauses = list(PAUSES_S)
        self._registry_failures = 0
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))

    def run(self) -> None:
        try:
            while self._blob.is_arriving:
                self._attempt(self._sources.current)
        except BlobError as error:
            self._blob.fail(error)

    def _attempt(self, source: str) -> None:
        try:
            if source == REGISTRY:
                self._from_registry()
            else:
                self._from_peer(source)
            return
        except OSError as error:
            self._sources.drop(source, reason_of(error))
            return
        except DamagedBlobError:
            if self._senders == {REGISTRY}:
                raise BlobError("the registry sent a damaged layer", self._registry_failures + 1) from None
            for sender in self._senders:
                self._sources.drop(sender, "it sent a damaged layer")
        except BlobRestartedError:
            pass  # the damage is further up, and the host that found it has chosen another source
        self._senders.clear()
        self._blob.restart()

    def _append(self, source: str, count: int) -> None:
        self._senders.add(source)
        self._sources.used.add(source)
        self._blob.append(self._buffer[:count])

    def _wants(self, source: str) -> bool:
        return self._blob.is_arriving and self._sources.current == source

    def _from_peer(self, name: str) -> None:
        with self._sources.connect(name) as channel:
            channel.send({"operation": "blob", "digest": self._blob.digest, "offset": self._blob.received})
            left = 0
            while self._wants(name):
                if left:
                    count = channel.read_into(self._buffer[:left])
                    self._append(name, count)
                    left -= count
                    continue
                message = channel.receive()
                if "restarted" in message:
                    raise BlobRestartedError
                if "error" in message:
                    self._registry_failures = max(self._registry_failures, message["registry_failures"])
                    if self._registry_failures >= _MAX_REGISTRY_FAILURES:
                        raise BlobError(message["error"], self._registry_failures)
                    raise ConnectionError(message["error"])
                left = message["bytes"]

    def _from_registry(self) -> None:
        offset = self._blob.received
        try:
            with self._registry().open(self._kind, self._blob.digest, offset) as body:
                while self._wants(REGISTRY):
                    if not (count := body.readinto(self._buffer[:_REGISTRY_READ_BYTES])):
                        raise ConnectionError("it closed the connection")
                    self._append(REGISTRY, count)
        except (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError) as error:
            # A download that advances is never given up.
            if self._blob.received > offset:
                self._pauses = list(PAUSES_S)
            if not (self._pauses and (REGISTRY in self._senders or BUSY.search(str(error)))):
                reason = f"the registry did not send a layer: {error}"
                raise BlobError(reason, self._registry_failures + 1) from None
            time.sleep(self._pauses.pop(0))
