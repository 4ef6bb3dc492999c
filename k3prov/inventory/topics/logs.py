"""The variables for `logs` and `diagnose`."""

from dataclasses import dataclass

from k3prov.inventory import values
from k3prov.inventory.declare import variable


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    follow: bool = variable(False, "cluster", values.boolean)
