"""The pins that count in a cluster."""

from k3prov.cluster import Cluster
from k3prov.facts.pins import FORMAT, KINDS, Kind, Pins, newest_pins, pins_file, pins_on

__all__ = ["FORMAT", "KINDS", "Kind", "Pins", "current_pins", "pins_file", "pins_on"]


def current_pins(cluster: Cluster, kind: Kind) -> Pins:
    return newest_pins(cluster.facts.values(), kind)
