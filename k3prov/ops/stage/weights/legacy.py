"""A released function that staging does not use. Only compat.txt refers to it."""

from collections.abc import Sequence


def copy_tree(hosts: Sequence[str], sources: int) -> dict[str, tuple[str, str | None]]:
    """For each host but the first `sources`: its source, and the host that copies from it just before."""
    links: dict[str, tuple[str, str | None]] = {}
    last: dict[str, str] = {}
    while sources < len(hosts):
        for source, host in zip(hosts[:sources], hosts[sources:], strict=False):
            links[host] = source, last.get(source)
            last[source] = host
        sources *= 2
    return links
