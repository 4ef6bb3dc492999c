"""A rollout: everything that one command changes on the hosts."""

from dataclasses import dataclass, field

from k3prov.facts.cluster_record import ClusterRecord
from k3prov.facts.history import Revision
from k3prov.ops.deploy.batches import Batch, split_into_batches
from k3prov.ops.deploy.change import RequestedChange
from k3prov.ops.deploy.current import CurrentState
from k3prov.ops.deploy.diff import HostDiff


@dataclass(frozen=True)
class Rollout:
    diffs: dict[str, HostDiff]  # for every host in scope, the sum of all batches
    interrupts: tuple[str, ...] = ()  # what is running now and would be stopped
    orphans: tuple[str, ...] = ()  # hosts of a deployed engine that are out of the inventory, or unreachable
    outdated_routers: tuple[str, ...] = ()  # hosts whose router differs from the plan, and is out of scope
    batches: tuple[Batch, ...] = ()
    secrets: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by host, the files that it needs
    revision: Revision | None = None  # what each verified batch is saved as; None for a trial or rollback
    rollback_to: dict[str, int] = field(default_factory=dict)  # by host, the saved revision's serial
    pin_files: dict[str, str] = field(default_factory=dict)  # by path, written before the first batch
    trial: bool = False  # a temporary launch by `capacity`
    held: tuple[str, ...] = ()  # engines that `--canary` leaves for the next apply
    missed_revisions: tuple[str, ...] = ()  # resumed hosts whose saved revisions are not the others'
    stopped: tuple[str, ...] = ()  # engines that `drain` acts on
    cut_off: tuple[str, ...] = ()  # hosts outside the inventory that lose an engine, or their router
    record: ClusterRecord | None = None
    record_hosts: tuple[str, ...] = ()
    record_changes: tuple[str, ...] = ()  # in words; with none, the record alone is no reason to act

    @property
    def changes(self) -> bool:
        return bool(self.changed_hosts)

    @property
    def changed_hosts(self) -> set[str]:
        hosts = {host for host, diff in self.diffs.items() if diff}
        hosts.update(host for batch in self.batches if batch.only_stops for host in batch.diffs)
        return hosts.union(self.record_hosts if self.record_changes else ())

    @property
    def last_engines(self) -> tuple[str, ...]:
        """The titles of those that stop while the other engines of their pool are down or drained."""
        alone = (batch for batch in self.batches if len(batch.guard.last_engines) == 1)
        return tuple(batch.guard.last_engines[0] for batch in alone)

    @property
    def starting(self) -> list[str]:
        """The hosts that start vLLM."""
        return [host for host, diff in self.diffs.items() if "vllm" in diff.start]

    @property
    def relaunched(self) -> list[str]:
        """Those hosts, if the rollout interrupts anything."""
        return self.starting if any(batch.interrupts for batch in self.batches) else []


def build_rollout(current: CurrentState, requested: RequestedChange, *, together: bool = False) -> Rollout:
    change = requested.with_full_engine_restarts(current)
    diffs = change.diffs(current, change.services)
    return Rollout(
        diffs,
        current.interrupted_by(diffs),
        batches=split_into_batches(current, change, together=together),
        secrets={
            host: tuple(change.targets[host].readers)
            for host, services in change.services.items()
            # A service that is out of scope may read a secret that the target has no use for.
            if services >= current.hosts[host].units.keys() and (diffs[host].write or diffs[host].delete)
        },
    )
