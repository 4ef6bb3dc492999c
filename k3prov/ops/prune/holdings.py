"""What one host holds, as the module `host_prune` reports it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from k3prov.agent.prune.item import HeldItem
from k3prov.agent.prune.launches import LaunchText
from k3prov.facts.deployed import Deployed
from k3prov.facts.pins import Kind, Pins, pins_on
from k3prov.facts.recording import Unavailable
from k3prov.inventory.model import Host
from k3prov.ops.deploy.lock import LockHolder, read_lock


@dataclass(frozen=True)
class Holdings:
    items: tuple[HeldItem, ...]
    launches: tuple[LaunchText, ...]
    state_files: dict[str, str]  # the pins, and the lock unless it has run out
    staging: bool
    digest: str  # of the launches and the pins

    @property
    def _deployed(self) -> Deployed:
        return Deployed({}, {}, None, self.state_files)

    @property
    def lock(self) -> LockHolder | None:
        return read_lock(self._deployed)

    def pins(self, kind: Kind) -> Pins:
        return pins_on(self._deployed, kind)


def host_request(host: Host, operation: str, **more: Any) -> dict[str, Any]:
    """The module's arguments."""
    settings = host.settings
    return {
        "operation": operation,
        "model_path": settings.model_path,
        "archives": settings.image_archive,
    } | more


def parse_holdings(answer: Mapping[str, Any]) -> Holdings | Unavailable:
    if "error" in answer:
        return Unavailable(answer["error"].rstrip("."))
    items = tuple(HeldItem(**row) for row in answer["items"])
    launches = tuple(LaunchText(**row) for row in answer["launches"])
    return Holdings(items, launches, answer["state_files"], answer["staging"], answer["digest"])


def readable(hosts: Mapping[str, Holdings | Unavailable]) -> dict[str, Holdings]:
    return {name: held for name, held in hosts.items() if isinstance(held, Holdings)}


def newest_of(hosts: Iterable[Holdings], kind: Kind) -> Pins:
    return max((held.pins(kind) for held in hosts), key=lambda pins: pins.serial, default=Pins())
