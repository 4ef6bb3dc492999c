"""The variables for the gateway, and who may reach what."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class AccessSettings:
    pass
