"""Reads each host's pins, the files in each model's location, and any staging job that is running."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from k3prov.agent.peer.networks import PeerAddress
from k3prov.agent.weights.base import Json
from k3prov.agent.weights.listing import File, files_of
from k3prov.artifacts.models import Model, model_path, models_of
from k3prov.facts.deployed import Deployed
from k3prov.facts.pins import Pins, pins_on
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.peers import peer_addresses
from k3prov.plan.cluster import Cluster, current_pins


@dataclass(frozen=True)
class StoredModel:
    """Where one model is stored on one host, and what is there."""

    path: str | None
    storage: str | None  # equal on hosts that share the location
    is_cache: bool
    writable: bool
    recorded_commit: str | None  # the commit that Hugging Face's client recorded there
    files: list[File]
    problem: str | None  # why the files are not a complete model
    content_hash: str | None  # set if the pinned revision is verified here
    listing: list[File] | None  # the hub's, of the pinned revision


@dataclass(frozen=True)
class HostWeights:
    address: str
    is_target: bool  # the others, such as those outside --limit, only serve files
    has_rsync: bool  # a released field, which staging does not use
    job: Json  # the progress of one that is running, else empty
    locations: dict[Model, StoredModel]
    pins: Pins
    peer_addresses: Sequence[PeerAddress] = ()  # none if the host is not on k3prov_stage_network
    cores: int = 1

    @property
    def is_working(self) -> bool:
        return self.job.get("state") == "working"


@dataclass
class WeightsState:
    pins: Pins
    hosts: dict[str, HostWeights] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)

    def locations(self, model: Model) -> dict[str, StoredModel]:
        return {name: host.locations[model] for name, host in self.hosts.items() if model in host.locations}


def read_weights_state(cluster: Cluster, targets: list[str]) -> Calls[WeightsState]:
    nodes, state = cluster.detected_site().nodes, WeightsState(current_pins(cluster, "weights"))
    pins = {host: pins_on(cluster.deployed(host), "weights") for host in targets}
    addresses = {host: nodes[host].address for host in targets}
    # A new host must get the revision that the others run, and from them if it can.
    for host in cluster.inventory.gpu_hosts:
        if host in targets or host in cluster.unreachable or not models_of(cluster, host):
            continue
        request: Json = {"operation": "pins", "route_to": addresses[targets[0]]}
        answer = yield HostCall(host, request, f"{host}: reading the pins")
        if "error" not in answer:
            pins[host] = pins_on(Deployed({}, {}, None, {"weights-pins": answer["pins"]}), "weights")
            state.pins = max(state.pins, pins[host], key=lambda copy: copy.serial)
            addresses[host] = cluster.inventory.hosts[host].settings.address or answer["address"]
    for host, address in addresses.items():
        models = models_of(cluster, host)
        queries = [
            {"model": model.id, "revision": model.revision}
            | {"path": model_path(cluster, host, model), "commit": state.pins.values.get(model.pin)}
            for model in models
        ]
        answer = yield HostCall(host, {"operation": "inspect", "models": queries}, f"{host}: listing weights")
        if "error" in answer:
            state.errors |= {host: answer["error"]} if host in targets else {}
            continue
        replies = zip(models, answer["models"], strict=True)
        locations = {model: _location(cluster, host, model, reply) for model, reply in replies}
        job = answer["job"]["progress"] if answer["job"]["running"] else {}
        usable = peer_addresses(cluster, address, answer["addresses"])
        if usable:
            status = address, host in targets, answer["rsync"], job, locations, pins[host]
            state.hosts[host] = HostWeights(*status, usable, answer["cores"])
        elif host in targets:
            network = cluster.inventory.settings.stage_network
            state.errors[host] = f"has no address in {network}. Correct or unset k3prov_stage_network."
    return state


def _location(cluster: Cluster, host: str, model: Model, reply: Json) -> StoredModel:
    listing = files_of(reply["listing"]) if reply["listing"] else None
    path, storage = model_path(cluster, host, model), reply["storage"]
    if not model.is_draft and (shared := cluster.inventory.hosts[host].settings.model_shared) is not None:
        storage = f"declared {path}" if shared else None
    contents = reply["recorded_commit"], files_of(reply["files"]), reply["defect"], reply["content"], listing
    return StoredModel(path, storage, reply["is_cache"], reply["writable"], *contents)
