"""The variables for where the weights come from."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class WeightsSettings:
    pass
