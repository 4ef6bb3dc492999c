"""Resolves a model's revision to one commit, and lists its files."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from k3prov.agent.weights.base import Json, StageError
from k3prov.agent.weights.hub_errors import NO_IMAGE
from k3prov.agent.weights.listing import COMMIT, UNLISTED, File, files_of
from k3prov.agent.weights.spec import HubSettings
from k3prov.artifacts.models import Model
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.weights.calls import hub_client
from k3prov.ops.stage.weights.state import StoredModel, WeightsState
from k3prov.plan.cluster import Cluster

_MAX_QUERIES = 3  # where there is no hub, each host that tries may take seconds to find that out


@dataclass(frozen=True)
class ResolvedRevision:
    commit: str
    files: list[File]
    no_listing: str | None = None  # why the list is one host's files, and not the hub's
    hub_host: str | None = None  # a host that is known to reach the hub


def resolve(
    cluster: Cluster, state: WeightsState, model: Model, images: Mapping[str, str] | None = None
) -> Calls[ResolvedRevision]:
    options, pinned = cluster.inventory.options, state.pins.values.get(model.pin)
    locations = state.locations(model)
    listing = next((loc.listing for loc in locations.values() if loc.listing), None)
    complete = [loc for loc in locations.values() if loc.problem is None]
    best = max(complete, key=lambda loc: (loc.content_hash is not None, len(loc.files)), default=None)
    if pinned and listing and (not options.upgrade or pinned == model.revision):
        return ResolvedRevision(pinned, listing)
    if pinned == UNLISTED and best and not (options.upgrade or options.verify):
        return ResolvedRevision(UNLISTED, best.files, "it gave no listing when the weights were first staged")

    hosts = [host for host in locations if state.hosts[host].is_target][:_MAX_QUERIES]
    clients = {host: hub_client(cluster, host, images) for host in hosts}
    answer = yield from _query_hub(clients, model, _revision_to_query(cluster, model, pinned, best))
    if answer.get("error") == str(NO_IMAGE):
        raise NO_IMAGE
    if "error" not in answer:
        return ResolvedRevision(answer["commit"], files_of(answer["files"]), hub_host=answer["host"])
    if listing or best is None:
        problems = [f" On {h}, {loc.problem}." for h, loc in locations.items() if loc.files and loc.problem]
        pin_kept = f"{model.pin} stays at {pinned}; leave out --upgrade to keep that commit."
        missing = f"No host has all of {model.id}.{''.join(problems[:1])}"
        raise StageError(f"On {answer['host']}, {answer['error']} {pin_kept if listing else missing}")
    reason = answer.get("reason") or answer["error"].rstrip(".")
    return ResolvedRevision(pinned or best.recorded_commit or UNLISTED, best.files, reason)


def _revision_to_query(cluster: Cluster, model: Model, pinned: str | None, best: StoredModel | None) -> str:
    """Weights that are there already stay at their commit, even if the branch has moved."""
    if cluster.inventory.options.upgrade or COMMIT.fullmatch(model.revision):
        return model.revision
    if pinned and pinned != UNLISTED:
        return pinned
    # A plain folder does not say which branch it came from.
    is_same_branch = best and (best.is_cache or model.revision == "main")
    return best.recorded_commit if best and best.recorded_commit and is_same_branch else model.revision


def _query_hub(clients: Mapping[str, HubSettings], model: Model, revision: str) -> Calls[Json]:
    answer: Json = {}
    for host, client in clients.items():
        request = {"operation": "list_files", "client": asdict(client)}
        request |= {"model": model.id, "revision": revision}
        answer = (yield HostCall(host, request, f"{host}: querying the hub for {model.id}")) | {"host": host}
        if "error" not in answer or answer.get("all_hosts"):
            break
    return answer
