"""HTTP requests."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from io import BufferedIOBase, BytesIO
from typing import Any, NamedTuple

NO_ANSWER = 0  # in place of a status
_MAX_BYTES = 32 * 2**20


class Response(NamedTuple):
    status: int
    body: bytes
    headers: Any = None

    @property
    def text(self) -> str:
        return self.body.decode(errors="replace")


def authority(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def request(
    url: str,
    timeout: float,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    tls: Any = None,
    external: bool = False,
) -> Response:
    """GET, or POST with a body. Returns any status, and raises OSError where there is none.

    `tls` is the SSLContext for an https URL. Only an `external` request uses a proxy and follows redirects.
    """
    with stream(url, timeout, body, headers, tls=tls, external=external) as (response, reader):
        return response._replace(body=reader.read(_MAX_BYTES))


@contextmanager
def stream(
    url: str,
    timeout: float,
    body: bytes | None = None,
    headers: Mapping[str, str] | None = None,
    *,
    tls: Any = None,
    external: bool = False,
) -> Iterator[tuple[Response, BufferedIOBase]]:
    """As `request`, for a long answer: yields it without its body, and a reader for that."""
    # These take as long to import as the rest of the probe, which often has no request to make.
    import urllib.request as urllib
    from http.client import HTTPException
    from urllib.error import HTTPError, URLError

    handlers = [urllib.HTTPHandler(), *([urllib.HTTPSHandler(context=tls)] if tls else [])]
    opener = urllib.build_opener(*handlers) if external else urllib.OpenerDirector()
    for handler in () if external else handlers:
        opener.add_handler(handler)
    message: Any = urllib.Request(url, body)
    for name, value in (headers or {}).items():
        # A redirect may lead to another party, which must not get the credentials.
        add = message.add_unredirected_header if name == "Authorization" else message.add_header
        add(name, value.encode())
    try:
        try:
            response = opener.open(message, timeout=timeout)
        except HTTPError as error:
            yield Response(error.code, b"", error.headers), BytesIO()
        else:
            with response:
                yield Response(response.status, b"", response.headers), response
    except URLError as error:
        raise (error.reason if isinstance(error.reason, OSError) else error) from None
    except HTTPException as error:
        raise OSError(str(error)) from None


def try_request(
    url: str, timeout: float, body: bytes | None = None, headers: Mapping[str, str] | None = None
) -> tuple[int, str]:
    """The status and the text, or NO_ANSWER and the error."""
    try:
        response = request(url, timeout, body, headers)
    except OSError as error:
        return NO_ANSWER, str(error) or type(error).__name__
    return response.status, response.text
