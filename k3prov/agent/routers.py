"""Adds engines to this host's running router, and removes them."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import quote

from . import haproxy
from .http_client import authority, request, try_request

_FOLLOW_S = 30
_REQUESTS = re.compile(r"^vllm:num_requests_(?:running|waiting)(?:\{.*\})? +(\S+)", re.MULTILINE)


def change_engines(
    address: str, port: int, leave: list[str], join: list[str], mode: str, arrival_timeout: int
) -> bool:
    """Whether anything changed. With two lists, an engine leaves HAProxy's first and joins it last."""
    router, changes = VllmRouter(address, port), []
    if mode != "vllm-router":
        changes.append(_change_haproxy(leave, [], may_add=False))
    if mode in ("vllm-router", "both"):
        changes.append(router.change(leave, join))
    if mode != "vllm-router":
        changes.append(_change_haproxy([], join, may_add=mode != "disaggregated"))
    if mode == "disaggregated":
        if not _eventually(partial(router.follows, leave, join), _FOLLOW_S):
            raise ValueError(f"vllm-router did not follow HAProxy's in {_FOLLOW_S} s")
        _eventually(lambda: all(map(router.has_delivered, leave)), arrival_timeout)
    return any(changes)


def _change_haproxy(leave: list[str], join: list[str], may_add: bool) -> bool:
    """One that does not run sends no requests, and starts with the list of its configuration."""
    with suppress(*haproxy.NOT_RUNNING):
        before = {engine.url: engine.drained for engine in haproxy.engines()}
        for url in sorted(set(join) - before.keys()) if may_add else ():
            haproxy.add(url)
        for engine in haproxy.engines():
            if engine.url in (*leave, *join):
                haproxy.set_drained(engine, engine.url in leave)
        after = {engine.url: engine.drained for engine in haproxy.engines()}
        still_in = {url for url in leave if not after.get(url, True)}
        _require(still_in | {url for url in join if after.get(url, may_add)})
        return after != before
    return False


def _require(wrong: set[str]) -> None:
    if wrong:
        raise ValueError(f"its list did not change for {', '.join(sorted(wrong))}")


def _eventually(holds: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not holds():
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.2)
    return True


class VllmRouter:
    """It lists each data-parallel rank of a server as URL@RANK."""

    def __init__(self, address: str, port: int) -> None:
        self._address, self._port = address, port

    def change(self, leave: list[str], join: list[str]) -> bool:
        before = self._urls()
        for route, urls in (("add_worker", set(join) - before), ("remove_worker", set(leave) & before)):
            for url in sorted(urls):
                self._call(f"/{route}?url={quote(url, safe='')}", body=b"")
        after = self._urls()
        _require((set(join) - after) | (set(leave) & after))
        return after != before

    def follows(self, leave: list[str], join: list[str]) -> bool:
        return all(
            rank["is_healthy"] == (url in join) for url in (*leave, *join) for rank in self._ranks(url)
        )

    def health(self) -> dict[str, bool]:
        """By URL, whether it sends the engine requests."""
        return {url: all(rank["is_healthy"] for rank in self._ranks(url)) for url in self._urls()}

    def has_delivered(self, url: str) -> bool:
        """Whether the engine has every request that was assigned to it. One that cannot say has."""
        assigned = sum(rank["load"] for rank in self._ranks(url))
        counts = _REQUESTS.findall(try_request(f"{url}/metrics", 5)[1])
        return not counts or assigned <= sum(map(float, counts))

    def _urls(self) -> set[str]:
        return {url.partition("@")[0] for url in json.loads(self._call("/list_workers"))["urls"]}

    def _ranks(self, url: str) -> list[dict[str, Any]]:
        workers = json.loads(self._call("/workers"))["workers"]
        return [worker for worker in workers if worker["url"].partition("@")[0] == url]

    def _call(self, path: str, body: bytes | None = None) -> str:
        try:
            response = request(f"http://{authority(self._address, self._port)}{path}", 60, body)
        except ConnectionRefusedError:
            if self._address == "localhost":
                raise
            self._address = "localhost"
            return self._call(path, body)
        if response.status != 200:
            raise OSError(f"HTTP {response.status}: {response.text[:200]}")
        return response.text
