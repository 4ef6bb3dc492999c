"""Takes a frozen engine out of the rotation, and puts it back. /health would stay 200."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable

from .. import haproxy
from ..access_log import PROBE_QUERY
from ..files import read_env_file
from ..http_client import NO_ANSWER, try_request
from ..watchdog.engine import OVERLOADED, read_progress
from .config import ProxyConfig

_LOOK_S = 2.5
_METRICS_TIMEOUT_S = 5


class EngineProbe:
    """Tells whether one engine works: its metrics move, or else it completes one token."""

    def __init__(self, url: str, model: str, secrets: str, timeout: float) -> None:
        self._url, self._model, self._secrets, self._timeout = url, model, secrets, timeout
        self._progress: list[str] = []

    def has_progressed(self) -> bool:
        status, page = try_request(f"{self._url}/metrics{PROBE_QUERY}", _METRICS_TIMEOUT_S)
        before, self._progress = (
            self._progress,
            read_progress(page).ranks if status == 200 else self._progress,
        )
        # Under --disable-log-stats, nothing tells a long queue from a hang.
        return status != NO_ANSWER and (not self._progress or (bool(before) and self._progress != before))

    def completes(self) -> bool:
        """A refusal of the prompt itself says nothing against the engine."""
        key = read_env_file(self._secrets).get("VLLM_API_KEY")
        headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
        body = json.dumps({"model": self._model, "prompt": "Hello", "max_tokens": 1}).encode()
        url = f"{self._url}/v1/completions{PROBE_QUERY}"
        status, _ = try_request(url, self._timeout, body, headers)
        return status != NO_ANSWER and (status < 500 or status in OVERLOADED)


class EngineWatch:
    """One engine's signs of life. Requests run in threads, since a frozen engine answers none."""

    def __init__(self, probe: EngineProbe, clock: Callable[[], float]) -> None:
        self._probe, self._clock = probe, clock
        self.alive_at = self._looked_at = clock()
        self._threads: dict[str, threading.Thread] = {}

    def poll(self) -> None:
        if self._clock() - self._looked_at >= _LOOK_S:
            self._looked_at = self._clock()
            self._in_background(self._look)

    def _look(self) -> None:
        if self._probe.has_progressed():
            self.alive_at = self._clock()
        else:
            self._in_background(self._prompt)

    def _prompt(self) -> None:
        if self._probe.completes():
            self.alive_at = self._clock()

    def _in_background(self, job: Callable[[], None]) -> None:
        running = self._threads.get(job.__name__)
        if running is None or not running.is_alive():
            self._threads[job.__name__] = thread = threading.Thread(target=job, daemon=True)
            thread.start()


class Rotation:
    def __init__(self, config: ProxyConfig, clock: Callable[[], float], log: Callable[[str], None]) -> None:
        self._config, self._clock, self._log = config, clock, log
        self._watches: dict[str, EngineWatch] = {}

    def step(self) -> None:
        """HAProxy goes on using an engine of weight 0 if it has no other."""
        engines = haproxy.engines()
        # One that is drained or down is left in peace, and starts afresh when it is back.
        watched = {engine.direct_url for engine in engines if engine.is_up and self._config.stall}
        self._watches = {url: self._watches.get(url) or self._watch(url) for url in watched}
        for engine in engines:
            watch = self._watches.get(engine.direct_url)
            if watch:
                watch.poll()
            frozen = bool(watch and self._clock() - watch.alive_at >= self._config.stall)
            if frozen == bool(engine.weight):
                haproxy.set_weight(engine, int(not frozen))
                if frozen:
                    self._log(f"{engine.url} made no progress in {self._config.stall:.0f} s, and is avoided")
                elif watch:
                    self._log(f"{engine.url} works again")

    def _watch(self, url: str) -> EngineWatch:
        config = self._config
        return EngineWatch(EngineProbe(url, config.model, config.secrets, config.stall), self._clock)
