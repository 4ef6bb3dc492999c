"""Tells, on a router's host, whether another engine takes requests before one is stopped."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from . import haproxy
from .proxy_watchdog.rotation import EngineProbe
from .routers import VllmRouter, change_engines

_TIMEOUT_S = 10


def check_pool(
    router: dict[str, Any], leaving: list[str], others: list[str], rejoin: list[str], model: str, secrets: str
) -> dict[str, Any]:
    """First puts back those of `rejoin` that work and are off the list. All are URLs of one pool."""

    def works(url: str) -> bool:
        probe = EngineProbe(direct.get(url, url), model, secrets, _TIMEOUT_S)
        probe.has_progressed()
        return probe.completes() or probe.has_progressed()

    try:
        listed = _rotation(**router)
        direct = {} if router["mode"] == "vllm-router" else {e.url: e.direct_url for e in haproxy.engines()}
    except haproxy.NOT_RUNNING:
        return {"routed": False, "serving": [], "rejoined": []}
    rejoined = _select(works, [url for url in rejoin if url not in listed])
    if rejoined:
        change_engines(**router, leave=[], join=rejoined, arrival_timeout=0)
        listed = _rotation(**router)
    # HAProxy calls an engine healthy as soon as it is put back, and a frozen one for some seconds more.
    serving = _select(works, [url for url in others if listed.get(url)])
    return {"routed": any(map(listed.get, leaving)), "serving": serving, "rejoined": rejoined}


def _select(holds: Callable[[str], bool], urls: list[str]) -> list[str]:
    with ThreadPoolExecutor(len(urls) or 1) as pool:
        results = dict(zip(urls, pool.map(holds, urls)))
    return [url for url in urls if results[url]]


def _rotation(address: str, port: int, mode: str) -> dict[str, bool]:
    """By URL, the engines on the router's list, and whether it sends them requests."""
    lists = []
    if mode != "vllm-router":
        lists.append({engine.url: engine.in_rotation for engine in haproxy.engines() if not engine.drained})
    if mode != "haproxy":
        lists.append(VllmRouter(address, port).health())
    return {url: all(one[url] for one in lists) for url in lists[0] if all(url in one for one in lists)}
