"""Chooses what to remove from each host, and gives the reason for all that stays."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from k3prov.agent.prune.item import CACHE, CONTAINER, DOWNLOAD, FILES, FIREWALL, IMAGE, WEIGHTS, HeldItem
from k3prov.agent.prune.launches import DEPLOYED
from k3prov.common import paths
from k3prov.common.text import grouped, listed
from k3prov.facts.deployed import Deployed
from k3prov.facts.recording import Unavailable
from k3prov.ops.deploy.ownership import other_owners
from k3prov.ops.prune.holdings import Holdings, newest_of, readable
from k3prov.ops.prune.needs import Needs
from k3prov.plan.cluster import Cluster

_PRUNED = (WEIGHTS, DOWNLOAD, IMAGE, CACHE)


@dataclass(frozen=True)
class Selection:
    """In each item, `keep` is the final reason. An item without one is to be removed."""

    hosts: dict[str, tuple[HeldItem, ...]]
    blockers: tuple[str, ...] = ()  # why nothing at all may be removed
    pins: dict[str, str] = field(default_factory=dict)  # of the weights, which a purge forgets

    @property
    def keys(self) -> dict[str, list[str]]:
        """What to remove, for each host that has anything."""
        chosen = ((host, item.key) for host, items in self.hosts.items() for item in items if not item.keep)
        return {} if self.blockers else grouped(chosen)


def freed_bytes(items: Collection[HeldItem]) -> int:
    """A file that a kept revision shares frees nothing. An image counts in full, with any shared layers."""
    kept = {inode for item in items if item.keep for inode in item.contents}
    removed = [item for item in items if not item.keep]
    contents = {inode: size for item in removed for inode, size in item.contents.items() if inode not in kept}
    return sum(contents.values()) + sum(item.size for item in removed if item.kind != WEIGHTS)


def select_unneeded(
    cluster: Cluster, hosts: Mapping[str, Holdings | Unavailable], targets: Collection[str], run: str
) -> Selection:
    """`hosts` is the whole inventory, and `run` this run's token in a lock."""
    known, blockers = readable(hosts), _blockers(hosts, run) + _other_deployments(cluster)
    # With a host unread, the plan may be impossible too.
    needs = Needs(cluster, known) if cluster.plan or not blockers else None

    def decided(host: str, item: HeldItem) -> HeldItem:
        keep = (needs and needs.reason_to_keep(host, item)) or item.keep
        return replace(item, keep=keep or ("in doubt, for the reason below" if blockers else None))

    items = {
        host: tuple(decided(host, item) for item in held.items if item.kind in _PRUNED)
        for host, held in known.items()
        if host in targets
    }
    return Selection(items, blockers)


def select_all_but_weights(hosts: Mapping[str, Holdings | Unavailable], run: str, dry_run: bool) -> Selection:
    known, blockers = readable(hosts), _blockers(hosts, run)
    units = [
        host
        for host, held in known.items()
        if any(launch.source == DEPLOYED and launch.is_unit for launch in held.launches)
    ]
    if units and not dry_run:
        blockers += (f"k3prov's units are still on {listed(units)}.",)

    def is_listed(item: HeldItem) -> bool:
        """In a dry run, all that `down` itself would remove is still there."""
        is_config = item.kind == FILES and item.place.rstrip("/").endswith(paths.CONFIG)
        return not (dry_run and (is_config or item.kind in (CONTAINER, FIREWALL)))

    def decided(item: HeldItem) -> HeldItem:
        keep = "a purge leaves the weights" if item.kind == WEIGHTS else item.keep
        return replace(item, keep=keep or ("in doubt, for the reason below" if blockers else None))

    items = {host: tuple(map(decided, filter(is_listed, held.items))) for host, held in known.items()}
    return Selection(items, blockers, newest_of(known.values(), "weights").values)


def _other_deployments(cluster: Cluster) -> tuple[str, ...]:
    """This inventory does not say what their plans need."""
    deployed = {
        host: one.deployed for host, one in cluster.facts.items() if isinstance(one.deployed, Deployed)
    }
    owned = grouped((name, host) for host, name in other_owners(cluster.inventory, deployed).items())
    return tuple(
        f"The deployment {name} has {listed(hosts)}. Use its inventory." for name, hosts in owned.items()
    )


def _blockers(hosts: Mapping[str, Holdings | Unavailable], run: str) -> tuple[str, ...]:
    known = readable(hosts)
    unread = grouped((held.reason, host) for host, held in hosts.items() if isinstance(held, Unavailable))
    blockers = [f"{listed(names)} could not be read: {reason}." for reason, names in unread.items()]
    locks = filter(None, (held.lock for held in known.values()))
    holders = {str(lock) for lock in locks if lock.token != run and not lock.has_exited}
    blockers += [f"{holder} is changing these hosts." for holder in sorted(holders)]
    if staging := [host for host, held in known.items() if held.staging]:
        blockers.append(f"Staging is under way on {listed(staging)}.")
    return tuple(blockers)
