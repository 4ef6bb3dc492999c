"""The addresses at which the hosts of a staging run reach each other."""

from collections.abc import Iterable, Sequence
from typing import Any

from k3prov.agent.peer.networks import PeerAddress, usable_addresses
from k3prov.plan.cluster import Cluster


def peer_addresses(cluster: Cluster, main: str, reported: Iterable[Sequence[Any]]) -> list[PeerAddress]:
    """`reported` is the host's `local_addresses`. Empty if the host has none in k3prov_stage_network."""
    addresses = [PeerAddress(*row) for row in reported]
    return usable_addresses(main, addresses, cluster.inventory.settings.stage_network)
