"""Plans which hosts verify, serve and copy the weights, and their order in the chain."""

from collections.abc import Collection
from dataclasses import dataclass, field

from k3prov.agent.weights.listing import File
from k3prov.agent.weights.spec import Peer, Task
from k3prov.artifacts.models import Model
from k3prov.inventory.settings import Options
from k3prov.ops.stage.weights.resolve import ResolvedRevision
from k3prov.ops.stage.weights.state import StoredModel, WeightsState

_MAX_SERVERS = 4  # they share the reading of one copy, for the first host of the chain


@dataclass
class CopyPlan:
    """The tasks for one model."""

    tasks: dict[str, Task] = field(default_factory=dict)  # in the order in which they are to start
    followers: dict[str, str] = field(default_factory=dict)  # each with the host whose folder it shares


def plan_copies(
    state: WeightsState, model: Model, revision: ResolvedRevision, options: Options, reverify: Collection[str]
) -> CopyPlan:
    locations = state.locations(model)
    is_pinned = state.pins.values.get(model.pin) == revision.commit
    targets = [host for host in locations if state.hosts[host].is_target]
    verifying = [host for host in targets if options.verify or host in reverify]
    # Weights that were staged without a listing are verified again once the hub gives one.
    intact = [
        host
        for host, loc in locations.items()
        if is_pinned and loc.content_hash and host not in verifying
        if loc.listing or revision.no_listing or host not in targets
    ]
    plan = CopyPlan(followers=_followers(state, model, targets, intact, verifying))
    workers = [host for host in targets if host not in intact and host not in plan.followers]
    if not workers:
        return plan

    missing = {host: _missing_bytes(locations[host], revision) for host in workers}
    workers.sort(key=lambda host: (missing[host], host != revision.hub_host))
    servers = [host for host in intact if _is_free(state, host)]
    one_per_storage = {locations[host].storage or host: host for host in servers}
    servers = list(one_per_storage.values())[:_MAX_SERVERS]
    hosts = [*servers, *workers]
    peers = [Peer(host, bool(locations[host].files), receives=host in workers) for host in hosts]
    for host in hosts:
        plan.tasks[host] = Task(
            model.id,
            model.revision,
            revision.commit,
            locations[host].path,
            revision.files,
            revision.no_listing,
            shared=locations[host].storage is not None,
            serve_only=host in servers,
            verify=host in verifying,
            accept_changes=options.upgrade,
            peers=peers,
        )
    return plan


def _followers(
    state: WeightsState, model: Model, targets: list[str], intact: list[str], verifying: list[str]
) -> dict[str, str]:
    """Of the hosts that share a folder only one verifies it, and none if one already has."""
    locations, followers = state.locations(model), dict[str, str]()
    for storage in {locations[host].storage for host in targets} - {None}:
        sharing = [host for host, loc in locations.items() if loc.storage == storage]
        candidates = [host for host in sharing if host in targets]
        trusted = [] if set(candidates) & set(verifying) else [host for host in sharing if host in intact]
        # A host whose job is already running stays the leader.
        leader = min(
            trusted or candidates,
            key=lambda host: (not state.hosts[host].job, not locations[host].writable, host not in verifying),
        )
        followers |= {h: leader for h in candidates if h != leader and not (trusted and h in intact)}
    return followers


def _is_free(state: WeightsState, host: str) -> bool:
    """A host outside this run may be busy with another."""
    return state.hosts[host].is_target or not state.hosts[host].job


def _missing_bytes(loc: StoredModel, revision: ResolvedRevision) -> int:
    """Bytes of the required files that are absent, or differ in size or known digest."""
    # Before an upgrade, a plain folder is known by the listing of the revision that it holds.
    verified = {file.name: file.digest for file in loc.listing or () if loc.content_hash}
    present = {file.name: file._replace(digest=file.digest or verified.get(file.name)) for file in loc.files}
    return sum(f.size for f in revision.files if f.is_required and not _matches(present.get(f.name), f))


def _matches(actual: File | None, expected: File) -> bool:
    if actual is None or not expected.is_shard:
        return actual is not None
    known_digests = {actual.digest, expected.digest} - {None}
    return actual.size == expected.size and len(known_digests) <= 1
