"""Connects to the other hosts of a run, over the fastest network that works."""

from __future__ import annotations

import socket
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from .channel import CONNECT_S, Channel, PeerAccess
from .networks import Route, routes_between


class PeerConnector:
    """Connections to one peer take turns over its fastest routes, so that several links are used."""

    def __init__(self, access: PeerAccess) -> None:
        self._access = access
        self._locks = {name: threading.Lock() for name in access.addresses}
        self._routes: dict[str, list[Route]] = {}
        self._turns: Counter[str] = Counter()

    def connect(self, name: str) -> Channel:
        """Raises OSError. The routes are then tried anew by the next call."""
        with self._locks[name]:
            if name not in self._routes:
                self._routes[name] = self._working_routes(name)
            self._turns[name] += 1
            route = self._routes[name][self._turns[name] % len(self._routes[name])]
        try:
            return self._open(name, route)
        except OSError:
            with self._locks[name]:
                self._routes.pop(name, None)
            raise

    def _working_routes(self, name: str) -> list[Route]:
        addresses = self._access.addresses
        groups = routes_between(addresses[self._access.host], addresses[name])
        routes = [route for group in groups for route in group]
        if len(routes) == 1:
            return routes
        errors: dict[Route, OSError | None] = {}
        with ThreadPoolExecutor(len(routes)) as pool:
            for _ in range(2):  # the peer may be opening its addresses just now
                errors |= zip(routes, pool.map(lambda route: self._try(name, route), routes))
                routes = [route for route in routes if isinstance(errors[route], ConnectionRefusedError)]
                if None not in errors.values():
                    raise errors[addresses[self._access.host][0].ip, addresses[name][0].ip] or OSError()
        return next(filter(None, ([route for route in group if errors[route] is None] for group in groups)))

    def _try(self, name: str, route: Route) -> OSError | None:
        try:
            with self._open(name, route):
                return None
        except OSError as error:
            return error

    def _open(self, name: str, route: Route) -> Channel:
        connection = socket.create_connection((route[1], self._access.port), CONNECT_S, (route[0], 0))
        try:
            channel = Channel(connection)
            channel.greet_server(self._access, name)
        except OSError:
            connection.close()
            raise
        return channel
