"""A repair, and the list of one host's repairs."""

from dataclasses import dataclass, field
from typing import Literal

from k3prov.ops.prepare.repositories import PackageRepo

# In order. The hosts are read again after each, so a job that has begun meanwhile stops the next.
Phase = Literal["software", "driver", "reboot", "finish"]

NEEDS_DRIVERS = "needs --drivers"
NEEDS_REBOOT = "needs --reboot"
AFTER_DRIVER = "follows the driver"
AFTER_REBOOT = "follows the reboot"


@dataclass(frozen=True)
class Repair:
    """Its parts are carried out in the order of these fields."""

    id: str
    phase: Phase
    what: str
    held: str | None = None  # why this run holds it back
    note: str | None = None  # what to know before agreeing to it
    reboot_for: str | None = None  # what a reboot is needed for, if it takes effect only at boot
    repositories: tuple[PackageRepo, ...] = ()
    files: dict[str, str] = field(default_factory=dict)
    before: tuple[tuple[str, ...], ...] = ()  # commands
    packages: tuple[str, ...] = ()  # as the host's package manager takes them
    newest: bool = False
    may_remove: bool = False  # packages that conflict with these
    may_downgrade: bool = False
    commands: tuple[tuple[str, ...], ...] = ()
    start: tuple[str, ...] = ()  # units, which are enabled too
    restart: tuple[str, ...] = ()
    backup: tuple[str, ...] = ()  # those of the files that may be the site's own


@dataclass(frozen=True)
class HostRepairs:
    repairs: tuple[Repair, ...]
    left_alone: str | None = None  # why nothing may be done to the host

    @property
    def due(self) -> tuple[Repair, ...]:
        return () if self.left_alone else tuple(repair for repair in self.repairs if not repair.held)


@dataclass(frozen=True)
class DriverVersions:
    """The operator's choices. None leaves one to k3prov."""

    nvidia: str | None = None
    amdgpu: str | None = None


@dataclass(frozen=True)
class Turn:
    """Hosts that `--rolling` repairs together."""

    title: str
    hosts: tuple[str, ...]
    is_engine: bool = False  # it is drained first, and resumed afterwards
    was_drained: bool = False  # by an earlier run
    last_engine: bool = False  # no other engine can take its requests
    routers: tuple[str, ...] = ()  # hosts whose router or gateway stops
    only_routers: tuple[str, ...] = ()  # those of them for which no other host stands in


@dataclass(frozen=True)
class Roll:
    """How far `--rolling` has come."""

    turns: tuple[Turn, ...]
    agreed: dict[str, tuple[str, ...]]  # by host, the ids on the list that the operator saw
    hosts: tuple[str, ...]  # all that the command covers
    done: int = 0
    cause: str | None = None  # why it stops

    @property
    def turn(self) -> Turn:
        return self.turns[self.done]
