"""Reads the hosts whose facts are missing or out of date, as far as a copy needs them."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from k3prov.facts import manifest, read_facts
from k3prov.facts.deployed import Deployed
from k3prov.facts.recording import ReadError
from k3prov.ops.stage import Calls, HostCall
from k3prov.ops.stage.compile_cache.matching import Position, planned_copies, position_of, receivers
from k3prov.plan.cluster import Cluster

_READS_PER_POSITION = 2


def with_sources_read(cluster: Cluster, changed: Collection[str]) -> Calls[Cluster]:
    """Hosts outside --limit were not read, and a rollout has `changed` others since."""
    cluster = replace(cluster, facts={h: facts for h, facts in cluster.facts.items() if h not in changed})
    for spare in (host for host in cluster.inventory.groups.get("spare", ()) if host in changed):
        cluster = yield from _with_host(cluster, spare)
    reads: Counter[Position] = Counter()
    for host in cluster.inventory.gpu_hosts:
        if host in cluster.facts or host in cluster.unreachable or host not in cluster.engines:
            continue
        position = position_of(cluster, host)
        if reads[position] < _READS_PER_POSITION and _could_be_chosen(cluster, host, position):
            reads[position] += 1
            cluster = yield from _with_host(cluster, host)
    return cluster


def _could_be_chosen(cluster: Cluster, host: str, position: Position) -> bool:
    """The first host that fits is the source. The next apply must choose the same, or it would copy again."""
    earlier = cluster.inventory.gpu_hosts[: cluster.inventory.gpu_hosts.index(host)]
    served = sum(copy.sources.get(position) in earlier for copy in planned_copies(cluster))
    return served < len(receivers(cluster))


def _with_host(cluster: Cluster, host: str) -> Calls[Cluster]:
    model, path = cluster.planned()[1].model, cluster.inventory.hosts[host].settings.model_path
    try:
        recording = yield HostCall(host, manifest.full_manifest(model, path), f"{host}: looking for caches")
    except ReadError:
        return cluster
    facts = read_facts(recording, model, path)
    return (
        replace(cluster, facts=cluster.facts | {host: facts})
        if isinstance(facts.deployed, Deployed)
        else cluster
    )
