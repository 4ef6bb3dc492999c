"""The variables for `logs` and `diagnose`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    pass
