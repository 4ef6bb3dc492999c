"""Something that k3prov holds on a host."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable

WEIGHTS, DOWNLOAD, IMAGE, CACHE = "weights", "download", "image", "cache"
# Only a purge looks at these.
TAG, FILES, CONTAINER, FIREWALL = "tag", "files", "container", "firewall"


@dataclass(frozen=True)
class HeldItem:
    kind: str
    name: str
    place: str  # a real path, or RUNTIME:ID
    size: int = 0
    keep: str | None = None  # why it must stay, even if no launch needs it
    marks: Sequence[str] = ()  # a launch that needs it has one of these in its command or its pins
    model: str = ""
    # Revisions share files. By inode, the bytes that deleting each would free.
    contents: dict[str, int] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.kind} {self.place}"


# An item, and the function that removes it.
Removable = tuple[HeldItem, Callable[[], object]]
