"""The images: each tag resolved once, and the same bytes on every host."""

from k3prov.cluster import Cluster


def pending(cluster: Cluster) -> bool:
    """Whether the role `image` has anything to do."""
    return False


def pins_in_use(cluster: Cluster) -> dict[str, str]:
    """The pins that this plan's units rest on."""
    return {}
