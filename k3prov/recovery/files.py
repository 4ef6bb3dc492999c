"""The watchdog's files on a host."""

from k3prov.cluster import Cluster


def watchdog_files(cluster: Cluster, host: str) -> dict[str, str]:
    """By path: its unit, and what is in its folder. Empty for a host that gets none."""
    return {}
