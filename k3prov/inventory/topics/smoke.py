"""The variables for `smoke`."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SmokeOptions:
    pass
