"""Recorded GB300 racks, of any size."""

import ipaddress
import re
from pathlib import Path

from tests.support import write_inventory
from tools.machines import machine

# The made-up machines' own range ends at 254 hosts. This one is set aside for benchmarks.
_NETWORK = ipaddress.IPv4Network("198.18.0.0/15")


def recorded_racks(folder: Path, trays: int) -> Path:
    """The inventory of that many healthy trays, as engines of two."""
    folder.mkdir(parents=True)
    hosts = {}
    for number in range(1, trays + 1):
        name = f"tray-{number:04}"
        text = machine("gb300", name, number).recording.dumps().replace("192.0.2.0/24", str(_NETWORK))
        text = re.sub(r"192\.0\.2\.([0-9]+)", lambda found: str(_NETWORK[int(found[1])]), text)
        (folder / f"{name}.json").write_text(text)
        hosts[name] = {"ansible_host": str(_NETWORK[number]), "k3prov_recording": f"{name}.json"}
    return write_inventory(folder / "hosts.yml", hosts, replicas=trays // 2)
