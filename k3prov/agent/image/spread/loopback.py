"""A read-only registry on loopback, from which this host's runtime pulls the blobs while they arrive."""

from __future__ import annotations

import base64
import hmac
import json
import os
import re
import socketserver
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from .blobs import BlobError, BlobRestartedError, BlobStore
from .spec import INCOMING_REPOSITORY, LOOPBACK_ADDRESS, SpreadSpec

_OCI_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
_TLS_HANDSHAKE = b"\x16"


class _LoopbackServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 128

    def __init__(self, spec: SpreadSpec, store: BlobStore) -> None:
        super().__init__((LOOPBACK_ADDRESS, spec.access.port), _LoopbackHandler)
        self.spec, self.store = spec, store
        # The image may be private, and the host may have other users.
        self.login = base64.b64encode(f"k3stage:{os.urandom(16).hex()}".encode()).decode()


class _LoopbackHandler(BaseHTTPRequestHandler):
    server: _LoopbackServer
    rfile: Any

    def handle(self) -> None:
        # A connection that closes early is how the runtime learns that a blob has failed.
        with suppress(OSError, BlobError, BlobRestartedError):
            if self.rfile.peek(1).startswith(_TLS_HANDSHAKE):  # each runtime tries that first
                self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n")
            else:
                super().handle()

    def log_message(self, *_: Any) -> None:
        pass

    def do_GET(self) -> None:
        spec, login = self.server.spec, self.headers.get("Authorization", "")
        kind, _, version = self.path.removeprefix(f"/v2/{INCOMING_REPOSITORY}/").partition("/")
        if not hmac.compare_digest(login.encode(), f"Basic {self.server.login}".encode()):
            self._answer(401, {"WWW-Authenticate": 'Basic realm="k3prov"'})
        elif self.path == "/v2/":
            self._answer(200)
        elif kind == "manifests" and (version == spec.manifest or not version.startswith("sha256")):
            self._send_manifest()
        elif kind == "blobs" and version in spec.sizes:
            self._send_blob(version)
        else:
            self._answer(404)

    do_HEAD = do_GET

    def _answer(self, status: int, headers: dict[str, str] | None = None, length: int = 0) -> None:
        self.send_response(status)
        usual = {"Docker-Distribution-Api-Version": "registry/2.0", "Content-Length": str(length)}
        for name, value in {**usual, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_manifest(self) -> None:
        digest = self.server.spec.manifest
        body = self.server.store.get(digest).read()
        kind = json.loads(body).get("mediaType", _OCI_MANIFEST)
        self._answer(200, {"Content-Type": kind, "Docker-Content-Digest": digest}, len(body))
        if self.command == "GET":
            self.wfile.write(body)

    def _send_blob(self, digest: str) -> None:
        size = self.server.spec.sizes[digest]
        resumed = re.fullmatch(r"bytes=([0-9]+)-", self.headers.get("Range", ""))
        offset = int(resumed[1]) if resumed and int(resumed[1]) < size else 0
        part = {"Content-Range": f"bytes {offset}-{size - 1}/{size}"} if offset else {}
        self._answer(206 if offset else 200, {"Docker-Content-Digest": digest, **part}, size - offset)
        if self.command == "GET":
            blob = self.server.store.get(digest)
            for start, count in blob.spans(offset):
                if count:
                    self.connection.sendfile(blob.file, start, count)


@contextmanager
def loopback_registry(spec: SpreadSpec, store: BlobStore) -> Iterator[str]:
    """Yields the registry's login. Raises OSError if the port is taken."""
    with _LoopbackServer(spec, store) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.login
        finally:
            server.shutdown()
