"""The variables for where the images come from."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class ImageSettings:
    pass
