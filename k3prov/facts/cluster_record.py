"""What every host stores of the deployment as a whole: its name, its hosts, and which are out of service.

A host that was down misses a change, so the copy with the highest serial counts.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, replace

from k3prov.common import paths
from k3prov.common.errors import InputError
from k3prov.facts.deployed import Deployed
from k3prov.inventory.model import Inventory

FORMAT = 1
NAME = "cluster"
FILE = f"{paths.STATE_DIR}/{NAME}.json"


@dataclass(frozen=True)
class DrainMark:
    who: str  # user@machine
    since: float  # seconds since the epoch
    reason: str | None = None


@dataclass(frozen=True)
class Maintenance:
    drained: dict[str, DrainMark] = field(default_factory=dict)  # by host
    replaced: dict[str, str] = field(default_factory=dict)  # by a pool's host, the spare in its place
    router: str | None = None  # a replaced host that keeps the router, in an inventory with no such group

    @property
    def displaced(self) -> frozenset[str]:
        """The hosts that were replaced, and have not taken another's place since."""
        return frozenset(self.replaced.keys() - self.replaced.values())


@dataclass(frozen=True)
class ClusterRecord:
    serial: int = 0
    name: str | None = None  # k3prov_name
    addresses: dict[str, str] = field(default_factory=dict)  # by host
    engines: dict[str, tuple[str, ...]] = field(default_factory=dict)  # each one's hosts
    routers: tuple[str, ...] = ()
    maintenance: Maintenance = field(default_factory=Maintenance)

    def dumps(self) -> str:
        return json.dumps({"format": FORMAT} | asdict(self), indent=2) + "\n"

    def renamed(self, name_of: Callable[[str], str]) -> "ClusterRecord":
        old = self.maintenance
        return replace(
            self,
            addresses={name_of(host): address for host, address in self.addresses.items()},
            engines={engine: tuple(map(name_of, hosts)) for engine, hosts in self.engines.items()},
            routers=tuple(map(name_of, self.routers)),
            maintenance=Maintenance(
                {name_of(host): mark for host, mark in old.drained.items()},
                {name_of(host): name_of(spare) for host, spare in old.replaced.items()},
                old.router and name_of(old.router),
            ),
        )


def parse_record(text: str) -> ClusterRecord | None:
    """None for a damaged file, which the next apply writes again."""
    try:
        data = json.loads(text)
        if data["format"] > FORMAT:
            raise InputError(f"{FILE} has format {data['format']}, from a newer k3prov.")
        marks = data["maintenance"]["drained"].items()
        return ClusterRecord(
            int(data["serial"]),
            data["name"],
            dict(data["addresses"]),
            {engine: tuple(hosts) for engine, hosts in data["engines"].items()},
            tuple(data["routers"]),
            Maintenance(
                {host: DrainMark(mark["who"], float(mark["since"]), mark["reason"]) for host, mark in marks},
                dict(data["maintenance"]["replaced"]),
                data["maintenance"]["router"],
            ),
        )
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def stored_record(deployed: Deployed) -> ClusterRecord | None:
    """A host that runs nothing belongs to no deployment, whatever it stores."""
    return parse_record(deployed.state_files.get(NAME, "")) if deployed.units else None


def other_owner(inventory: Inventory, deployed: Deployed) -> str | None:
    """The name of the deployment that has this host, unless that is the inventory's or has none."""
    record = stored_record(deployed)
    return record.name if record and record.name != inventory.settings.name else None


def stored_records(inventory: Inventory, hosts: Mapping[str, Deployed]) -> dict[str, ClusterRecord]:
    """By host, its copy of the record, with the names that the inventory now gives."""
    names = {entry.settings.address or entry.ssh_host: name for name, entry in inventory.hosts.items()}
    names |= {deployed.state.address: host for host, deployed in hosts.items() if deployed.state}

    def with_current_names(record: ClusterRecord) -> ClusterRecord:
        return record.renamed(lambda host: names.get(record.addresses.get(host, ""), host))

    parsed = {host: parse_record(deployed.state_files.get(NAME, "")) for host, deployed in hosts.items()}
    records = {host: with_current_names(record) for host, record in parsed.items() if record}
    # A drained host that a spare has replaced runs nothing, and may be the only one left to tell.
    return {
        host: record
        for host, record in records.items()
        if hosts[host].units
        or (host in record.maintenance.drained and record.name == inventory.settings.name)
    }


def newest_record(inventory: Inventory, hosts: Mapping[str, Deployed]) -> ClusterRecord:
    """One of another name counts only if there is no other, as when the deployment is being renamed."""
    name, copies = inventory.settings.name, stored_records(inventory, hosts).values()
    return max(copies, key=lambda one: (one.name == name, not one.name, one.serial), default=ClusterRecord())
