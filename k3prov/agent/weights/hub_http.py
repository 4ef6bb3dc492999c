"""The hub's listing and files over plain HTTP.

Hugging Face's client needs the image, and neither resumes a killed download nor shows bytes as they arrive.
"""

from __future__ import annotations

import json
import re
import ssl
import time
import urllib.request as urllib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from http.client import HTTPException, HTTPResponse
from ipaddress import ip_address, ip_network
from typing import Any, Callable
from urllib.parse import quote, urljoin, urlsplit

from .base import Json
from .client import Backoff
from .hub_errors import request_error
from .integrity import CHUNK_BYTES
from .listing import File
from .spec import HubSettings

_TIMEOUT_S, _MAX_REDIRECTS, _MAX_PAGES = 30, 10, 1000
_OFFLINE_S = 2  # for which a listing is retried when nothing answers


class UntrustedHubError(Exception):
    """The host does not trust the certificate. The image may."""


class _StatusError(OSError):
    def __init__(self, response: HTTPResponse) -> None:
        self.status, self.retry_after = response.status, response.headers.get("Retry-After", "")


def needs_client(env: Mapping[str, str]) -> bool:
    """Whether the variables ask for something that only Hugging Face's client does."""
    for name, value in env.items():
        is_accelerator = name.startswith("HF_XET_") or name == "HF_HUB_ENABLE_HF_TRANSFER"
        if is_accelerator and value.lower() not in ("0", "false", "no", "off"):
            return True
    proxies = [_proxy(env, scheme) for scheme in ("http", "https")]
    return "@" in env.get("HF_ENDPOINT", "") or any("://" in url and url[:7] != "http://" for url in proxies)


def listing(hub: HubSettings, model: str, revision: str, timeout: float) -> tuple[str, list[File]]:
    api = f"api/models/{quote(model)}"
    try:
        info, _ = _document(hub, model, f"{api}/revision/{quote(revision, '')}?blobs=true", timeout)
        commit, rows = str(info["sha"]), info["siblings"]
        if all("size" in row for row in rows):
            return commit, [_file(row, "rfilename", "sha256", "blobId") for row in rows]
        # A caching mirror may ignore `blobs`.
        rows, page = [], f"{api}/tree/{quote(commit)}?recursive=true"
        for _ in range(_MAX_PAGES):
            more, page = _document(hub, model, page, timeout)
            rows += more
            if not page:
                return commit, [_file(row, "path", "oid", "oid") for row in rows if row["type"] == "file"]
    except (ValueError, LookupError, TypeError, AttributeError):
        pass
    raise request_error(hub, model, None, "the answer is not a model's listing")


def _file(row: Json, name: str, large_digest: str, small_digest: str) -> File:
    return File(
        str(row[name]), row["size"], row["lfs"][large_digest] if row.get("lfs") else row.get(small_digest)
    )


def _document(hub: HubSettings, model: str, path: str, timeout: float) -> tuple[Any, str]:
    """The JSON, and the path of the next page, if any."""
    backoff = Backoff()
    while True:
        try:
            with _get(hub, path, {}) as response:
                link = re.search(r'(api/models/[^>]*)>; *rel="next"', response.headers.get("Link", ""))
                return json.loads(response.read()), link[1] if link else ""
        except (OSError, HTTPException) as error:
            _wait(hub, model, error, backoff, timeout if isinstance(error, _StatusError) else _OFFLINE_S)


