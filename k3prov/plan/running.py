"""The layout that is running on a pool's hosts."""

from collections.abc import Iterable
from itertools import dropwhile
from typing import NamedTuple

from k3prov.facts.unit_file import command_of
from k3prov.plan.command import Command
from k3prov.plan.launch import Launch, parallel_of
from k3prov.plan.site import Site
from k3prov.recipes.flags import parse_flags


class RunningLayout(NamedTuple):
    shape: str
    size: int  # hosts in an engine
    replicas: int

    def matches(self, head: Launch) -> bool:
        return (str(head.parallel), head.placement.size) == (self.shape, self.size)


def running_layout(site: Site, hosts: Iterable[str]) -> RunningLayout | None:
    """None where no rank runs, or where a change was interrupted and left engines of two layouts."""
    nodes = [site.nodes[host] for host in hosts]
    engines = {node.engine: node for node in nodes if node.engine and node.serving}
    layouts = {(_shape(node.unit), len(node.engine_hosts)) for node in engines.values()}
    if len(layouts) != 1:
        return None
    shape, size = layouts.pop()
    replicas = len({node.engine for node in nodes if node.engine})
    return RunningLayout(shape, size, replicas) if shape and size else None


def deployed_flags(unit: str) -> Command | None:
    """Those of the `vllm serve` in a unit."""
    command = command_of(unit)
    if "serve" not in command:
        return None
    words = dropwhile(lambda word: not word.startswith("-"), command[command.index("serve") :])
    try:
        return Command((), parse_flags(tuple(words)), {})
    except ValueError:  # the unit was edited by hand
        return None


def _shape(unit: str) -> str | None:
    flags = deployed_flags(unit)
    try:
        return str(parallel_of(flags)) if flags else None
    except ValueError:
        return None
