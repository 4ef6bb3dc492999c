"""The variables for the watchdog."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class RecoverySettings:
    pass
