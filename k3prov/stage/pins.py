"""What each name that can move, a tag or a branch, stands for. Every host keeps a copy."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from k3prov import paths
from k3prov.cluster import Cluster
from k3prov.errors import InputError
from k3prov.facts.deployed import Deployed

FORMAT = 1
Kind = Literal["image", "weights"]
KINDS: tuple[Kind, ...] = ("image", "weights")


@dataclass(frozen=True)
class Pins:
    serial: int = 0  # of the hosts' copies the highest counts, so one that was away changes nothing
    values: dict[str, str] = field(default_factory=dict)

    def updated(self, values: Mapping[str, str]) -> "Pins":
        merged = self.values | dict(values)
        return self if merged == self.values else Pins(self.serial + 1, merged)

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT, "serial": self.serial, "pins": self.values}, indent=2) + "\n"


def pins_file(kind: Kind) -> str:
    return f"{paths.NOTES}/{kind}-pins.json"


def pins_on(deployed: Deployed, kind: Kind) -> Pins:
    """A copy that is missing or damaged counts for nothing, and the next stage writes it again."""
    try:
        data = json.loads(deployed.notes[f"{kind}-pins"])
        if data["format"] > FORMAT:
            raise InputError(f"{pins_file(kind)} has format {data['format']}, from a newer k3prov.")
        return Pins(int(data["serial"]), {name: str(value) for name, value in data["pins"].items()})
    except (ValueError, LookupError, TypeError, AttributeError):
        return Pins()


def current_pins(cluster: Cluster, kind: Kind) -> Pins:
    held = (facts.deployed for facts in cluster.facts.values())
    copies = (pins_on(deployed, kind) for deployed in held if isinstance(deployed, Deployed))
    return max(copies, key=lambda pins: pins.serial, default=Pins())
