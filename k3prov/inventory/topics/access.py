"""The variables for the gateway, and who may reach what."""

import re
from dataclasses import dataclass
from typing import Any

from k3prov.inventory import values
from k3prov.inventory.declare import IMAGE, controller_file, variable

# No escapes and no leading dot, so that nginx, the router and vLLM all take a path to mean the same.
PATH_SEGMENT = r"/[A-Za-z0-9_-][A-Za-z0-9_.:@-]*"


def _routes(value: Any) -> tuple[str, ...]:
    routes = values.names(value)
    for route in routes:
        if not re.fullmatch(f"({PATH_SEGMENT})+/?", route):
            raise ValueError(f"must list plain paths such as /start_profile, not {route!r}")
    return tuple(route.rstrip("/") for route in routes)


@dataclass(frozen=True, kw_only=True)
class AccessSettings:
    gateway_image: str | None = variable(None, "cluster", IMAGE)
    gateway_routes: tuple[str, ...] = variable((), "cluster", _routes)
    gateway_max_body_mib: int = variable(512, "cluster", values.integer(1, 65536))
    tls_certificate: str | None = controller_file("cluster")
    tls_key: str | None = controller_file("cluster")
    recorded_with_key: bool = variable(False, "cluster", values.boolean)
