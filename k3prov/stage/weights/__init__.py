"""The weights: downloaded once, spread from host to host, and verified."""

from k3prov.cluster import Cluster


def pending(cluster: Cluster) -> bool:
    """Whether the role `weights` has anything to do."""
    return False


def pins_in_use(cluster: Cluster) -> dict[str, str]:
    """The pins that this plan's units rest on."""
    return {}
