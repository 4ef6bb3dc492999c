"""Routes around a slow host: tries a source further up the chain, and keeps it if it is much faster.

A rate alone does not say who is slow. It may be this host, or the registry.
"""

from __future__ import annotations

import time
from itertools import count

from .blobs import BlobStore
from .sources import REGISTRY, Sources
from .spec import SpreadSpec

WINDOW_S = 3.0
_WORTHWHILE_GAIN = 1.5
_MAX_DISTANCE, _CHECKS_PER_TRIAL = 3, 30
# Trying the registry fetches some bytes twice. So it is done once, at a steady rate and far from the end.
_WINDOWS_BEFORE_REGISTRY, _WINDOWS_LEFT_FOR_REGISTRY = 5, 40


class Rerouter:
    def __init__(self, spec: SpreadSpec, sources: Sources, store: BlobStore) -> None:
        self._sources, self._store, self._total = sources, store, sum(spec.sizes.values())
        self._tried_registry = False
        self._distance, self._pause = 1, WINDOW_S

    def run(self) -> None:
        for window in count():
            source, was_busy = self._sources.current, self._is_busy()
            rate = self._bytes_in_window()
            if not (was_busy and self._is_busy() and source == self._sources.current):
                continue
            candidate = self._sources.beyond(self._distance)
            if candidate and self._is_promising(candidate, rate, window) and self._try(candidate, rate):
                self._sources.problems.setdefault(source, "it was slow")
                self._distance = 1
            else:
                # Several slow hosts may be neighbours.
                self._distance = self._distance % _MAX_DISTANCE + 1

    def _is_busy(self) -> bool:
        return any(blob.is_arriving for blob in self._store.blobs)

    def _bytes_in_window(self) -> int:
        before = self._store.received
        time.sleep(WINDOW_S)
        return max(self._store.received - before, 0)

    def _is_promising(self, candidate: str, rate: int, window: int) -> bool:
        if candidate != REGISTRY:
            return self._lead_of(candidate) > 2 * rate
        is_due = self._distance == 1 and window >= _WINDOWS_BEFORE_REGISTRY and not self._tried_registry
        return is_due and self._total - self._store.received > _WINDOWS_LEFT_FOR_REGISTRY * rate

    def _lead_of(self, name: str) -> int:
        try:
            with self._sources.connect(name) as channel:
                channel.send({"operation": "progress"})
                return int(channel.receive()["received"]) - self._store.received
        except OSError:
            return 0

    def _try(self, candidate: str, rate: int) -> bool:
        source = self._sources.current
        self._tried_registry |= candidate == REGISTRY
        self._sources.use(candidate)
        goal = self._store.received + _WORTHWHILE_GAIN * rate
        for _ in range(_CHECKS_PER_TRIAL):
            time.sleep(WINDOW_S / _CHECKS_PER_TRIAL)
            if self._store.received > goal:
                return True
        self._sources.use(source)
        time.sleep(self._pause)
        self._pause *= 2
        return False
