"""Resolves a tag or digest at an image registry, and reads blobs from it.

Neither engine can resolve one without a pull: Docker's client ignores the daemon's settings, and Podman reads
only lists.
"""

from __future__ import annotations

import glob
import hashlib
import json
import re
import ssl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from typing import Any
from urllib.parse import urlencode

from ..http_client import Response, request, stream

_TIMEOUT_S, _BLOB_TIMEOUT_S = 10, 60
_MAX_DOCUMENT_BYTES = 2**25
_CERTIFICATES = ("/etc/docker/certs.d", "/etc/containers/certs.d")
_ACCEPT = ", ".join(
    f"application/vnd.{kind}+json"
    for kind in (
        "oci.image.index.v1",
        "oci.image.manifest.v1",
        "docker.distribution.manifest.list.v2",
        "docker.distribution.manifest.v2",
    )
)


class RegistryClient:
    def __init__(self, registry: str, path: str, login: str | None, insecure: bool) -> None:
        """`insecure` is for a registry that the host's engine takes without TLS too."""
        self._host = "registry-1.docker.io" if registry == "docker.io" else registry
        self._path, self._insecure, self._scheme = path, insecure, "https"
        self._basic = f"Basic {login}" if login else None
        self._authorization: str | None = None
        self._tls = ssl.create_default_context()
        for folder in _CERTIFICATES:
            for file in glob.glob(f"{folder}/{glob.escape(registry)}/*.crt"):
                self._tls.load_verify_locations(file)
        if insecure:
            self._tls.check_hostname, self._tls.verify_mode = False, ssl.CERT_NONE

    def describe(self, version: str, architecture: str) -> dict[str, Any]:
        """The digest, ID and blobs of the image for this architecture, or else the architectures on offer."""
        digest, size, manifest = self._document("manifests", version)
        if "manifests" in manifest:
            offered: dict[str, str] = {}
            for entry in manifest["manifests"]:
                if entry.get("platform", {}).get("os") == "linux":
                    offered.setdefault(entry["platform"]["architecture"], entry["digest"])
            if architecture not in offered:
                return {"architectures": sorted(offered)}
            digest, size, manifest = self._document("manifests", offered[architecture])
        else:
            built = self._document("blobs", manifest["config"]["digest"])[2]["architecture"]
            if built != architecture:
                return {"architectures": [built]}
        if not re.fullmatch("sha256:[0-9a-f]{64}", manifest["config"]["digest"]):
            raise ValueError("the image has no SHA-256 ID")
        layers = {layer["digest"]: int(layer["size"]) for layer in manifest["layers"]}
        config = manifest["config"]
        documents = {digest: size, config["digest"]: int(config["size"])}
        return {"digest": digest, "id": config["digest"], "layers": layers, "documents": documents}

    @contextmanager
    def open(self, kind: str, digest: str, offset: int) -> Iterator[BufferedIOBase]:
        """A reader of one of the "blobs" or "manifests", from this offset. The caller verifies the digest."""
        with ExitStack() as stack:
            part = {"Range": f"bytes={offset}-"} if offset else {}
            response, reader = self._get(stack, f"{kind}/{digest}", part, _BLOB_TIMEOUT_S)
            # A registry need not honour a range.
            while response.status != 206 and offset and (skipped := reader.read(min(offset, 2**20))):
                offset -= len(skipped)
            yield reader

    def _document(self, kind: str, version: str) -> tuple[str, int, Any]:
        with ExitStack() as stack:
            body = self._get(stack, f"{kind}/{version}", {}, _TIMEOUT_S)[1].read(_MAX_DOCUMENT_BYTES)
        digest = f"sha256:{hashlib.sha256(body).hexdigest()}"
        if ":" in version and digest != version:
            raise ValueError(f"the registry sent something else for {version}")
        return digest, len(body), json.loads(body)

    def _get(
        self, stack: ExitStack, path: str, headers: dict[str, str], timeout: float
    ) -> tuple[Response, BufferedIOBase]:
        url = f"{self._scheme}://{self._host}/v2/{self._path}/{path}"
        all_headers = _headers(self._authorization) | headers
        try:
            opening = stream(url, timeout, headers=all_headers, tls=self._tls, external=True)
            response, reader = stack.enter_context(opening)
        except ssl.SSLError:
            if not self._insecure or self._scheme == "http":
                raise
            self._scheme = "http"
            return self._get(stack, path, headers, timeout)
        if response.status == 401 and not self._authorization:
            self._authorization = self._authorize(response.headers.get("WWW-Authenticate", ""))
            return self._get(stack, path, headers, timeout)
        return _successful(response), reader

    def _authorize(self, challenge: str) -> str:
        if not challenge.lower().startswith("bearer"):
            if self._basic is None:
                raise ValueError("the registry wants a login")
            return self._basic
        terms = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = terms.pop("realm")
        if not realm.startswith(("https://", f"{self._scheme}://")):
            raise ValueError("the registry wants the login sent without TLS")
        query = urlencode({"service": terms.get("service", ""), "scope": f"repository:{self._path}:pull"})
        url = f"{realm}{'&' if '?' in realm else '?'}{query}"
        response = request(url, _TIMEOUT_S, headers=_headers(self._basic), tls=self._tls, external=True)
        grant = json.loads(_successful(response).body)
        return f"Bearer {grant.get('token') or grant['access_token']}"


def _headers(authorization: str | None) -> dict[str, str]:
    return {"Accept": _ACCEPT} | ({"Authorization": authorization} if authorization else {})


def _successful(response: Response) -> Response:
    if response.status >= 300:
        raise OSError(f"HTTP {response.status}")
    return response
