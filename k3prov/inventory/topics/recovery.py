"""The variables for the watchdog."""

from dataclasses import dataclass

from k3prov.inventory import values
from k3prov.inventory.declare import variable


@dataclass(frozen=True, kw_only=True)
class RecoverySettings:
    watchdog: bool = variable(True, "cluster", values.boolean)
    watchdog_port: int = variable(29700, "cluster", values.integer(1, 65535))
    watchdog_interval: int = variable(30, "cluster", values.integer(1, 86400))
    watchdog_stall: int | None = variable(None, "cluster", values.integer(1, 86400))
    watchdog_backoff: int = variable(5, "cluster", values.integer(0, 600))
    watchdog_restarts: int = variable(5, "cluster", values.integer(0, 1000))