def content(
    hub: HubSettings, model: str, commit: str, file: File, offset: int, waiting: Callable[[str], None]
) -> Iterator[memoryview]:
    """The file from `offset` on, over as many connections as it takes. It may be shorter than listed."""
    path, backoff = f"{quote(model)}/resolve/{commit}/{quote(file.name)}", Backoff()
    buffer = memoryview(bytearray(CHUNK_BYTES))
    while offset < file.size:
        try:
            with _get(hub, path, {"Range": f"bytes={offset}-"} if offset else {}) as response:
                position = offset if response.status == 206 else 0  # a mirror may ignore the range
                while position < file.size and (count := response.readinto(buffer[: file.size - position])):
                    position += count
                    if position > offset:
                        yield buffer[count - (position - offset) : count]
                        offset, backoff = position, Backoff()
                if offset == file.size or response.length == 0:
                    return
                raise ConnectionError("the connection was closed")
        except (OSError, HTTPException) as error:
            _wait(hub, model, error, backoff, hub.timeout, waiting)


def _wait(
    hub: HubSettings,
    model: str,
    error: Exception,
    backoff: Backoff,
    timeout: float,
    waiting: Callable[[str], None] = lambda _: None,
) -> None:
    """Waits before the next try, or raises the error."""
    cause = getattr(error, "reason", None) if isinstance(error, urllib.URLError) else error  # type: ignore[attr-defined]
    if isinstance(cause, ssl.SSLCertVerificationError):
        raise UntrustedHubError from None
    status, retry_after = (error.status, error.retry_after) if isinstance(error, _StatusError) else (None, "")
    pause = backoff.pause(status, retry_after, timeout)
    if pause is None:
        raise request_error(hub, model, status, str(cause) or type(cause).__name__) from None
    waiting(f"HTTP {status}" if status else "no answer")
    time.sleep(pause)


def _get(hub: HubSettings, path: str, headers: dict[str, str]) -> HTTPResponse:
    """Follows redirects itself: the token goes along within the hub, and not to its storage."""
    url, home = f"{hub.endpoint.rstrip('/')}/{path}", urlsplit(hub.endpoint)[:2]
    timeout = hub.env.get("HF_HUB_DOWNLOAD_TIMEOUT", "")
    for _ in range(_MAX_REDIRECTS):
        token = hub.env.get("HF_TOKEN") if urlsplit(url)[:2] == home else None
        login = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            request = urllib.Request(url, headers={"User-Agent": "k3prov", **headers, **login})
            opener = _opener(hub, url)
            response: HTTPResponse = opener.open(
                request, timeout=int(timeout) if timeout.isdigit() else _TIMEOUT_S
            )
        except ValueError:  # its text may quote the token
            raise ConnectionError(
                "the token, a proxy or a redirect has a form that HTTP does not allow"
            ) from None
        if response.status < 300:
            return response
        response.close()
        if response.status >= 400 or "Location" not in response.headers:
            raise _StatusError(response)
        url = urljoin(url, response.headers["Location"])
    raise ConnectionError("too many redirects")


def _opener(hub: HubSettings, url: str) -> urllib.OpenerDirector:
    opener, parts, env = urllib.OpenerDirector(), urlsplit(url), hub.env
    proxy = _proxy(env, parts.scheme)
    if proxy and not _bypasses_proxy(_variable(env, "no_proxy"), parts.netloc, parts.hostname or ""):
        opener.add_handler(
            urllib.ProxyHandler({parts.scheme: proxy if "://" in proxy else f"http://{proxy}"})
        )
    if parts.scheme == "https":
        tls = ssl.create_default_context()
        for path in hub.ca_files:
            tls.load_verify_locations(path)
        opener.add_handler(urllib.HTTPSHandler(context=tls))
    opener.add_handler(urllib.HTTPHandler())
    opener.add_handler(urllib.UnknownHandler())
    return opener


def _bypasses_proxy(no_proxy: str, authority: str, host: str) -> bool:
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return True
    return bool(urllib.proxy_bypass_environment(authority, {"no": no_proxy}))  # type: ignore[attr-defined]


def _proxy(env: Mapping[str, str], scheme: str) -> str:
    return _variable(env, f"{scheme}_proxy") or _variable(env, "all_proxy")


def _variable(env: Mapping[str, str], name: str) -> str:
    return env.get(name) or env.get(name.upper(), "")
