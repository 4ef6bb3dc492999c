"""The variables for `capacity`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CapacityOptions:
    pass
