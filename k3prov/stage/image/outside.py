"""Under --limit, the hosts that are left out may be the only ones to know what a tag stands for."""

from k3prov.cluster import Cluster
from k3prov.facts import attempt, known
from k3prov.facts.deployed import read_deployed
from k3prov.facts.image_store import read_image_store
from k3prov.facts.images import architecture_of
from k3prov.probe import manifest
from k3prov.probe.manifest import Manifest
from k3prov.probe.recording import Recording, UnreadError
from k3prov.stage.image.depot import Depot
from k3prov.stage.image.visits import STORE, Visit, Visits

_MOST = 3
_WANTED = Manifest(
    (*STORE.files, *manifest.DEPLOYED.files), (*STORE.commands, *manifest.DEPLOYED.commands, manifest.MACHINE)
)


def hosts_outside(cluster: Cluster) -> Visits[list[Depot]]:
    """A few of them, which are only read."""
    in_play = {*cluster.facts, *cluster.unreachable}
    names = [name for name in cluster.inventory.hosts if name not in in_play]
    found = []
    for name in names[:_MOST]:
        try:
            found.append(_depot(cluster, name, (yield Visit(name, _WANTED, f"reading the pins on {name}"))))
        except UnreadError:
            continue
    return found


def _depot(cluster: Cluster, name: str, recording: Recording) -> Depot:
    deployed = known(attempt("what is deployed", lambda: read_deployed(recording)))
    store = known(attempt("the image store", lambda: read_image_store(recording)))
    runtime = deployed.state.runtime if deployed.state else "docker"
    architecture = architecture_of(recording.output(manifest.MACHINE).strip())
    settings, mirror = cluster.inventory.hosts[name].settings, cluster.inventory.settings.registry
    return Depot(
        name, runtime, architecture, settings, deployed, store.engines.get(runtime, ()), mirror=mirror
    )
