"""Gives new hosts and spares the compile caches of peers with the same GPUs, driver and image."""

from collections.abc import Collection

from k3prov.ops.stage.compile_cache.matching import planned_copies
from k3prov.plan.cluster import Cluster


def pending(cluster: Cluster) -> bool:
    """Whether there may be anything to copy. With --limit, the hosts that were not read have the answer."""
    unread = cluster.engines.keys() - cluster.facts.keys() - cluster.unreachable.keys()
    return cluster.inventory.settings.stage_compile_caches and bool(unread or planned_copies(cluster))


def is_due(cluster: Cluster, starting: Collection[str]) -> bool:
    """Whether `apply` must stage for the caches alone. A spare is not topped up as its peers compile more."""
    return any(copy.host in starting or not copy.was_tried for copy in planned_copies(cluster))
